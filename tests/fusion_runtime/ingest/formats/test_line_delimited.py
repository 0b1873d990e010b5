from dataclasses import replace

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import PEOPLE_LAYOUT, get_refusal_reason, ingest_bytes, read_records

pytestmark = pytest.mark.usefixtures("any_block_size")
JSON_LAYOUT = replace(PEOPLE_LAYOUT, format="jsonl")


def test_json_values_keep_digits_and_text():
    text = (
        '{"id": 12345678901234567890123, "Full Name": "2024-01-02", "amount": 1.10, "other": 1}\r\n\n'
        '{"id": true, "Full Name": {"a": [1, "é"]}}\n'
        '{"id": null, "Full Name": "", "amount": NaN}'
    )
    assert read_records(text, JSON_LAYOUT) == [
        ("12345678901234567890123", "2024-01-02", "1.10"),
        ("true", '{"a":[1,"é"]}', None),
        (None, None, "NaN"),
    ]


def test_decimal_mark_applies_only_to_json_numbers():
    layout = FileLayout((FileField("x", decimal_mark=","),), "jsonl")
    assert read_records('{"x": 1.234}\n{"x": "1.234"}\n', layout) == [("1,234",), ("1.234",)]


INVALID_LINES = {
    "truncated": '{"id": 1',
    "array": "[1]",
    "number": "7",
    "two objects": '{"id": 1}, {"id": 2}',
    "unclosed arrays": "[" * 3000,
    "no declared key": '{"error": "rate limited"}',
    "empty object": "{}",
    "unpaired surrogate": '{"id": 1, "full_name": "b \\ud83d"}',
    "nested unpaired surrogate": '{"id": 1, "full_name": ["\\ud83d"]}',
    "two inexact keys": '{"ID": 1, "Id": 2}',
    "too deep": '{"id": ' + "[" * 101 + "]" * 101 + "}",
    "too many digits": '{"id": ' + "1" * 5000 + "}",
}


@pytest.mark.parametrize("line", INVALID_LINES.values(), ids=INVALID_LINES)
def test_invalid_line_is_rejected_in_isolation(line):
    valid_line = '{"id": 1, "full_name": "a", "amount": 2}\n'
    assert read_records(f"{valid_line}{line}\n{valid_line}", JSON_LAYOUT) == [("1", "a", "2"), line, ("1", "a", "2")]


def test_lines_valid_only_when_joined_are_rejected():
    lines = ['{"id": 1, "full_name": "a", "amount": 2}', '{"id": [1', "2]}", '{"id": 3}, {"id": 4}']
    assert read_records("\n".join(lines), JSON_LAYOUT) == [("1", "a", "2"), *lines[1:]]


def test_leading_log_line_is_rejected_in_isolation():
    assert read_records('[INFO] {"a": 1}\n{"id": 1}', FileLayout((FileField("id"),), "jsonl")) == [
        '[INFO] {"a": 1}',
        ("1",),
    ]


def test_object_with_explicit_null_is_record():
    assert read_records('{"id": null}', FileLayout((FileField("id"),), "jsonl")) == [(None,)]


def test_exact_key_takes_precedence_over_inexact_key():
    layout = FileLayout((FileField("id"), FileField("name")), "jsonl")
    text = '{"Id": 7, "id": 1, "name": "a"}\n{"id": 2, "Name": "b"}\n{"Id": 8, "NAME": "c"}\n'
    assert read_records(text, layout) == [("1", "a"), ("2", "b"), (None, "c")]


def test_columns_differing_in_case_are_distinct():
    layout = FileLayout((FileField("id"), FileField("other_id", ("Id",))), "jsonl")
    assert read_records('{"id": 1}\n{"Id": 2}\n', layout) == [("1", None), (None, "2")]


def test_path_reads_objects_and_array_elements():
    layout = FileLayout((FileField("country", path="user.geo.country"), FileField("sku", path="items.1.sku")), "jsonl")
    lines = [
        '{"user": {"geo": {"country": "NO"}}, "items": [{"sku": 1}, {"sku": 2.50}]}',
        '{"User": {"Geo": {"Country": "SE"}}, "items": []}',
        '{"user": null}',
        '{"user": {"error": "not found"}}',
    ]
    assert read_records("\n".join(lines), layout) == [("NO", "2.50"), ("SE", None), (None, None), lines[3]]


def test_misspelled_path_is_refused_despite_null_parents():
    layout = FileLayout((FileField("name", path="user.nmae"),), "jsonl")
    assert "the nearest path is 'user.name'" in get_refusal_reason('{"user": null}\n{"user": {"name": "a"}}', layout)


@pytest.mark.parametrize("optional", [False, True])
def test_dotted_header_for_nested_key_is_refused(optional):
    layout = FileLayout((FileField("id"), FileField("user_id", ("user.id",), optional)), "jsonl")
    assert "write `path: user.id`" in get_refusal_reason('{"id": 1, "user": {"id": 7}}', layout)
    assert read_records('{"id": 1, "user.id": 7}', layout) == [("1", "7")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            '{"a": [1.10, 1e400, 12345678901234567890123], "b": "1"}',
            '{"a":[1.10,1e400,12345678901234567890123],"b":"1"}',
        ),
        ('[NaN, null, true, "\\u00e9\\n"]', '["NaN",null,true,"é\\n"]'),
        ('"text"', '"text"'),
        ('""', '""'),
        ("1.50", "1.50"),
        ("null", None),
    ],
)
def test_json_column_is_valid_json_with_all_digits(value, expected):
    assert read_records(f'{{"x": {value}}}', FileLayout((FileField("x", is_json=True),), "jsonl")) == [(expected,)]


def test_csv_json_column_rejects_invalid_json():
    layout = FileLayout((FileField("id"), FileField("x", is_json=True)))
    text = 'id,x\n1,"{""a"": 1.0}"\n2,{a}\n3\n4,\n5,NaN\n'
    expected = [("1", '{"a": 1.0}'), '{"id":"2","x":"{a}"}', "3", ("4", None), '{"id":"5","x":"NaN"}']
    assert read_records(text, layout) == expected


def test_key_is_absent_only_if_no_record_has_it():
    ingested = ingest_bytes(
        '{"a": 1}\n{"b": null}\n', FileLayout(tuple(FileField(name, optional=True) for name in "abc"), "jsonl")
    )
    ingested.batches.read_all()
    assert ingested.absent_columns == {"c"}


@pytest.mark.parametrize(
    ("text", "expected_reason"),
    [
        ('{"id": 1, "full_name": "a", "amonut": 2}', "the nearest key is 'amonut'"),
        ('{"id": 1, "full_name": "a", "order": {"amount": 2}}', "the nearest path is 'order.amount'"),
        ('[{"id": 1}]', "set `format: json`"),
        ('[\n{"id": 1},\n{"id": 2, "full_name": "a", "amount": 2}\n]', "set `format: json`"),
        ('{"data": [\n{"id": 2, "full_name": "a", "amount": 2}\n]}', "set `format: json`"),
        ("\n\n", "empty"),
    ],
)
def test_invalid_json_lines_are_refused(text, expected_reason):
    assert expected_reason in get_refusal_reason(text, JSON_LAYOUT)


def test_text_format_keeps_non_empty_lines():
    assert read_records('a,"b\r\n\n c\n', FileLayout((FileField("body"),), "text")) == [('a,"b',), (" c",)]
