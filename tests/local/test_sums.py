"""`Sum` in a `group_by` is exact, or fails the run."""

import random
from decimal import Decimal, localcontext

import pytest

LONG_MAX = 2**63 - 1


def load_values(fusion, column, values, aggregate="total: Sum(v)"):
    fusion.write_spec(f"""
        sources: {{a: {{upload: a/*.csv, columns: {{k: string, day: date, v: {column}}}}}}}
        steps: [{{group_by: k, aggregate: {{{aggregate}}}}}]
        sinks: [{{table: d.t, mode: replace}}]
        """)
    return fusion.load("k,day,v\n" + "".join(f"a,2024-01-{1 + n % 28:02},{v}\n" for n, v in enumerate(values)))


@pytest.mark.parametrize(
    "values", [[LONG_MAX, 1], [-LONG_MAX, -2], [LONG_MAX, LONG_MAX, 2], [2**62] * 4, [LONG_MAX] * 1000]
)
def test_long_sum_overflow_fails_run(fusion, values):
    result = load_values(fusion, "long", values)

    assert result.exit_code == 1
    assert "total_overflows" in result.stdout + result.stderr
    assert fusion.query("SELECT * FROM d.t") == []


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("long", [LONG_MAX - 1, 1]),
        ("long", [-LONG_MAX, -1]),
        ("long", [LONG_MAX, LONG_MAX, -LONG_MAX, -LONG_MAX, 7]),
        ("int", [2**31 - 1] * 3),
    ],
)
def test_integer_sum_in_long_range_is_exact(fusion, column, values):
    assert load_values(fusion, column, [*values, ""], "size: Sum(v)").exit_code == 0

    assert fusion.query("SELECT * FROM d.t") == [f"a,{sum(values)}"]


@pytest.mark.parametrize(("precision", "scale"), [(18, 2), (9, 9), (10, 0), (35, 9), (35, 20)])
def test_decimal_sum_is_exact(fusion, precision, scale):
    generator, limit = random.Random(precision), 10**precision - 1
    unscaled = [limit, -limit, 0, 1, *(generator.randint(-limit, limit) for _ in range(200))]
    with localcontext(prec=80):
        values = [Decimal(number).scaleb(-scale) for number in unscaled]
        expected = sum(values)

    column = f"{{type: decimal, precision: {precision}, scale: {scale}}}"
    result = load_values(fusion, column, [*(f"{value:f}" for value in values), ""])

    assert result.exit_code == 0, result.stdout + result.stderr
    assert fusion.query("SELECT * FROM d.t") == [f"a,{expected:f}"]


@pytest.mark.parametrize(("precision", "scale"), [(31, 2), (38, 9)])
def test_decimal_sum_overflow_fails_run(fusion, precision, scale):
    result = load_values(fusion, f"{{type: decimal, precision: {precision}, scale: {scale}}}", ["9" * 29] * 2)

    assert result.exit_code != 0
    assert fusion.query("SELECT * FROM d.t") == []


@pytest.mark.parametrize(("column", "expected"), [("long", "a,2,,5"), ("{type: decimal, scale: 1}", "a,2.0,,5.0")])
def test_conditional_sum_is_null_without_matching_rows(fusion, column, expected):
    aggregates = (
        "v: 'SumIf(v):condition(day.getDayOfMonth() == 2)', none: 'SumIf(v):condition(k == \"b\")', "
        "large: 'sumif(v):condition(v > 1)'"
    )
    assert load_values(fusion, column, [1, 2, 3], aggregates).exit_code == 0

    assert fusion.query("SELECT * FROM d.t") == [expected]


@pytest.mark.parametrize(("condition", "expected"), [("v / 2 > 1", "a,3"), ("day >= '2024-01-02'", "a,5")])
def test_condition_has_filter_semantics(fusion, condition, expected):
    assert load_values(fusion, "long", [1, 2, 3], f'total: "SumIf(v):condition({condition})"').exit_code == 0

    assert fusion.query("SELECT * FROM d.t") == [expected]
