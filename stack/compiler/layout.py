"""Conversion of a source's spec keys to the `FileLayout` that ingestion reads."""

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from stack.compiler.recipes.format_checks import build_format_check
from stack.spec.columns import ColumnSpec
from stack.spec.stages import Source

_WHOLE_NAME_PATTERN = ".+"


def build_layout(source: Source) -> FileLayout:
    return FileLayout(
        tuple(_build_field(name, column, source) for name, column in source.columns.items()),
        source.format,
        source.delimiter,
        source.encoding,
        # The Sheets API selects a Google Sheet's tab, before ingestion.
        tab="" if source.kind == "sheet" else source.tab,
        header_row=source.header_row,
        skip_footer=source.skip_footer,
    )


def _build_field(name: str, column: ColumnSpec, source: Source) -> FileField:
    return FileField(
        name,
        tuple(column.header),
        column.optional,
        column.decimal_mark,
        null_values=tuple(source.null_values if column.null_values is None else column.null_values),
        file_name_pattern=(column.pattern or _WHOLE_NAME_PATTERN) if column.origin else "",
        path=column.path or "",
        is_json=column.type == "json",
        format_check=build_format_check(column),
    )
