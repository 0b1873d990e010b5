"""Changes to table sinks that leave the table in place, and lose or duplicate its rows at a later load.

`TableWriter` is stored in Pulumi's state and in the local workspace, so its keys are a stored format.
"""

from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

from stack.compiler.models import CompiledPipeline, TableName


class TableWriter(TypedDict):
    """The mode, key and source with which one pipeline writes one table."""

    mode: str
    key: str  # an upsert's key columns, joined by ", "
    source: NotRequired[str]  # the location of the pipeline's main source
    direct: NotRequired[bool]
    can_rebuild: NotRequired[bool]


type TableWriters = Mapping[str, TableWriter]  # by pipeline


def build_table_writers(pipeline: CompiledPipeline, project: str) -> dict[TableName, TableWriter]:
    """Return the `TableWriter` of `pipeline` for each of its sink tables. `project` is the stack's project."""
    source = min(pipeline.spec.sources.values(), key=lambda source: source.kind != "upload", default=None)
    keys = {sink.table.removeprefix(f"{project}."): sink.key for sink in pipeline.spec.sinks if sink.table}
    return {
        table.name: {
            "mode": table.mode,
            "key": ", ".join(keys.get(f"{table.name.project}.{table.name}".removeprefix(f"{project}."), ())),
            "source": source.location if source and source.kind != "table" else "",
            "direct": bool(source and source.kind == "direct"),
            "can_rebuild": pipeline.route.can_rebuild and bool(source and source.kind == "upload"),
        }
        for table in pipeline.tables
        if table.role == "sink" and table.mode
    }


def list_row_impacts(old: TableWriters, new: TableWriters) -> list[str]:
    """List what the change from `old` to `new` does to a table's rows. Each item completes "The rows ..."."""
    return list(dict.fromkeys([*_iter_mode_impacts(old, new), *_iter_load_record_impacts(old, new)]))


def _iter_mode_impacts(old: TableWriters, new: TableWriters) -> Iterator[str]:
    for name, writer in new.items():
        if name in old and _format_mode(old[name]) == _format_mode(writer):
            continue
        for old_name, old_writer in old.items():
            old_mode, new_mode = _format_mode(old_writer), _format_mode(writer)
            if old_writer["mode"] == "replace" or writer["mode"] == "append" or old_mode == new_mode:
                continue
            cause = f"{name} changes from {old_mode} to {new_mode}"
            if name != old_name:
                cause = f"{name} would {new_mode} where {old_name} has mode {old_mode}"
            if writer["mode"] == "replace":
                yield f"would all be deleted by the next load, because {cause}"
            else:
                yield f"would be overwritten or duplicated by later loads, because {cause}"


def _iter_load_record_impacts(old: TableWriters, new: TableWriters) -> Iterator[str]:
    """Yield the impacts of moving a table or a source to another pipeline.

    Load records and upserted keys are stored by pipeline name, so the new pipeline starts without them.
    """
    for name, writer in new.items():
        if writer["mode"] == "replace":
            continue
        source = writer.get("source")
        if name in old and writer["mode"] == "append" and old[name].get("direct") != writer.get("direct"):
            yield f"would be duplicated, because {name} changes `direct` and no longer recognizes the files it loaded"
        for old_name, old_writer in old.items():
            if old_name == name:
                continue
            is_removed = old_name not in new
            had_source = name in old and old[name].get("source") == source
            is_source_moved = source == old_writer.get("source") and (
                is_removed or new[old_name].get("source") != source
            )
            if (is_removed and name not in old) or (source and is_source_moved and not had_source):
                effect = "duplicated" if writer["mode"] == "append" else "overwritten by older files"
                yield f"would be {effect}, because {name} has no record of the files that {old_name} loaded"
            elif is_removed and writer.get("can_rebuild"):
                yield f"that {old_name} loaded would be deleted by a rebuild of {name}, the only remaining writer"


def _format_mode(writer: TableWriter) -> str:
    return f"{writer['mode']} by ({writer['key']})" if writer["key"] else writer["mode"]
