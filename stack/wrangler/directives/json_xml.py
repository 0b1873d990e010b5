"""Directives that parse or flatten JSON, XML, arrays and records."""

import re
from functools import partial

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, INT, LONG, STRING
from stack.sql.duckdb import quote_identifier, quote_literal
from stack.wrangler.codegen.python_fallback import compute_in_python
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import JSON, NULL, Value, combine_variants, join_and, join_or, negate
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.java import gson_elements, gson_parser, xml
from stack.wrangler.java.numbers import cast_number
from stack.wrangler.java.strings import trim_string

_UNLIMITED_DEPTH = 2**31 - 1
_PATH_STEP = re.compile(r"\.([^.\[\]*()\s]+)|\['([^'\\]*)'\]|\[(-?[0-9]{1,9}|\*)\]")


def _read_json_column(builder: RecipeBuilder, column: str) -> str:
    """Return SQL for the document in `column` as strict JSON."""
    value = column_operations.read_column(builder, column, "filter").value
    json_sql = column_operations.get_variant_sql(value, JSON)
    is_invalid = join_or([column_operations.has_other_type(value, STRING, JSON), f"{json_sql} = 'null'"])
    builder.fail_if(is_invalid, f"column '{column}' is neither text nor JSON")
    if all(variant.type != STRING for variant in value.variants):
        return gson_elements.mark_numbers(builder, json_sql)
    document = builder.bind_sql(
        f"coalesce({json_sql}, "
        f"{gson_elements.normalize_document(builder, trim_string(column_operations.get_variant_sql(value)))})"
    )
    builder.fail_if(
        f"{column_operations.get_variant_sql(value)} IS NOT NULL AND {document} IS NULL",
        f"column '{column}' is not JSON",
    )
    return gson_elements.mark_numbers(builder, document)


@register_directive("parse-as-json", column="column", depth="number?")
def parse_as_json(builder: RecipeBuilder, column: str, depth: int = _UNLIMITED_DEPTH) -> None:
    """Replace an object with `column_KEY` for each key, and an array with a row for each item."""
    if builder.copy_count > 1:
        raise UnsupportedLocallyError("parsing rows that find-and-replace has repeated")
    document = _read_json_column(builder, column)
    is_object, is_array = builder.bind_sql(f"{document} ^@ '{{'"), builder.bind_sql(f"{document} ^@ '['")
    builder.filter_if(negate(f"{is_object} OR {is_array}"))
    if (index := builder.find_column(column)) is not None:
        del builder.cells[index]
    [(has_arrays,)] = builder.run_probe_query("SELECT bool_or(is_array) FROM active_rows", is_array=is_array)
    _add_member_columns(builder, f"CASE WHEN {is_object} THEN {document} END", column, depth)
    if has_arrays:
        items = builder.bind_sql(_extract_items(f"CASE WHEN {is_array} THEN {document} END"))
        item, _ = column_operations.unnest_rows(builder, items, "[0]")
        column_operations.append_cell(builder, column, gson_elements.to_row_value(builder, item), f"{item} IS NOT NULL")


def _extract_items(json: str, path: str = "$[*]") -> str:
    return f"list_transform(try(json_extract({json}, '{path}')), lambda item: coalesce(item::VARCHAR, 'null'))"


