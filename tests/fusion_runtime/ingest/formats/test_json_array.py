import gzip
import json
from dataclasses import replace

import pytest

from fusion_runtime.ingest.formats.json import array_reader
from fusion_runtime.ingest.limits import MIB
from tests.support.ingestion import PEOPLE_LAYOUT, get_refusal_reason, read_records

JSON_LAYOUT = replace(PEOPLE_LAYOUT, format="json")
FIRST_OBJECT = '{"id": 12345678901234567890123, "full_name": "é],", "amount": 1.10}'
SECOND_OBJECT = '{\n  "id": 2,\n  "amount": 1e-7\n}'


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    "data",
    [
        f"[{FIRST_OBJECT},{SECOND_OBJECT}]",
        f"\ufeff [\r\n  {FIRST_OBJECT}\r\n, {SECOND_OBJECT}\r\n]\r\n",
        f"[{FIRST_OBJECT}]\n[]\n[{SECOND_OBJECT}]",
        f"{FIRST_OBJECT}\n{SECOND_OBJECT}\n",
        f"[{FIRST_OBJECT},{SECOND_OBJECT}]".encode("utf-16"),
        gzip.compress(f"[{FIRST_OBJECT},{SECOND_OBJECT}]".encode(), mtime=0),
    ],
    ids=["minified", "indented", "concatenated arrays", "concatenated objects", "utf-16", "gzip"],
)
def test_all_layouts_give_same_records(data):
    assert read_records(data, JSON_LAYOUT) == [("12345678901234567890123", "é],", "1.10"), ("2", None, "1e-7")]


def test_non_record_element_is_rejected_in_isolation():
    assert read_records(f'[7, {FIRST_OBJECT}, null, {{"error": 1}}]', JSON_LAYOUT)[::2] == ["7", "null"]
    assert read_records(f'[{FIRST_OBJECT}, {{"error": 1}}]', JSON_LAYOUT)[1] == '{"error": 1}'


def test_single_object_is_one_record():
    assert len(read_records(FIRST_OBJECT, JSON_LAYOUT)) == 1


def test_empty_array_has_no_records():
    assert read_records("[ ]", JSON_LAYOUT) == []


def test_line_longer_than_buffer_is_streamed():
    objects = [{"id": index, "full_name": "x" * 997, "amount": 1.5} for index in range(7000)]
    assert read_records(json.dumps(objects), JSON_LAYOUT) == [(str(index), "x" * 997, "1.5") for index in range(7000)]


def test_buffer_size_is_bounded():
    chunks = iter(["[", *['{"a": "' + "x" * (MIB // 2) + '"},'] * 100, "{}]"])
    next(array_reader.iter_json_records(chunks))
    assert len(list(chunks)) > 90


INVALID_FILES = {
    "truncated": (f"[{FIRST_OBJECT},\n{FIRST_OBJECT}", "is truncated, at line 2"),
    "no comma": (f"[{FIRST_OBJECT}\n\n{FIRST_OBJECT}]", "not valid JSON, or is truncated, at line 3"),
    "trailing comma": (f"[{FIRST_OBJECT},\n]", "at line 2: trailing comma"),
    "trailing text": (f"[{FIRST_OBJECT}] x", "not valid JSON"),
    "csv": ("id,full_name,amount\n", "not valid JSON"),
    "blank": (" \n", "empty"),
    "arrays": ("[[1, 2]]", "not an array of objects"),
    "wrapped": (f'{{"data": [{FIRST_OBJECT}]}}', "upload only that array"),
    "by columns": ('{"id": {"0": 1}, "full_name": {"0": "a"}, "amount": {"0": 2}}', "one JSON object"),
    "long string": ('[{"id": "' + "x" * (8 * MIB) + '"}]', "over the limit of 2 MiB"),
    "long array": ('{"data": [' + "true," * MIB + "1]}", "over the limit of 2 MiB"),
    "deep": ("[" * MIB, "nested too deeply"),
}


@pytest.mark.parametrize(("text", "expected_reason"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_is_refused_with_reason(text, expected_reason):
    assert expected_reason in get_refusal_reason(text, JSON_LAYOUT)
