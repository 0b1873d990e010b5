"""The GCSFile and File sources."""

import glob
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from stack.cdap.graph import Stage
from stack.cdap.properties import Properties, get_boolean_property, get_required_property, parse_schema_property
from stack.engine.database import to_storage_type
from stack.engine.errors import build_error_sql
from stack.engine.object_store import ObjectStore, get_base_name, normalize_uri
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.value_encoding import from_physical_value, get_physical_type, parse_text_value
from stack.engine.relation import Relation, build_select
from stack.errors import DataError, FusionError, UnsupportedLocallyError
from stack.schema.cdap import from_cdap
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import LONG, STRING, Column, Schema
from stack.sql.duckdb import quote_identifier, quote_literal
lazy from stack.engine.plugins.line_reader import LINE_SCHEMA, read_lines

SUPPORTED_FORMATS = ("text", "csv", "tsv", "delimited", "json", "parquet")
MAX_ALTERNATIVE_COUNT = 100_000

_BRACES_PATTERN = re.compile(r"\{([^{}]*)\}")


def read_file_format(properties: Properties) -> str:
    format_ = (properties.get("format") or "text").lower()
    if format_ not in SUPPORTED_FORMATS:
        raise UnsupportedLocallyError(f"format '{format_}' is not supported")
    if "-millis" in properties.get("schema", ""):
        raise UnsupportedLocallyError("millisecond time types in 'schema' are not supported")
    return format_


def read_delimiter(properties: Properties) -> str:
    return {"csv": ",", "tsv": "\t"}.get(read_file_format(properties)) or properties.get("delimiter") or ","


def read_source_schema(stage: Stage) -> Schema:
    properties = stage.properties
    for key in ("enableMultilineSupport", "copyHeader"):
        if get_boolean_property(properties, key):
            raise UnsupportedLocallyError(f"the property '{key}' is not supported")
    format_ = read_file_format(properties)
    if schema := parse_schema_property(properties):
        return schema
    if format_ == "text":
        path_columns = (Column(properties["pathField"], STRING, False),) if properties.get("pathField") else ()
        return (Column("offset", LONG, False), Column("body", STRING, False), *path_columns)
    if not stage.studio_schema:
        raise UnsupportedLocallyError("the property 'schema' is missing")
    return from_cdap(stage.studio_schema)


def read_source(stage_context: StageContext, uris: list[str] | None = None) -> Relation:
    properties, store, schema = (
        stage_context.properties,
        stage_context.run_context.object_store,
        read_source_schema(stage_context.stage),
    )
    uris = find_files(properties, store) if uris is None else uris
    labels = {
        store.download_object(uri): get_base_name(uri) if get_boolean_property(properties, "filenameOnly") else uri
        for uri in uris
    }
    if not uris:
        return Relation(
            build_select((f"NULL::{get_duckdb_type(schema_column.type)}" for schema_column in schema), "range(0)"),
            schema,
            0,
        )
    format_ = read_file_format(properties)
    if format_ == "parquet":
        queries = [
            _select_with_path(stage_context, schema, *_build_parquet_values(stage_context, schema, file, label))
            for file, label in labels.items()
        ]
        return stage_context.materialize(f"({' UNION ALL '.join(queries)})", schema)
    lines_sql = _register_lines(stage_context, labels)
    if format_ == "text":
        values = [
            {"offset": "start", "body": "body"}.get(schema_column.name, f"NULL::{get_duckdb_type(schema_column.type)}")
            for schema_column in schema
        ]
        return Relation(_select_with_path(stage_context, schema, values, lines_sql), schema)
    build_values = _build_json_values if format_ == "json" else _build_delimited_values
    return stage_context.materialize(
        _select_with_path(stage_context, schema, *build_values(properties, schema, lines_sql)), schema
    )


def _select_with_path(stage_context: StageContext, schema: Schema, values: list[str], from_sql: str) -> str:
    path_field = stage_context.properties.get("pathField")
    return build_select(
        (
            "path" if schema_column.name == path_field else value
            for schema_column, value in zip(schema, values, strict=True)
        ),
        from_sql,
    )


