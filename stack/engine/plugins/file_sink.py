"""The GCS and File sinks."""

from pathlib import Path

from stack.cdap.properties import Properties, get_boolean_property, get_required_property, parse_schema_property
from stack.cdap.start_time import format_logical_start_time
from stack.engine.object_store import normalize_uri
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.file_source import read_delimiter, read_file_format
from stack.engine.plugins.value_encoding import format_delimited_value, to_json_argument, to_physical_value
from stack.engine.relation import Relation, build_select
from stack.errors import DataError, UnsupportedLocallyError
from stack.schema.types import get_column_names
from stack.sql.duckdb import quote_literal

# COPY options that write a single column verbatim.
_RAW_LINES_OPTIONS = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', COMPRESSION none"


def read_sink_format(properties: Properties) -> str:
    get_required_property(properties, "format")
    if (format_ := read_file_format(properties)) == "text":
        raise UnsupportedLocallyError("format 'text' is not supported in a sink")
    return format_


def write_files(stage_context: StageContext) -> None:
    properties, run_context, source = stage_context.properties, stage_context.run_context, stage_context.input
    directory_uri = get_required_property(properties, "path")
    if properties.get("suffix"):
        directory_uri += "/" + format_logical_start_time(run_context.arguments, properties["suffix"])
    directory_uri, store = normalize_uri(directory_uri), run_context.object_store
    if store.exists(directory_uri) or directory_uri in run_context.pending_uploads:
        raise DataError(f"the output directory {store.format_location(directory_uri)} exists already")
    temporary_directory = run_context.scratch_directory / run_context.db.generate_temporary_name()
    temporary_directory.mkdir()
    file_name = f"{Path(properties.get('outputFileNameBase') or 'part').name}-r-00000"
    format_ = read_sink_format(properties)
    if format_ == "parquet":
        file_name += ".parquet"
        query, options = _build_parquet_query(source, properties), "FORMAT parquet"
    else:
        query, options = (
            _build_json_query(source) if format_ == "json" else _build_delimited_query(source, properties),
            _RAW_LINES_OPTIONS,
        )
    if source.row_count or format_ == "parquet":
        stage_context.db.execute(t"COPY ({query:sql}) TO {temporary_directory / file_name} ({options:sql})")
    else:
        (temporary_directory / file_name).touch()
    (temporary_directory / "_SUCCESS").touch()
    run_context.pending_uploads[directory_uri] = temporary_directory
    run_context.output_uris.append(f"{directory_uri}/{file_name}")


def _build_parquet_query(source: Relation, properties: Properties) -> str:
    """Return the query for a Parquet file, the only format that uses the sink's own schema.

    CDAP writes Parquet through Avro, which represents a datetime as a string.
    """
    schema = parse_schema_property(properties) or source.schema
    columns = [(source.get_column_sql(column.name), column.type) for column in schema]
    values = (to_physical_value(sql, type_) if type_.kind == "datetime" else sql for sql, type_ in columns)
    return Relation(build_select(values, source.sql), schema).named_query


def _build_json_query(source: Relation) -> str:
    members = (
        f"{quote_literal(column.name)}, {to_json_argument(f'c{index}', column.type)}"
        for index, column in enumerate(source.schema)
    )
    return f"SELECT json_object({', '.join(members)})::VARCHAR FROM {source.sql}"


def _build_delimited_query(source: Relation, properties: Properties) -> str:
    separator = read_delimiter(properties)
    cells = (
        f"coalesce({format_delimited_value(f'c{index}', column.type)}, '')"
        for index, column in enumerate(source.schema)
    )
    header_sql = (
        f"SELECT {quote_literal(separator.join(get_column_names(source.schema)))} UNION ALL "
        if get_boolean_property(properties, "writeHeader")
        else ""
    )
    return f"{header_sql}SELECT concat_ws({quote_literal(separator)}, {', '.join(cells)}) FROM {source.sql}"
