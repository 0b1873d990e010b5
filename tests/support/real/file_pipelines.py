"""Run a compiled pipeline on Spark and locally, with Google's stages replaced by `File` stages and no actions."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.contract.staged_schema import build_upload_id, get_staged_argument_name
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from fusion_runtime.ingest.reader import ingest_file
from stack.compiler.models import CompiledPipeline, CompiledSource
from stack.compiler.serializer import build_serializer_preferences
from stack.schema.cdap import from_cdap, to_cdap
from stack.schema.staged import build_staged_schema
from tests.support.real.parity import FEW_PARTITIONS_PROPERTIES, ParityRun

_GOOGLE_PLUGINS = ("GCSFile", "GCS", "BigQueryTable")
_SHARED_PROPERTIES = ("referenceName", "path", "format", "schema", "pathField", "delimiter", "writeHeader")


def run_on_files(
    cdap: CdapClient, compiled: CompiledPipeline, files: Mapping[str, Sequence[Path]], directory: Path
) -> ParityRun:
    document, arguments = build_file_pipeline(compiled, files, directory)
    return ParityRun(cdap, compiled.name, document, directory, arguments)


def build_file_pipeline(
    compiled: CompiledPipeline, files: Mapping[str, Sequence[Path]], directory: Path
) -> tuple[dict, dict[str, str]]:
    """Return the CDAP JSON and the runtime arguments of the pipeline with `File` stages.

    `files` maps a source name to its input files; other sources read their samples. Each sink writes to a directory
    that is named after it.
    """
    document = _replace_google_stages(compiled.document)
    arguments = dict(compiled.route.arguments) | build_serializer_preferences(compiled)
    stages = {stage["name"]: stage["plugin"] for stage in document["config"]["stages"]}
    for source in compiled.sources:
        paths = files.get(source.name, [source.sample])
        if source.kind == "direct":
            [path] = paths
            stages[source.name]["properties"]["path"] = str(path)
        elif source.kind == "table":
            _replace_table_source(document["config"], source, _stage_files(source, paths, directory))
        else:
            arguments[get_staged_argument_name(source.name, source.layout)] = _stage_files(source, paths, directory)
    return document, arguments


def get_sink_properties(compiled: CompiledPipeline) -> dict[str, dict[str, str]]:
    """Return the properties of each `File` sink, by stage name."""
    plugins = {
        stage["name"]: stage["plugin"] for stage in _replace_google_stages(compiled.document)["config"]["stages"]
    }
    return {name: plugin["properties"] for name, plugin in plugins.items() if plugin["type"] == "batchsink"}


def _replace_google_stages(original_document: dict) -> dict:
    document = copy.deepcopy(original_document)
    config = document["config"]
    config["properties"] |= FEW_PARTITIONS_PROPERTIES
    config["stages"] = [stage for stage in config["stages"] if stage["plugin"]["type"] != "action"]
    stage_names = {stage["name"] for stage in config["stages"]}
    config["connections"] = [edge for edge in config["connections"] if {edge["from"], edge["to"]} <= stage_names]
    for stage in config["stages"]:
        plugin = stage["plugin"]
        if plugin["name"] in _GOOGLE_PLUGINS:
            properties = {key: value for key, value in plugin["properties"].items() if key in _SHARED_PROPERTIES}
            properties.setdefault("format", "parquet")
            if plugin["type"] == "batchsink":
                properties["path"] = f"${{out}}/{stage['name']}"
                if plugin["name"] == "BigQueryTable":
                    properties["schema"] = _restore_datetimes(properties["schema"], stage["outputSchema"][0]["schema"])
            stage["plugin"] = {"name": "File", "type": plugin["type"], "properties": properties}
    return document


def _restore_datetimes(staged_schema: str, input_schema: str) -> str:
    """Return the staged columns with their input types, so that both engines write a datetime in one format."""
    columns = {column.name: column for column in from_cdap(input_schema)}
    return to_cdap(tuple(columns[column.name] for column in from_cdap(staged_schema)))


def _stage_files(source: CompiledSource, files: Sequence[Path], directory: Path) -> str:
    """Ingest `files` as the Cloud Function does, and return the path pattern that the dispatcher passes to a run."""
    upload_ids = [build_upload_id(index, source.name) for index in range(len(files))]
    for upload_id, path in zip(upload_ids, files, strict=True):
        with path.open("rb") as stream, (directory / f"{upload_id}.parquet").open("wb") as staged_file:
            write_staged_file(
                ingest_file(stream, layout=source.layout, upload_id=upload_id, file_name=path.name).batches, staged_file
            )
    return f"{directory}/{{{','.join(upload_ids)}}}.parquet"


def _replace_table_source(config: dict, source: CompiledSource, path: str) -> None:
    """Replace a table source with a staged file and a Wrangler stage that converts its column types."""
    stage = next(stage for stage in config["stages"] if stage["name"] == source.name)
    reader_name, properties = f"{source.name}_as_file", stage["plugin"]["properties"]
    staged_schema = to_cdap(build_staged_schema(source.layout))
    reader_plugin = stage["plugin"] | {"properties": properties | {"path": path, "schema": staged_schema}}
    config["stages"].append({"name": reader_name, "plugin": reader_plugin})
    config["connections"].append({"from": reader_name, "to": source.name})
    wrangler_properties = {"field": "*", "precondition": "false", "directives": "\n".join(source.conversion_directives)}
    stage["plugin"] = {
        "name": "Wrangler",
        "type": "transform",
        "properties": wrangler_properties | {"schema": properties["schema"]},
    }