def _add_member_columns(builder: RecipeBuilder, object_: str, name: str, depth: int, level: int = 1) -> None:
    object_ = builder.bind_sql(object_)
    if level > gson_parser.MAX_DEPTH:
        raise UnsupportedLocallyError(f"a document nests more than {gson_parser.MAX_DEPTH} deep")
    if level > depth:
        object_value = gson_elements.to_row_value(builder, f"try(json({object_}))::VARCHAR", "{")
        column_operations.set_column(builder, name, object_value, builder.bind_sql(f"{object_} IS NOT NULL"))
        return
    keys = builder.bind_sql(f"try(json_keys({object_}))")
    members = builder.bind_sql(_extract_items(object_, "$.*"))
    members_query = (
        "SELECT number, unnest(keys) AS key, generate_subscripts(keys, 1) AS key_index, unnest(members) AS member "
        "FROM active_rows"
    )
    key_kinds = builder.run_probe_query(
        f"SELECT key, string_agg(DISTINCT {gson_elements.get_element_kind('member')}, '') FROM ({members_query}) "
        f"GROUP BY key "
        f"ORDER BY min([number, key_index]), key LIMIT {column_operations.MAX_COLUMN_COUNT + 1}",
        number=builder.row_number,
        keys=keys,
        members=members,
    )
    column_operations.check_column_count(len(builder.cells) + len(key_kinds))
    order = f"[{', '.join(quote_literal(key) for key, _ in key_kinds)}]::VARCHAR[]"
    key_indexes = builder.bind_sql(f"list_transform({keys}, lambda key: list_position({order}, key))")
    builder.reorder_conditions.append(f"{key_indexes} <> list_sort({key_indexes})")
    # Reversed, since the last of two equal keys counts.
    last_keys, last_members = builder.bind_sql(f"list_reverse({keys})"), builder.bind_sql(f"list_reverse({members})")
    for key, kinds in key_kinds:
        member = builder.bind_sql(f"{last_members}[list_position({last_keys}, {quote_literal(key)})]")
        if "{" in kinds:
            _add_member_columns(
                builder, f"CASE WHEN {member} ^@ '{{' THEN {member} END", f"{name}_{key}", depth, level + 1
            )
            member = builder.bind_sql(f"CASE WHEN NOT {member} ^@ '{{' THEN {member} END")
        if kinds != "{":
            column_operations.append_cell(
                builder,
                f"{name}_{key}",
                gson_elements.to_row_value(builder, member, kinds.replace("{", "")),
                f"{member} IS NOT NULL",
            )


@register_directive("parse-xml-to-json", column="column", depth="number?", keep_strings="bool?")
def parse_xml_to_json(
    builder: RecipeBuilder, column: str, depth: int = _UNLIMITED_DEPTH, keep_strings: bool = False
) -> None:
    """Replace XML with columns, as if it were JSON."""
    if depth < 1:
        raise UnsupportedLocallyError("a depth below 1")
    text = column_operations.read_string(builder, column, "ignore")
    document = compute_in_python(builder, text, partial(xml.convert_to_json, keep_strings=keep_strings))
    builder.fail_if(f"{text} IS NOT NULL AND {document} IS NULL", f"column '{column}' is not XML")
    if (index := builder.find_column(column)) is not None:
        del builder.cells[index]
    _add_member_columns(builder, gson_elements.mark_numbers(builder, document), column, depth)


@register_directive("json-path", source="column", target="column", path="string")
def json_path(builder: RecipeBuilder, source: str, target: str, path: str) -> None:
    """Extract the element at a path of keys, indexes and `[*]`. It fails on a string: use parse-as-json first."""
    steps = path[1:] if path.startswith("$") else f".{path}"
    if _PATH_STEP.sub("", steps) or "[-" in steps or steps.count("[*]") > 1:
        raise UnsupportedLocallyError(
            "a path may hold keys, indexes from 0 and one [*], but no filter, slice or function"
        )
    if not steps or any((key + quoted).isdigit() for key, quoted, _ in _PATH_STEP.findall(steps)):
        raise UnsupportedLocallyError("a path to the whole document, or through a key that is a number")
    value = column_operations.read_column(builder, source).value
    builder.filter_if(value.is_null)
    document = gson_elements.mark_numbers(builder, column_operations.get_variant_sql(value, JSON))
    prefix, wildcard, suffix = steps.partition("[*]")

    def extract_element(json: str, path_text: str) -> str:
        keys = ("".join(step).replace("~", "~0").replace("/", "~1") for step in _PATH_STEP.findall(path_text))
        pointer = quote_literal("".join(f"/{key}" for key in keys) or "$")
        result = f"coalesce(json_extract({json}, {pointer})::VARCHAR, 'null')"
        return f"try(CASE WHEN json_exists({json}, {pointer}) THEN {result} END)"

    element = builder.bind_sql(extract_element(document, prefix))
    if wildcard:
        builder.abort_if(f"NOT {element} ^@ '['", "[*] meets something other than an array")
        selected_items = f"list_transform({_extract_items(element)}, lambda one: {extract_element('one', suffix)})"
        element = builder.bind_sql(
            f"'[' || coalesce(array_to_string({selected_items}, ','), '') || ']' || left({element}, 0)"
        )
    builder.fail_if(f"{element} IS NULL", f"column '{source}' is not parsed JSON, or has nothing at {path}")
    if wildcard:
        builder.abort_if(gson_elements.has_marks(element), "Wrangler would rewrite the numbers that [*] picks")
    result = gson_elements.to_row_value(builder, element)
    # Only a number under a key is made an int.
    column_operations.set_column(
        builder,
        target,
        result
        if _PATH_STEP.findall(steps)[-1][2]
        else builder.dispatch_by_type(result, partial(_narrow_number, builder, element)),
    )


