import pytest

from stack.errors import SpecValidationError
from stack.spec.writer import format_spec
from stack.spec.yaml_file import read_yaml


def parse_yaml(tmp_path, content):
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_yaml(path)


def test_yaml_1_1_implicit_types_stay_strings(tmp_path):
    file = parse_yaml(tmp_path, "{on: no, 2021: 2021-05-03, null: 1:30, n: 0x1F}")

    assert file.data == {"on": "no", "2021": "2021-05-03", "null": "1:30", "n": "0x1F"}


def test_number_keeps_source_representation(tmp_path):
    data = parse_yaml(tmp_path, "[007, 1.10]").data

    assert data == [7, 1.1]
    assert list(map(str, data)) == ["007", "1.10"]


def test_aliases_and_merges_are_expanded(tmp_path):
    file = parse_yaml(tmp_path, "a: &base {x: &one 1, y: [*one]}\nb: {<<: *base, x: 2}\nc: *base")

    assert file.data == {"a": {"x": 1, "y": [1]}, "b": {"x": 2, "y": [1]}, "c": {"x": 1, "y": [1]}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_and_line_endings_are_read(tmp_path, encoding):
    assert parse_yaml(tmp_path, "a: é\r\nb: |\r\n  x\r\n  y\r\n".encode(encoding)).data == {"a": "é", "b": "x\ny\n"}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "line", "expected_message"),
    [
        ("a: 1\na: 2", 2, "duplicate key 'a'"),
        ("a: [1,\nb: 2", 2, "not valid YAML"),
        ("a:\n\t- b", 2, "not valid YAML"),
        ("a: 1\n---\nb: 2", 2, "a second YAML document"),
        ("upload: *.csv", 1, "quote "),
        ("filter: !empty(a)", 1, "quote "),
        ("a: &a [*a]", 1, "unknown alias"),
        ("[" * 100_000, 1, "nested more than 32 levels deep"),
        (ALIAS_BOMB, 1, "more than 200,000 values"),
        (f"a: &a {'x' * 1000}\nb: [{'*a, ' * 2000}]", 1, "more than 2,000,000 characters"),
        ('a: "\\ud800"', 1, "unpaired surrogate"),
        ("a: " + "x" * 1_000_000, 1, "larger than 1,000,000 bytes"),
        (b"a: \xff\x00", 1, "not valid YAML"),
    ],
    ids=range(13),
)
def test_invalid_file_raises_with_line_and_cause(tmp_path, content, line, expected_message):
    with pytest.raises(SpecValidationError, match=f"file.yaml:{line}: .*{expected_message}"):
        parse_yaml(tmp_path, content)


def test_formatted_spec_round_trips(tmp_path):
    texts = [
        "true",
        "1",
        "",
        "null",
        "a: b",
        "# c",
        " lead\nnext",
        "tab\there",
        "a\nb",
        "a\n\n",
        "*x",
        "é\u2028",
        "1e3",
    ]
    data = {"properties": {f"k{n}": text for n, text in enumerate(texts)}, "short": texts[:5], "flag": True}

    assert parse_yaml(tmp_path, format_spec(data, ["a note\nthat: would break out"])).data == data
