"""Files that replace a table or a raw stage. Every row must be valid, since no stage would collect rejects."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from fusion_runtime.contract.staged_schema import MALFORMED_COLUMN, RECORD_COLUMN, FileField, FileFormat, FileLayout
from stack.compiler.identifiers import IDENTIFIER_PATTERN
from stack.compiler.models import CompiledSource
from stack.compiler.recipes.directive_builders import build_reject
from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.engine.database import Database
from stack.engine.plugins.wrangler import build_recipe_query
from stack.engine.relation import Relation, build_select
from stack.errors import FusionError
from stack.formatting import to_json_value
from stack.local.input_files import InputFileError, open_input_file
from stack.schema.types import SCALARS, Schema, get_column_names
from stack.spec.columns import ColumnSpec
from stack.wrangler.codegen.recipe_builder import RowStatus
from stack.wrangler.recipe import compile_recipe

_FORMATS_BY_SUFFIX: dict[str, FileFormat] = {
    ".json": "json",
    ".avro": "avro",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_MAX_EXACT_FLOAT_INTEGER = 2**53


def create_source_from_schema(name: str, schema: Schema) -> CompiledSource:
    """Return a source that reads a file for a stage of which only `schema` is known."""
    fields, directives = (
        [],
        [build_reject(f"{MALFORMED_COLUMN} != null", "the number of cells differs from the header")],
    )
    for column_number, column in enumerate(schema, 1):
        if column.type.kind not in SCALARS or column.type.kind == "bytes":
            raise FusionError(f"column '{column.name}' has type {column.type}, which an input file cannot supply")
        # Not every column name is a valid recipe identifier.
        identifier = column.name if IDENTIFIER_PATTERN.fullmatch(column.name) else f"column_{column_number}"
        fields.append(FileField(identifier, () if identifier == column.name else (column.name,)))
        decimal_options = (
            {"precision": column.type.precision, "scale": column.type.scale} if column.type.precision else {}
        )
        column_spec = ColumnSpec.model_validate(
            {"type": column.type.kind, "required": not column.nullable, **decimal_options}
        )
        directives += build_conversion_directives(identifier, column_spec)
    return CompiledSource(name, "plugin", schema, FileLayout(tuple(fields)), tuple(directives), None)


def read_typed_file(db: Database, source: CompiledSource, path: Path) -> tuple[Relation, str]:
    """Return the typed rows of `path`, and the ingestion warning about skipped rows."""
    layout = replace(source.layout, format=_FORMATS_BY_SUFFIX.get(path.suffix.lower(), source.layout.format))
    output_schema = tuple(
        replace(column, name=field.name, nullable=True)
        for column, field in zip(source.schema, layout.fields, strict=True)
    )
    with path.open("rb") as stream:
        input_file = open_input_file(path, stream, layout, "")
        rows = input_file.create_relation(db)
        query = build_recipe_query(
            db, compile_recipe("\n".join(source.conversion_directives), rows.schema, output_schema, strict=False), rows
        )
        output_aliases = [f"o{index}" for index in range(len(output_schema))]
        record_sql = f"i{get_column_names(rows.schema).index(RECORD_COLUMN)} AS record"
        typed_rows = db.materialize(
            f"(SELECT {', '.join(output_aliases)}, {record_sql}, status, message FROM ({query.sql}))", ()
        )
    invalid_rows_sql = f"FROM {typed_rows.sql} WHERE status != {RowStatus.VALID:d}"
    [(invalid_count, first_record_number, rule)] = db.fetch_all(
        f"SELECT count(*), min(record), arg_min(message, record) {invalid_rows_sql}"
    )
    if invalid_count:
        count_suffix = f" (and {invalid_count - 1:,} more)" if invalid_count > 1 else ""
        raise InputFileError(path.name, f"in record {first_record_number}{count_suffix}, {rule}")
    return Relation(
        build_select(output_aliases, typed_rows.sql), source.schema, typed_rows.row_count
    ), input_file.ingested_file.note


def format_lookup_jsonl(source: CompiledSource) -> str:
    """Return a lookup's file as newline-delimited JSON for a BigQuery load."""
    if source.sample is None:
        raise FusionError(f"the lookup '{source.name}' has no file")
    with closing(Database()) as db:
        typed_rows, _ = read_typed_file(db, source, source.sample)
        rows = db.fetch_all(f"FROM {typed_rows.sql}")
    objects = (
        dict(zip(get_column_names(source.schema), map(_to_bigquery_json_value, row), strict=True)) for row in rows
    )
    return "".join(json.dumps(json_object, ensure_ascii=False) + "\n" for json_object in objects)


def _to_bigquery_json_value(value: object) -> object:
    return str(value) if isinstance(value, int) and abs(value) >= _MAX_EXACT_FLOAT_INTEGER else to_json_value(value)