def _narrow_number(builder: RecipeBuilder, element: str, value: Value) -> Value:
    if value.type == DOUBLE:
        builder.abort_if(f"{value.sql} IS NOT NULL AND regexp_matches({element}, '[eE]')", "a number has an exponent")
    if value.type != LONG:
        return value
    return builder.choose_value([(f"{value.sql} < {2**31}", Value(cast_number(builder, value, INT), INT))], value)


@register_directive("flatten", columns="columns")
def flatten(builder: RecipeBuilder, columns: list[str]) -> None:
    """Make a row for each item of the arrays, in parallel."""
    source_cells = [column_operations.read_column(builder, name) for name in columns]
    if all(cell.presence == "FALSE" for cell in source_cells):
        builder.filter_if("TRUE")
        return
    builder.filter_if(negate(join_or(cell.presence for cell in source_cells)))
    lists = {}
    for cell_index, cell in enumerate(source_cells):
        for variant in cell.value.variants:
            if variant.type == JSON:
                lists[cell_index, variant] = builder.bind_sql(
                    _extract_items(
                        gson_elements.mark_numbers(
                            builder, builder.bind_sql(f"CASE WHEN {variant.sql} ^@ '[' THEN {variant.sql} END")
                        )
                    )
                )
            elif variant.type.items:
                lists[cell_index, variant] = variant.sql
    *items, _ = column_operations.unnest_rows(builder, *lists.values(), "[0]")
    item_by_list = dict(zip(lists, items, strict=True))
    for cell_index, (name, cell) in enumerate(zip(columns, source_cells, strict=True)):
        branches = []
        for variant in cell.value.variants:
            if item := item_by_list.get((cell_index, variant)):
                value = (
                    builder.import_value(item, variant.type.items)
                    if variant.type.items
                    else gson_elements.to_row_value(builder, item)
                )
                branches.append((f"{lists[cell_index, variant]} IS NOT NULL", value))
        scalar_variants = [variant for variant in cell.value.variants if not variant.type.items]
        column_operations.set_column(builder, name, builder.choose_value(branches, combine_variants(scalar_variants)))
        # Wrangler adds a column that is null a second time.
        column_operations.append_cell(builder, name, NULL, join_and([cell.presence, cell.value.is_null]))


@register_directive("flatten-record", columns="columns")
def flatten_record(builder: RecipeBuilder, columns: list[str]) -> None:
    """Add `column_FIELD` for each field of a nested record."""
    for name in columns:
        value = column_operations.read_column(builder, name).value
        records = [variant for variant in value.variants if variant.type.kind == "record"]
        builder.fail_if(
            column_operations.has_other_type(value, *(record.type for record in records)),
            f"column '{name}' is not a record",
        )
        for record in records:
            for field in record.type.fields:
                field_value = builder.import_value(f"{record.sql}.{quote_identifier(field.name)}", field.type)
                column_operations.set_column(builder, f"{name}_{field.name}", field_value, f"{record.sql} IS NOT NULL")
