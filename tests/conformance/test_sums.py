"""`Sum` on Spark is exact or fails the run, as it is locally."""

from decimal import Decimal

import pytest

from tests.support.conformance_specs import compile_conformance_spec
from tests.support.real.file_pipelines import run_on_files

pytestmark = pytest.mark.conformance


def test_sums_are_exact_at_type_limits(real_cdap, tmp_path):
    rows = (
        run_on_files(real_cdap, compile_conformance_spec("sums"), {}, tmp_path)
        .assert_completed()
        .assert_same_rows("totals")
    )

    columns = ("small", "size", "price", "wide", "rate", "dear", "leap_days")
    assert {row["shop"]: [row[name] for name in columns] for row in rows} == {
        "limits": [
            2**32 - 2,
            2**63 - 1,
            *map(Decimal, ("19999999999.98", "9" * 29 + ".999999999", "0.15", "19999999999.98")),
            1,
        ],
        "signs": [-(2**31) - 1, 1 - 2**63, *map(Decimal, ("1", "-2E-9", "-4.5", "1.2")), 1],
        "nulls": [*[None] * 6, 0],
    }


def test_long_sum_overflow_fails_on_both_engines(real_cdap, tmp_path):
    path = tmp_path / "overflow.csv"
    path.write_text(f"shop,day,at,small,size,price,wide\na,,,,{2**63 - 1},,\na,,,,1,,\n")

    run = run_on_files(real_cdap, compile_conformance_spec("sums"), {"amounts": [path]}, tmp_path)

    assert "size_overflows" in run.spark_error
    assert "size_overflows" in run.local_error
