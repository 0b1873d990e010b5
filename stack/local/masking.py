"""Masking of the cells of sensitive columns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fusion_runtime.contract.batch import REJECTS_TABLE
from fusion_runtime.ingest.rejects_csv import MASK
from stack.compiler.project import LOCAL_TARGET, create_sensitivity_index, find_project_root
from stack.errors import FusionError, SpecValidationError
from stack.local.writer_records import find_dropped_sensitive_columns
from stack.sql.table_keys import TableKey, is_column_listed, parse_table_key
lazy from stack.sql.lineage import list_tables


@dataclass(frozen=True)
class MaskRule:
    table: TableKey
    columns: frozenset[str]
    pipeline: str = ""  # if set, `columns` are keys of the JSON cells of this pipeline's rejects


def find_masked_columns(columns: Sequence[str], sensitive_columns: Collection[str]) -> list[bool]:
    """Return, for each of `columns`, whether it is in `sensitive_columns`, ignoring case."""
    lowercase_names = {name.lower() for name in sensitive_columns}
    return [is_column_listed(name, lowercase_names) for name in columns]


def mask_rows(rows: Iterable[Sequence[object]], mask_flags: Sequence[bool]) -> Iterator[Sequence[object]]:
    """Mask the non-null values of each column whose entry in `mask_flags` is true.

    A null reveals nothing, and is often the error that the user is looking for.
    """
    if not any(mask_flags):
        return iter(rows)
    return (
        [MASK if is_masked and value is not None else value for value, is_masked in zip(row, mask_flags, strict=True)]
        for row in rows
    )


def find_mask_rules(sql: str) -> list[MaskRule]:
    """Return the masking rules for the tables that `sql` reads."""
    try:
        index = create_sensitivity_index(root := find_project_root())
    except FusionError:  # without specs, no column is sensitive
        return []
    tables = list_tables(sql)
    columns_by_table = index.find_columns(tables)
    rules = [MaskRule(table, columns) for table, columns in columns_by_table.items()]
    for table in tables:
        if dropped_columns := find_dropped_sensitive_columns(root, table, columns_by_table.get(table, frozenset())):
            rules.append(MaskRule(table, dropped_columns))
    if any(dataset == LOCAL_TARGET.control_dataset for dataset, _ in tables):
        for pipeline in index.compile_sensitive_pipelines():
            rules.append(
                MaskRule((LOCAL_TARGET.control_dataset, REJECTS_TABLE), pipeline.sensitive_columns, pipeline.name)
            )
            columns = {name.lower() for name in pipeline.sensitive_columns}
            if any(pipeline.sensitive_columns.intersection(sink.key) for sink in pipeline.spec.sinks):
                columns.add("row_key")  # holds all of an upsert's key columns
            control_table_names = (requirement.name for requirement in pipeline.tables if requirement.role == "control")
            rules += [MaskRule(parse_table_key(str(name)), frozenset(columns)) for name in control_table_names]
    if diagnostics := [diagnostic for table in tables for diagnostic in index.diagnostics.get(table, ())]:
        raise FusionError(
            f"{SpecValidationError(diagnostics)}\nThat spec defines which columns to mask: fix it, or use --reveal."
        )
    return rules