def _register_lines(stage_context: StageContext, labels: Mapping[Path, str]) -> str:
    encoding = stage_context.properties.get("fileEncoding") or "UTF-8"
    try:
        "".encode(encoding)
    except LookupError, ValueError:
        raise FusionError(f"unknown fileEncoding '{encoding}'") from None
    skip_header = (
        get_boolean_property(stage_context.properties, "skipHeader")
        and read_file_format(stage_context.properties) != "json"
    )
    return stage_context.db.register_stream(read_lines(labels, encoding, skip_header), LINE_SCHEMA)


def _build_delimited_values(properties: Properties, schema: Schema, lines_sql: str) -> tuple[list[str], str]:
    delimiter_sql = quote_literal(read_delimiter(properties))
    cells_sql = f"string_split(body, {delimiter_sql})"
    if get_boolean_property(properties, "enableQuotedValues"):
        # Every quote is removed. A quoted delimiter is literal, so unquoted ones become line breaks, which no line
        # contains.
        segments_sql = (
            f"list_transform(string_split(body, '\"'), lambda p, i: if(i % 2 = 1, replace(p, {delimiter_sql}, "
            f"chr(10)), p))"
        )
        unclosed_quote_error = build_error_sql("a line has a quote that is not closed")
        quoted_cells_sql = (
            f"if(len({segments_sql}) % 2 = 0, {unclosed_quote_error}, string_split(array_to_string({segments_sql}, "
            f"''), chr(10)))"
        )
        cells_sql = f"if(contains(body, '\"'), {quoted_cells_sql}, {cells_sql})"
    extra_fields_error = build_error_sql(f"a line has more than the schema's {len(schema)} fields")
    split_query = f"(SELECT path, {cells_sql} AS cells FROM {lines_sql})"
    validated_query = (
        f"(SELECT path, if(len(cells) > {len(schema)}, {extra_fields_error}, cells) AS cells FROM {split_query})"
    )
    text_columns_sql = ", ".join(f"nullif(cells[{index + 1}], '') AS t{index}" for index in range(len(schema)))
    return [
        parse_text_value(f"t{index}", schema_column) for index, schema_column in enumerate(schema)
    ], f"(SELECT path, {text_columns_sql} FROM {validated_query})"


def _build_json_values(properties: Properties, schema: Schema, lines_sql: str) -> tuple[list[str], str]:
    invalid_json_error = build_error_sql("a line is not a JSON object")
    objects_query = (
        f"(SELECT path, if(json_valid(body) AND ltrim(body) LIKE '{{%', body, {invalid_json_error}) AS body "
        f"FROM {lines_sql})"
    )
    members_query = (
        f"(SELECT path, [lower(k) FOR k IN json_keys(body)] AS keys, json_extract(body, '$.*') AS members "
        f"FROM {objects_query})"
    )
    # CDAP matches names case-insensitively.
    member_expressions = [
        f"members[list_position(keys, {quote_literal(schema_column.name.lower())})]" for schema_column in schema
    ]
    text_columns_sql = ", ".join(
        f"{value} AS j{index}, ({value} ->> '$') AS t{index}" for index, value in enumerate(member_expressions)
    )
    return [
        _build_json_value(index, schema_column) for index, schema_column in enumerate(schema)
    ], f"(SELECT path, {text_columns_sql} FROM {members_query})"


