import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stack.cdap.macros import check_secret_nesting, expand_macros, find_macro_spans, list_macro_names
from stack.errors import FusionError

ARGUMENTS = {"a": "1", "b1": "${a}${a}", "loop": "${loop}", "logical.start.time": "1451606400000"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x${a}y {}} $a \\${a}", "x1y {}} $a \\1"),
        ("${b${a}}", "11"),
        ("${logicalStartTime()}", "1451606400000"),
        # The example in CDAP's own documentation.
        ("${logicalStartTime(yyyy-MM-dd'T'HH-mm-ss,1d-4h+30m)}", "2015-12-31T03-30-00"),
        ("${logicalStartTime(EEE d MMM yy h a Z 'o''clock',-${a}h,Europe/Paris)}", "Fri 1 Jan 16 2 AM +0100 o'clock"),
    ],
)
def test_macros_expand_recursively(text, expected):
    assert expand_macros(text, ARGUMENTS) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${c}", "--arg c=VALUE"),
        ("${a", "never closed"),
        ("${loop}", "10 levels"),
        ("${secure(key)}", "secure.* cannot be expanded locally"),
        ("${conn(name)}", "conn.* cannot be expanded locally"),
        ("${logicalStartTime(yyyy,soon)}", "not an offset"),
        ("${logicalStartTime(yyyy,1d,../x)}", "unknown time zone"),
        ("${logicalStartTime(YYYY)}", "not supported locally"),
    ],
)
def test_unexpandable_macro_reports_cause(text, message):
    with pytest.raises(FusionError, match=message):
        expand_macros(text, ARGUMENTS)


def test_macro_bomb_and_deep_nesting_raise():
    bomb = {f"m{n}": f"${{m{n + 1}}}" * 50 for n in range(9)} | {"m9": ""}
    for text in ("${m0}", "${" * 100_000 + "}" * 100_000):
        with pytest.raises(FusionError):
            expand_macros(text, bomb)


def test_list_macro_names_omits_duplicates_and_functions():
    assert list_macro_names("${a} ${secure(${k})} ${a}") == ["a", "k"]


FRAGMENTS = [
    "${",
    "}",
    "$",
    "{",
    "(",
    ")",
    ",",
    "'",
    "a",
    "b",
    "loop",
    "${logicalStartTime(",
    ")}",
    "yyyy",
    "-999999999d",
]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*FRAGMENTS, "GMT+1", "\0"]) | st.text(max_size=2), max_size=12).map("".join))
def test_arbitrary_text_expands_or_raises_fusion_error(text):
    try:
        expanded = expand_macros(text, ARGUMENTS)
    except FusionError:
        assert "${" in text
    else:
        assert (expanded == text) == ("${" not in text)


@pytest.mark.parametrize("text", ["${secure(${secure(a)})}", "x${a}${b${conn(c)}}", "${f(${oauth(a,b)})}"])
def test_secret_inside_macro_raises(text):
    with pytest.raises(FusionError, match="inside another macro"):
        check_secret_nesting(text)


def test_secret_may_contain_macro_or_be_inside_recipe_braces():
    text = "exp:{'${secure(${key})}'} ${conn(a)}"
    check_secret_nesting(text)
    assert [text[start:end] for start, end in find_macro_spans(text)] == ["${secure(${key})}", "${conn(a)}"]
