"""Deduplicate, Distinct, Projection and unions."""

import datetime as dt
from decimal import Decimal

import pytest

from stack.schema.types import BOOLEAN, DATE, DATETIME, DOUBLE, FLOAT, INT, LONG, STRING, Column, create_decimal_type
from tests.support.real.parity import ParityPipelineBuilder, ParityRun

pytestmark = pytest.mark.real

EVENT_SCHEMA = (
    *(Column("key", STRING), Column("part", LONG), Column("n", LONG), Column("real", DOUBLE)),
    *(Column("money", create_decimal_type(9, 2)), Column("day", DATE), Column("at", DATETIME)),
)
EVENT_ROWS = [
    ("x", 1, 5, -1.5, Decimal("10.00"), dt.date(2024, 1, 2), "2024-01-02T00:00:00"),
    ("x", 1, -(2**63), 2.5, Decimal("9.99"), dt.date(1960, 1, 1), "2024-01-02T00:00:01"),
    ("x", 1, None, None, None, None, None),
    ("x", None, 7, 0.5, Decimal("-1.00"), dt.date(2025, 1, 1), "1999-01-01T10:00:00.5"),
    ("X", 1, 1, 1.0, Decimal("1.00"), dt.date(2024, 1, 1), "2024-01-01T00:00:00"),
    (None, 1, 2, 2.0, Decimal("2.00"), dt.date(2024, 1, 1), "2024-01-01T00:00:00"),
    (None, 1, 3, 1.0, Decimal("3.00"), dt.date(2024, 1, 3), "2023-01-01T00:00:00"),
    ("", 1, None, None, None, None, None),
    ("", 1, None, None, None, None, None),
]
VALUE_SCHEMA = (Column("i", INT), Column("l", LONG), Column("f", FLOAT), Column("d", DOUBLE), Column("b", BOOLEAN))
VALUE_SCHEMA += (Column("whole", STRING), Column("real", STRING), Column("truth", STRING))
VALUE_ROWS = [
    (1, 1, 2.5, 2.5, True, "12", "1.5", "true"),
    (-(2**31), 2**63 - 1, -2.5, -2.5, False, "-2147483648", "1e3", "TRUE"),
    (2**31 - 1, 2**53 + 1, 3e38, 1e300, True, "+7", " 2.5 ", "yes"),
    (0, -5, 0.1, 1e-5, False, "007", "NaN", ""),
    (16777217, 10**7, float("nan"), float("nan"), True, "0", "-0", "1"),
    (3, 3, 1e7, 3e9 + 0.5, True, "3", "12d", "false"),
    (None,) * 8,
]


def build_deduplicate_case(keys, filter_operation):
    return "Deduplicate", ["events"], {"uniqueFields": keys, "filterOperation": filter_operation}


def build_conversion_case(conversions):
    return "Projection", ["values"], {"convert": conversions}


CASES = {
    "largest_long": build_deduplicate_case("key", "n:Max"),
    "smallest_long_of_two_keys": build_deduplicate_case("key,part", "n:Min"),
    "largest_double": build_deduplicate_case("key", "real:Max"),
    "largest_decimal": build_deduplicate_case("key", "money:Max"),
    "earliest_date": build_deduplicate_case("key", "day:Min"),
    "latest_datetime": build_deduplicate_case("key", "at:Max"),
    "whole_rows": ("Deduplicate", ["events"], {"uniqueFields": ",".join(column.name for column in EVENT_SCHEMA)}),
    "distinct_rows": ("Distinct", ["events"], {}),
    "distinct_columns": ("Distinct", ["events"], {"fields": "part,key"}),
    "kept_and_renamed": ("Projection", ["events"], {"keep": "day,key,n", "rename": "key:n,n:key"}),
    "union_with_dropped_column": ("Projection", ["events", "empty", "again"], {"drop": "part"}),
    "to_string": build_conversion_case("i:string,l:string,f:string,d:string,b:string"),
    "to_long": build_conversion_case("i:long,f:long,d:long,whole:long,truth:boolean"),
    "to_int": build_conversion_case("f:int,d:int,whole:int"),
    "to_double": build_conversion_case("i:double,l:double,f:double,real:double"),
    "to_float": build_conversion_case("i:float,l:float,real:float"),
}
EMPTY_INPUT_CASES = {
    "no_duplicates": ("Deduplicate", ["empty"], {"uniqueFields": "key", "filterOperation": "n:Max"}),
    "distinct_of_empty_input": ("Distinct", ["empty"], {}),
}


@pytest.fixture(scope="module")
def parity_run(real_cdap, tmp_path_factory):
    builder = ParityPipelineBuilder(tmp_path_factory.mktemp("rows"))
    for name, rows in {"events": EVENT_ROWS, "again": EVENT_ROWS[:2], "empty": []}.items():
        builder.add_row_source(name, EVENT_SCHEMA, rows)
    builder.add_row_source("values", VALUE_SCHEMA, VALUE_ROWS)
    for name, (plugin, inputs, properties) in (CASES | EMPTY_INPUT_CASES).items():
        type_ = "transform" if plugin == "Projection" else "batchaggregator"
        builder.add_file_sink(name, [builder.add_stage(name, plugin, type_, inputs, **properties)])
    return ParityRun(real_cdap, "rows", builder.build_document(), builder.directory).assert_completed()


@pytest.mark.parametrize("case", CASES)
def test_stage_matches_spark(parity_run, case):
    assert parity_run.assert_same_rows(case)


@pytest.mark.parametrize("case", EMPTY_INPUT_CASES)
def test_empty_input_produces_no_rows(parity_run, case):
    assert parity_run.assert_same_rows(case) == []


def test_invalid_number_conversion_fails_on_both_engines(real_cdap, tmp_path):
    builder = ParityPipelineBuilder(tmp_path)
    builder.add_stage(
        "cast",
        "Projection",
        "transform",
        [builder.add_row_source("values", VALUE_SCHEMA, VALUE_ROWS)],
        convert="real:long",
    )
    builder.add_file_sink("cast", ["cast"])
    run = ParityRun(real_cdap, "bad_cast", builder.build_document(), tmp_path)
    assert run.spark_error.startswith("FAILED")
    assert "real" in run.local_error
