"""An empty list is preserved through a second aggregation on Spark only with the pipeline's serializer preferences."""

import pytest

from stack.compiler.serializer import KRYO_ARGUMENT
from tests.support.conformance_specs import compile_conformance_spec
from tests.support.real.file_pipelines import build_file_pipeline, run_on_files
from tests.support.real.parity import ParityRun, read_parquet

pytestmark = pytest.mark.conformance

EMPTY_GROUP = {"shop": "empty", "all_units": [], "orders": 2}


def test_preferences_preserve_fields_after_empty_list(real_cdap, tmp_path):
    assert EMPTY_GROUP in run_on_files(
        real_cdap, compile_conformance_spec("lists"), {}, tmp_path
    ).assert_completed().assert_same_rows("shuffled")


def test_kryo_loses_fields_after_empty_list(real_cdap, tmp_path):
    document, arguments = build_file_pipeline(compile_conformance_spec("lists"), {}, tmp_path)

    run = ParityRun(real_cdap, "lists", document, tmp_path, arguments | {KRYO_ARGUMENT: "true"})

    assert EMPTY_GROUP not in read_parquet(run.assert_completed().spark_directory / "shuffled")
