import pytest

from stack.schema.types import DOUBLE, LONG, STRING, Column
from tests.support.real.parity import ParityPipelineBuilder, ParityRun

pytestmark = pytest.mark.real

SCHEMA = (Column("key", STRING), Column("part", LONG), Column("real", DOUBLE), Column("label", STRING, nullable=False))
NAN = float("nan")
INPUTS = {
    "a": [
        ("x", 1, 1.5, "a1"),
        ("x", 2, 0.0, "a2"),
        ("y", None, NAN, "a3"),
        (None, 1, None, "a4"),
        (None, None, None, "a5"),
        ("", 1, 2.0, "a6"),
        ("only a", 2**63 - 1, 3.0, "a7"),
        ("é", 1, 4.0, "a8"),
    ],
    "b": [
        ("x", 1, 1.5, "b1"),
        ("x", 1, -0.0, "b2"),
        ("y", None, NAN, "b3"),
        (None, 1, None, "b4"),
        ("", 1, 5.0, "b5"),
        ("X", 1, 6.0, "b6"),
        ("x ", 1, 7.0, "b7"),
        ("e\u0301", 1, 8.0, "b8"),
        ("b and c", 1, 9.0, "b9"),
    ],
    "c": [("x", 1, 0.0, "c1"), (None, 1, 0.0, "c2"), ("b and c", 1, 0.0, "c3"), ("only a", 1, 0.0, "c4")],
    "empty": [],
}
# Name: inputs, keys, required inputs, whether null keys match.
JOINS = {
    "inner": ("a,b", "key", "a,b", "false"),
    "left": ("a,b", "key", "a", "false"),
    "right": ("a,b", "key", "b", "false"),
    "full": ("a,b", "key", "", "false"),
    "defaults": ("a,b", "key", "", ""),
    "inner_on_two_keys_with_nulls_equal": ("a,b", "key,part", "a,b", "true"),
    "left_on_two_keys": ("a,b", "key,part", "a", "false"),
    "inner_on_nan_and_zeros": ("a,b", "real", "a,b", "false"),
    "inner_of_three": ("a,b,c", "key", "a,b,c", "false"),
    "left_of_three": ("a,b,c", "key", "a", "false"),
    "last_of_three_required": ("a,b,c", "key", "c", "false"),
    "full_of_three": ("a,b,c", "key", "", "false"),
    "full_of_three_with_nulls_equal": ("a,b,c", "key", "", "true"),
    "left_with_empty_input": ("a,empty", "key", "a", "false"),
    "full_with_empty_input": ("empty,a", "key", "", "false"),
    "inner_with_empty_input": ("a,empty", "key", "a,empty", "false"),
}


@pytest.fixture(scope="module")
def parity_run(real_cdap, tmp_path_factory):
    builder = ParityPipelineBuilder(tmp_path_factory.mktemp("joins"))
    for name, rows in INPUTS.items():
        builder.add_row_source(name, SCHEMA, rows)
    for name, (input_names, keys, required_inputs, join_null_keys) in JOINS.items():
        inputs = input_names.split(",")
        properties = {
            "joinKeys": " & ".join(" = ".join(f"{stage}.{key}" for stage in inputs) for key in keys.split(",")),
            "selectedFields": ",".join(f"{stage}.{c} as {stage}_{c}" for stage in inputs for c in ("key", "label")),
            "requiredInputs": required_inputs,
            "joinNullKeys": join_null_keys,
        }
        builder.add_stage(
            name, "Joiner", "batchjoiner", inputs, **{key: value for key, value in properties.items() if value}
        )
        builder.add_file_sink(name, [name])
    return ParityRun(real_cdap, "joins", builder.build_document(), builder.directory).assert_completed()


@pytest.mark.parametrize("join", JOINS)
def test_join_matches_spark(parity_run, join):
    assert bool(parity_run.assert_same_rows(join)) == (join != "inner_with_empty_input")
