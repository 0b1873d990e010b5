import pytest

from fusion_runtime.contract.runtime_arguments import validate_argument, validate_arguments


@pytest.mark.parametrize("value", ["", "2024-03-01", "São Paulo", "gs://bucket/in/a.csv", "a@b.example", "-1.5"])
def test_plain_values_are_accepted(value):
    assert validate_argument("city", value, "Paris") is None


@pytest.mark.parametrize(
    "value",
    [
        "${secure(k)}",
        "$",
        "{x",
        "x' OR '1",
        'a"',
        "a`",
        "a\\",
        "a;drop b",
        "a\ndrop b",
        "a\u2028",
        "a --",
        "/*",
        "// x",
        "#",
        "in/../out",
        "*.csv",
        "f(x)",
        "x" * 201,
    ],
)
def test_value_with_unsafe_characters_is_refused(value):
    assert "argument 'city'" in validate_argument("city", value)


@pytest.mark.parametrize("value", ["1 OR true", "", "1,2", "１"])
def test_numeric_argument_requires_number(value):
    assert "must be a number" in validate_argument("least", value, "10")


def test_undeclared_arguments_are_refused():
    arguments = {"least": "5", "fusion.epoch": "9", "system.profile.name": "x"}

    assert validate_arguments(arguments, {"least": "10"}) == [
        "the spec has no argument 'fusion.epoch'; it has least",
        "the spec has no argument 'system.profile.name'; it has least",
    ]
