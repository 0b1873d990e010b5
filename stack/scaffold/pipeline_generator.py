"""Generation of a pipeline's spec, sample and data test from a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from stack.compiler.project import LOCAL_TARGET, SPEC_FILE
from stack.scaffold.file_profile import FileProfile, profile_file
from stack.scaffold.inferred_column import PromptCallback
from stack.scaffold.number_inference import AMOUNT_NAME, DECIMAL_MARKS
from stack.scaffold.sample import SampleRow, encode_sample, generate_rows
from stack.scaffold.type_inference import infer_columns
from stack.spec.writer import format_spec, format_yaml

_MAX_CATEGORY_COUNT = 12
_NON_QUANTITY_NAME = re.compile(r"(?i)(id|number|no|nr|code|zip|year|lat|lon|latitude|longitude|^column_[0-9]+)$")


@dataclass(frozen=True)
class GeneratedPipeline:
    name: str
    files: dict[str, bytes]  # by path in the pipeline's directory
    notes: list[str]


def generate_pipeline(
    path: Path, layout_options: FileLayout, options: Mapping[str, str | None], prompt: PromptCallback
) -> GeneratedPipeline:
    """Generate a pipeline for the file at `path`.

    `layout_options` has the encoding and header row, and `options` the other options. `prompt` obtains a missing
    option.
    """
    name = re.sub(r"[^a-z0-9]+", "_", path.name.partition(".")[0].lower()).strip("_")[:60]
    is_reserved = name in (LOCAL_TARGET.control_dataset, LOCAL_TARGET.staging_dataset)
    name = name if name[:1].isalpha() and not is_reserved else f"data_{name}".rstrip("_")
    profile = profile_file(path, layout_options, DECIMAL_MARKS[options.get("decimal-mark") or "point"], prompt)
    layout = profile.layout
    # A comma-separated file rarely writes one thousand as 1.000.
    inferred_columns = infer_columns(profile.columns, options, prompt, prefers_point=layout.delimiter == ",")
    columns = {field.name: inferred_columns[field.name].spec | _get_location_keys(field) for field in layout.fields}
    source = {
        "upload": f"{name}/*{path.suffix if path.suffix[1:].isalpha() else ''}",
        **_get_source_keys(layout),
        "columns": {key: column if len(column) > 1 else column["type"] for key, column in columns.items()},
    }
    spec = {
        "description": f"Each upload replaces the table of {name.replace('_', ' ')}.",
        "sources": {name: source},
        "sinks": [{"table": f"{name}.{name}", "mode": "replace"}],
        "report": _build_charts(columns, profile),
    }
    rows = generate_rows(columns)
    extension, sample_bytes = encode_sample(layout, rows)
    files = {
        SPEC_FILE: format_spec(spec).encode(),
        f"samples/{name}.{extension}": sample_bytes,
        "tests/loads.yaml": _build_data_test(name, columns, rows[0]).encode(),
    }
    notes = [f"{column} {note}" for column, inferred in inferred_columns.items() for note in inferred.notes]
    return GeneratedPipeline(name, files, profile.notes + notes)


def _get_location_keys(field: FileField) -> dict[str, str]:
    if field.path:
        return {"path": field.path}
    return {"header": field.aliases[0]} if field.aliases else {}


def _get_source_keys(layout: FileLayout) -> dict[str, Any]:
    """Return the source's keys that differ from their defaults."""
    default_layout = FileLayout(())
    keys = ("format", "delimiter", "encoding", "tab", "header_row")
    return {key: value for key in keys if (value := getattr(layout, key)) != getattr(default_layout, key)}


def _build_charts(columns: dict[str, dict[str, Any]], profile: FileProfile) -> list[dict[str, Any]]:
    def list_columns_of_type(*types: str) -> list[str]:
        return [name for name, column in columns.items() if column["type"] in types]

    quantity_names = [
        name
        for name in list_columns_of_type("double", "decimal") + list_columns_of_type("long")
        if not _NON_QUANTITY_NAME.search(name)
    ]
    amount_names = sorted(quantity_names, key=lambda name: not AMOUNT_NAME.search(name))[:1]
    category_names = [
        name
        for name in list_columns_of_type("string")
        if 1 < len(values := profile.columns[name].values) <= min(_MAX_CATEGORY_COUNT, values.total() / 2)
    ]
    charts: list[dict[str, Any]] = [{"total": amount_name} for amount_name in amount_names]
    charts += [{"share": category_name} for category_name in category_names[:1]]
    charts += [
        {"trend": amount_name, "over": date_name}
        for amount_name in amount_names
        for date_name in list_columns_of_type("date", "datetime", "timestamp")[:1]
    ]
    return charts or [{"rows": list(columns)[:6]}]


def _build_data_test(name: str, columns: dict[str, dict[str, Any]], row: SampleRow) -> str:
    first_name = next(iter(columns))
    test_case: dict[str, Any] = {
        "given": {name: [dict(row)]},
        "expect": {f"{name}.{name}": [{first_name: _get_expected_value(columns[first_name], row[first_name])}]},
    }
    tests = {"a valid row is loaded": test_case}
    if typed_name := next((key for key, column in columns.items() if column["type"] not in ("string", "json")), None):
        tests[f"a row whose {typed_name} cannot be read is rejected"] = {
            "given": {name: [dict(row), {**row, typed_name: "unreadable"}]},
            "rejects": [{"record": 2, "rule": typed_name}],
        }
    return format_yaml(tests)


def _get_expected_value(column: dict[str, Any], cell: str) -> str:
    return cell.replace(",", ".") if column["type"] in ("double", "decimal") else cell
