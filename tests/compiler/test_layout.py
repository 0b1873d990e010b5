"""The file layout of a source, and its fingerprint, which deployed pipelines store."""

import pytest
from pydantic import TypeAdapter, ValidationError

from fusion_runtime.contract.staged_schema import FileLayout
from stack.compiler.layout import build_layout
from stack.spec.stages import SOURCE_UNION


def parse_layout(**keys):
    location = {} if keys.keys() & {"sheet", "file", "table"} else {"upload": "a/*"}
    return build_layout(SOURCE_UNION.parse_variant({"columns": {"id": "long"}, **location, **keys}))


def test_source_with_0_2_0_keys_keeps_fingerprint():
    columns = {"id": {"type": "double", "header": "No.", "decimal_mark": ","}, "note": {"optional": True}}

    assert parse_layout(columns=columns, delimiter=";", encoding="windows-1252").fingerprint == "121a27c6"
    assert parse_layout().fingerprint == parse_layout(sheet="abc", tab="Orders").fingerprint == "36ae049f"


def test_layout_stored_by_0_2_0_loads():
    stored_json = (
        '{"fields":[{"name":"id","aliases":[],"optional":false,"decimal_mark":"."}],'
        '"format":"delimited","delimiter":",","encoding":"utf-8"}'
    )

    assert TypeAdapter(FileLayout).validate_json(stored_json) == parse_layout()


def test_ingestion_keys_give_distinct_persistent_fingerprints():
    column_keys = [{}, {"null_values": "NA"}, {"path": "a.b"}, {"type": "json"}, {"from": "file_name"}]
    layouts = [
        *(parse_layout(**keys) for keys in [{}, {"tab": "*"}, {"header_row": 1}, {"skip_footer": 0}]),
        parse_layout(null_values=[-999]),
        *(parse_layout(format="json", columns={"id": "long", "extra": keys}) for keys in column_keys),
    ]
    adapter = TypeAdapter(FileLayout)

    fingerprints = [layout.fingerprint for layout in layouts]

    assert len(set(fingerprints)) == len(layouts)
    assert [adapter.validate_json(adapter.dump_json(layout)).fingerprint for layout in layouts] == fingerprints


def test_column_null_values_override_source_null_values():
    layout = parse_layout(null_values=["NA"], columns={"a": {}, "b": {"null_values": []}, "c": {"null_values": "-"}})

    assert [field.null_values for field in layout.fields] == [("NA",), (), ("-",)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "parquet", "header_row": 2}, "'header_row' applies only to delimited files"),
        ({"file": "a.csv", "direct": True, "skip_footer": 1}, "'skip_footer' applies only to an upload"),
        ({"table": "a.b", "columns": {"x": {"null_values": "NA"}}}, "apply only to an upload"),
        ({"columns": {"x": {"path": "a.b"}}}, "'path' applies only to the formats"),
        ({"columns": {"x": {"pattern": "a"}}}, "'pattern' applies only to a column with 'from: file_name'"),
        ({"columns": {"x": {"from": "file_name", "pattern": "("}}}, "not a regular expression"),
        ({"columns": {"x": {"from": "file_name", "pattern": "(a)(b)"}}}, "has 2 capturing groups"),
        ({"columns": {"x": {"from": "file_name"}}}, "at least one column of the file"),
        ({"sheet": "abc", "columns": {"x": {"from": "file_name"}}}, "a sheet has no file name"),
        ({"null_values": ["NA", None]}, "quote the value"),
        ({"columns": {"x": {"currency": "$"}}}, "'currency' applies only to numbers"),
        ({"columns": {"x": {"type": "long", "percent": True}}}, "'percent' applies only to a decimal"),
    ],
)
def test_inapplicable_key_is_invalid(keys, message):
    with pytest.raises(ValidationError, match=message):
        parse_layout(**keys)
