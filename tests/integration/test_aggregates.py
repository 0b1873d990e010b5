import datetime as dt
from decimal import Decimal

import pytest

from stack.cdap.aggregates import AGGREGATE_FUNCTIONS
from stack.schema.types import BOOLEAN, DATE, DOUBLE, FLOAT, INT, LONG, STRING, TIMESTAMP, Column, create_decimal_type
from tests.support.real.parity import ParityPipelineBuilder, ParityRun, assert_same_rows, read_parquet, round_floats

pytestmark = pytest.mark.real

TYPES = {"i": INT, "l": LONG, "f": FLOAT, "d": DOUBLE, "s": STRING, "b": BOOLEAN, "day": DATE, "at": TIMESTAMP}
SCHEMA = (
    Column("key", STRING),
    Column("chosen", INT, nullable=False),
    *(Column(name, type_) for name, type_ in TYPES.items()),
    Column("money", create_decimal_type(9, 2)),
)
DAY, INSTANT = dt.date(2024, 2, 29), dt.datetime(2024, 2, 29, 1, 2, 3, 4, tzinfo=dt.UTC)
OLD_DAY, OLD_INSTANT = dt.date(1969, 12, 31), dt.datetime(1969, 12, 31, tzinfo=dt.UTC)
NULLS = (None,) * (len(SCHEMA) - 2)
ROWS = [
    ("mixed", 1, 1, 10, 0.5, 0.1, "bb", True, DAY, INSTANT, Decimal("1.50")),
    ("mixed", 0, -4, -40, -2.25, 0.7, "😀😀", False, OLD_DAY, OLD_INSTANT, Decimal("-9.99")),
    ("mixed", 1, *NULLS),
    ("mixed", 1, 1, 10, 0.5, 0.1, "bb", True, DAY, INSTANT, Decimal("1.50")),
    ("mixed", 1, 7, 70, 8.0, 1e6, "ééé", True, DAY, INSTANT, Decimal("0.00")),
    ("nulls", 1, *NULLS),
    ("nulls", 0, *NULLS),
    ("none chosen", 0, 3, 30, 3.0, 3.0, "c", False, DAY, INSTANT, Decimal("3.00")),
    ("overflow", 1, 2**31 - 1, 2**63 - 1, 3e38, 1e308, "one", True, DAY, INSTANT, Decimal("9999999.99")),
    ("overflow", 1, 2**31 - 2, 2**62, 2e38, 9e307, "three", True, DAY, INSTANT, Decimal("9999999.98")),
    (None, 1, 5, 50, 5.0, 5.0, "n", True, DAY, INSTANT, Decimal("5.00")),
    (None, 0, 6, 60, 6.0, 6.0, "", False, OLD_DAY, OLD_INSTANT, Decimal("6.00")),
    ("", 1, -(2**31), -(2**63), -1.0, -1.0, "e", False, DAY, INSTANT, Decimal("-1.00")),
]
NUMERIC_COLUMNS = ("i", "l", "f", "d")
INPUT_COLUMNS = {
    **dict.fromkeys(("Count", "CountNulls", "First", "Last", "Any"), ("l", "s", "money")),
    "CountDistinct": ("i", "l", "s", "b", "day"),
    **dict.fromkeys(("Sum", "Avg", "Variance", "Stddev", "SumOfSquares", "CorrectedSumOfSquares"), NUMERIC_COLUMNS),
    **dict.fromkeys(("Min", "Max"), (*NUMERIC_COLUMNS, "day", "at")),
    # The Parquet sink does not support null in a list.
    **dict.fromkeys(("CollectList", "CollectSet"), ("chosen",)),
    **dict.fromkeys(("Concat", "ConcatDistinct", "LongestString", "ShortestString"), ("s",)),
    **dict.fromkeys(("LogicalAnd", "LogicalOr"), ("b",)),
}
NONDETERMINISTIC_FUNCTIONS = ("First", "Last", "AnyIf")