def _build_json_value(index: int, column: Column) -> str:
    kind, json_sql, text_sql = get_physical_type(column.type).kind, f"j{index}", f"t{index}"
    if kind == "bytes":
        raise UnsupportedLocallyError(f"reading the bytes column '{column.name}' from JSON is not supported")
    if kind in ("array", "record"):
        return f"CAST({json_sql} AS {get_duckdb_type(column.type)})"
    accepted_json_types = {"string": "'VARCHAR'", "boolean": "'BOOLEAN'"}.get(kind, "'BIGINT', 'UBIGINT', 'DOUBLE'")
    if kind == "decimal" or (not column.nullable and kind != "boolean"):
        # The token type matters only for a union. Otherwise Gson converts between numbers and strings.
        accepted_json_types = "'VARCHAR', 'BIGINT', 'UBIGINT', 'DOUBLE'"
    if kind in ("int", "long"):
        text_sql = f"regexp_replace({text_sql}, '\\.0+$', '')"
    type_error = build_error_sql(f"'{column.name}' has a JSON value that is not {column.type}")
    return (
        f"CASE WHEN json_type({json_sql}) NOT IN ('NULL', {accepted_json_types}) THEN {type_error} "
        f"ELSE {parse_text_value(text_sql, column)} END"
    )


def _build_parquet_values(stage_context: StageContext, schema: Schema, file: Path, label: str) -> tuple[list[str], str]:
    scan_sql = f"read_parquet({quote_literal(glob.escape(str(file)))}, hive_partitioning = false)"
    file_types = {column.name: column.type for column in stage_context.db.get_query_schema(f"FROM {scan_sql}")}
    values = []
    for index, column in enumerate(schema):
        value, file_type = quote_identifier(column.name), file_types.get(column.name)
        if file_type is None:
            value = "NULL"
        elif column.type.is_temporal and file_type == get_physical_type(column.type):
            value = from_physical_value(value, column.type)
        elif to_storage_type(file_type).kind != to_storage_type(column.type).kind and not (
            file_type.is_temporal and column.type.is_temporal
        ):
            raise DataError(f"'{column.name}' is {file_type} in {file.name}, but {column.type} in the schema")
        values.append(f"CAST({value} AS {get_duckdb_type(column.type)}) AS v{index}")
    return [
        f"v{index}" for index in range(len(schema))
    ], f"(SELECT {quote_literal(label)} AS path, {', '.join(values)} FROM {scan_sql})"


def find_files(properties: Properties, store: ObjectStore) -> list[str]:
    """Return the URIs of the files that Hadoop reads for a source's `path`."""
    pattern = get_required_property(properties, "path")
    matches = dict.fromkeys(
        uri
        for alternative in _expand_braces(pattern)
        for uri in store.find_matches(normalize_uri(alternative))
        if not _is_hidden(uri)
    )
    if not matches and not get_boolean_property(properties, "ignoreNonExistingFolders"):
        raise DataError(f"{pattern} does not exist; its location is {store.format_location(normalize_uri(pattern))}")
    uris = [*_iter_files(store, uri, get_boolean_property(properties, "recursive")) for uri in matches]
    if not (file_regex := properties.get("fileRegex")):
        return uris
    try:
        return [uri for uri in uris if re.fullmatch(file_regex, re.sub("^gs://[^/]*|^file:", "", uri))]
    except re.error as error:
        raise FusionError(f"invalid 'fileRegex': {error}") from error


def _expand_braces(pattern: str) -> list[str]:
    alternatives, pending_patterns = [], [pattern]
    while pending_patterns:
        candidate = pending_patterns.pop()
        if match := _BRACES_PATTERN.search(candidate):
            pending_patterns += (
                candidate[: match.start()] + part + candidate[match.end() :] for part in reversed(match[1].split(","))
            )
        else:
            alternatives.append(candidate)
        if len(alternatives) + len(pending_patterns) > MAX_ALTERNATIVE_COUNT:
            raise FusionError(f"'path' expands to more than {MAX_ALTERNATIVE_COUNT:,} alternatives")
    return alternatives


def _is_hidden(uri: str) -> bool:
    return get_base_name(uri).startswith(("_", "."))


def _iter_files(store: ObjectStore, uri: str, recursive: bool) -> Iterator[str]:
    if not uri.endswith("/"):
        yield uri
        return
    for child_uri in store.list_directory(uri.removesuffix("/")):
        if not _is_hidden(child_uri) and (recursive or not child_uri.endswith("/")):
            yield from _iter_files(store, child_uri, recursive)
