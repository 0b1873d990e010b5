from collections import Counter

import pytest

from tests.support.local_specs import build_stage


@pytest.mark.parametrize(
    ("required_inputs", "join_null_keys", "expected", "unmatched_counts"),
    [
        ("a,b", "false", "1p 1q", {"a": 2, "b": 2}),
        ("a,b", "true", "1p 1q 3s", {"a": 1, "b": 1}),
        ("a", "false", "1p 1q 2- 3-", {"a": 2, "b": 2}),
        ("b", "false", "1p 1q -r -s", {"a": 2, "b": 2}),
        ("", "false", "1p 1q 2- 3- -r -s", {"a": 2, "b": 2}),
    ],
)
def test_join_rows_and_metrics_follow_required_inputs(
    harness, required_inputs, join_null_keys, expected, unmatched_counts
):
    a = harness.create_source("a", "k:long name:string", "1,1\n2,2\n,3\n")
    b = harness.create_source("b", "k:long Name:string", "1,p\n1,q\n4,r\n,s\n")
    keys = {"joinKeys": "a.k = b.k", "selectedFields": "a.name,b.Name", "joinNullKeys": join_null_keys}
    rows = harness.read_rows(
        a, b, build_stage("j", "Joiner", "batchjoiner", "a", "b", requiredInputs=required_inputs, **keys)
    )
    assert Counter(f"{left or '-'}{right or '-'}" for left, right in rows) == Counter(expected.split())
    metrics = harness.execution.stages[2]
    assert metrics.output_count == len(rows)
    assert metrics.unmatched_counts == unmatched_counts
    assert metrics.multiplied_counts == {"a": 1, "b": 0}


def test_three_way_full_join_matches_keys_absent_from_first_input(harness):
    sources = [harness.create_source(name, "k:long", keys) for name, keys in (("a", "1"), ("b", "2"), ("c", "2"))]
    keys = {"joinKeys": "a.k = b.k = c.k", "selectedFields": "a.k as a,b.k as b,c.k as c"}
    assert set(harness.read_rows(*sources, build_stage("j", "Joiner", "batchjoiner", *"abc", **keys))) == {
        (1, None, None),
        (None, 2, 2),
    }


def test_aggregates_handle_nulls_and_overflow_like_cdap(harness):
    source = harness.create_source(
        "a", "k:long n:int s:string b:boolean", "1,2147483647,x,true\n1,1,yy,false\n1,,x,\n2,,,\n"
    )
    expected = {
        "Count(*)": (3, 1),
        "Count(n)": (2, 0),
        "CountNulls(n)": (1, 1),
        "CountDistinct(n)": (3, 1),
        "Sum(n)": (-(2**31), None),
        "Min(n)": (1, None),
        "Avg(n)": (2**30, None),
        "Stddev(k)": (0, 0),
        "SumOfSquares(k)": (3, 4),
        "CorrectedSumOfSquaresIf(k):condition(s == 'x')": (0, 0),
        "Last(n)": (None, None),
        "AnyIf(n):condition(s == 'yy')": (1, None),
        "CollectList(b)": ([True, False, None], [None]),
        "CollectSetIf(s):condition(s == 'x')": (["x"], []),
        "Concat(s)": ("x, yy, x", ""),
        "ConcatDistinct(s)": ("x, yy", ""),
        "LongestString(s)": ("yy", None),
        "LogicalAnd(b)": (False, True),
        "LogicalOr(b)": (True, False),
        "CountIf(*):condition(k > 0)": (0, 0),
        "SumIf(n):condition(k > 0 && s == 'yy')": (1, None),
    }
    aggregates = ",".join(f"f{index}:{call}" for index, call in enumerate(expected))
    rows = harness.read_rows(
        source, build_stage("g", "GroupByAggregate", "batchaggregator", "a", groupByFields="k", aggregates=aggregates)
    )
    assert dict(zip(expected, list(zip(*rows, strict=True))[1:], strict=True)) == expected


def test_null_sum_of_required_column_fails_run(harness):
    properties = {"groupByFields": "k", "aggregates": "total:SumIf(k):condition(k > 5)"}
    group_by = build_stage("g", "GroupByAggregate", "batchaggregator", "a", **properties)
    assert "stage 'g': 'total' may not be null" in harness.get_error(
        harness.create_source("a", "k:long!", "1\n"), group_by
    )


def test_deduplicate_keeps_whole_row_and_prefers_non_null(harness):
    source = harness.create_source("a", "k:long n:long s:string", "1,,a\n1,5,b\n1,3,c\n,,d\n,,e\n")
    for function, expected in (("Max", "bd"), ("Min", "cd"), ("Any", "bd")):
        deduplicate = build_stage(
            "d", "Deduplicate", "batchaggregator", "a", uniqueFields="k", filterOperation=f"n:{function}"
        )
        assert "".join(row[2] for row in harness.read_rows(source, deduplicate)) == expected


def test_multiple_inputs_form_union(harness):
    a, b = (
        harness.create_source("a", "k:long n:long", "1,1\n2,1\n"),
        harness.create_source("b", "k:long n:long", "2,2\n,2\n"),
    )
    assert harness.read_rows(a, b, build_stage("d", "Distinct", "batchaggregator", "a", "b", fields="k")) == [
        (1,),
        (2,),
        (None,),
    ]
    assert harness.execution.stages[2].input_count == 4


def test_projection_converts_like_java(harness):
    source = harness.create_source("a", "x:double y:double s:string", "-2.5,1e7,+7\n1e300,0.001,\n,,")
    convert = build_stage("p", "Projection", "transform", "a", convert="x:int,y:string,s:long")
    assert harness.read_rows(source, convert) == [(-2, "1.0E7", 7), (-1, "0.001", None), (None, None, None)]
    assert "cannot read as long" in harness.get_error(
        harness.create_source("a", "x:double y:double s:string", "1,1,1.5"), convert
    )