def build_aggregate_calls(function):
    condition = ":condition(chosen == 1)" if function.endswith("If") else ""
    inputs = INPUT_COLUMNS[function.removesuffix("If")] + (("*",) if function in ("Count", "CountIf") else ())
    return {f"{function}_{name.replace('*', 'all')}": f"{function}({name}){condition}" for name in inputs}


@pytest.fixture(scope="module")
def parity_run(real_cdap, tmp_path_factory):
    builder = ParityPipelineBuilder(tmp_path_factory.mktemp("aggregates"))
    rows, empty = builder.add_row_source("rows", SCHEMA, ROWS), builder.add_row_source("empty", SCHEMA, [])
    all_aggregates = ",".join(
        f"{name}:{call}" for function in AGGREGATE_FUNCTIONS for name, call in build_aggregate_calls(function).items()
    )
    stages = {
        "every": (rows, {"groupByFields": "key", "aggregates": all_aggregates}),
        "three_keys": (rows, {"groupByFields": "b,money,day", "aggregates": "n:Count(*)"}),
        "no_rows": (empty, {"groupByFields": "key", "aggregates": "n:Count(*)"}),
    }
    for name, (source, properties) in stages.items():
        builder.add_file_sink(
            name, [builder.add_stage(name, "GroupByAggregate", "batchaggregator", [source], **properties)]
        )
    return ParityRun(real_cdap, "aggregates", builder.build_document(), builder.directory).assert_completed()


def normalize_aggregates(rows, function):
    """Round floats and sort collected values, because Spark guarantees no order within a group."""

    def sort_values(cell):
        if function.startswith("Concat") and isinstance(cell, str):
            return sorted(cell.split(", "))
        return sorted(cell) if isinstance(cell, list) else cell

    return [{name: sort_values(cell) for name, cell in row.items()} for row in round_floats(rows)]


@pytest.mark.parametrize("function", [name for name in AGGREGATE_FUNCTIONS if name not in NONDETERMINISTIC_FUNCTIONS])
def test_aggregate_matches_spark(parity_run, function):
    spark_rows, local_rows = (
        read_parquet(directory / "every", ["key", *build_aggregate_calls(function)])
        for directory in (parity_run.spark_directory, parity_run.local_directory)
    )
    assert len(spark_rows) == len({row[0] for row in ROWS})
    assert_same_rows(normalize_aggregates(spark_rows, function), normalize_aggregates(local_rows, function))


@pytest.mark.parametrize("function", NONDETERMINISTIC_FUNCTIONS)
def test_nondeterministic_aggregate_returns_value_from_group(parity_run, function):
    results = read_parquet(parity_run.spark_directory / "every") + read_parquet(parity_run.local_directory / "every")
    assert len(results) == 2 * len({row[0] for row in ROWS})
    for index, column in enumerate(SCHEMA):
        for result in results if f"{function}_{column.name}" in build_aggregate_calls(function) else ():
            values = [row[index] for row in ROWS if row[0] == result["key"] and (function != "AnyIf" or row[1])]
            if function == "AnyIf":
                values = [value for value in values if value is not None] or [None]
            assert result[f"{function}_{column.name}"] in values


def test_null_composite_key_forms_group(parity_run):
    assert {"b": None, "money": None, "day": None, "n": 3} in parity_run.assert_same_rows("three_keys")


def test_empty_input_has_no_groups(parity_run):
    assert parity_run.assert_same_rows("no_rows") == []


def test_null_aggregate_of_required_column_fails_on_both_engines(real_cdap, tmp_path):
    builder = ParityPipelineBuilder(tmp_path)
    properties = {"groupByFields": "key", "aggregates": "total:SumIf(chosen):condition(chosen == 1)"}
    builder.add_stage(
        "sum", "GroupByAggregate", "batchaggregator", [builder.add_row_source("rows", SCHEMA, ROWS)], **properties
    )
    builder.add_file_sink("sum", ["sum"])
    run = ParityRun(real_cdap, "null_sum", builder.build_document(), tmp_path)
    assert run.spark_error.startswith("FAILED")
    assert "total" in run.local_error
