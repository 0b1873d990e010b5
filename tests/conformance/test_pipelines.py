"""The generated pipelines produce the same rows and rejects on Spark, with the real Wrangler, as on the local
engine.
"""

import csv
import re

import pytest

from fusion_runtime.contract.staged_schema import FILE_COLUMN, RULE_COLUMN
from stack.local.run import run_pipeline
from stack.local.workspace import Workspace
from tests.support.conformance_specs import CDAP_PIPELINE_NAMES, compile_conformance_spec
from tests.support.corpus import CORPUS, requires_corpus
from tests.support.invalid_values import write_invalid_values_csv
from tests.support.real.file_pipelines import get_sink_properties, run_on_files
from tests.support.real.parity import assert_same_rows, list_part_files, read_json, read_parquet

pytestmark = pytest.mark.conformance

# The suffix that Wrangler appends to the message of a rule.
ERROR_CODE_SUFFIX = re.compile(r"\s*\(ecode: \d+, directive: send-to-error.*")
RUNNABLE_PIPELINES = [name for name in CDAP_PIPELINE_NAMES if name != "raw"]
DELIMITED_PIPELINES = [name for name in RUNNABLE_PIPELINES if name not in ("formats", "direct", "sums", "lists")]
# By pipeline: the file of each source, and the sink's row count according to the corpus's notes.
PUBLIC_DATA = {
    "invoices": ({"invoices": "invoices/invoices.csv"}, 249),
    "titanic": ({"passengers": "data/titanic.csv"}, 891),
    "flights": ({"flights": "data/flights_small.csv", "airlines": "data/airlines.csv"}, 2),
    "taxi": ({"trips": "data/nyc_tlc_yellow_trips_2018_subset_1.csv", "zones": "data/taxi_zones.csv"}, 9787),
}


def read_output_rows(directory, format_, delimiter):
    if format_ == "parquet":
        return read_parquet(directory)
    if format_ == "json":
        return read_json(directory)
    rows = []
    for part in list_part_files(directory):
        with part.open(newline="", encoding="utf-8") as file:
            rows += csv.DictReader(file, delimiter=delimiter, strict=True)
    return rows


def normalize_rejects(rows, recipe_rules):
    """Yield `rows` with comparable rule and file columns.

    The messages in `recipe_rules` must match exactly. Other error messages differ between the engines.
    """
    for row in rows:
        if RULE_COLUMN in row:
            rule = ERROR_CODE_SUFFIX.sub("", row[RULE_COLUMN])
            file_name = str(row.get(FILE_COLUMN)).rpartition("/")[2]
            row = row | {RULE_COLUMN: rule if rule in recipe_rules else "another error", FILE_COLUMN: file_name}
        yield row


def assert_same_output(pipeline, run):
    """Assert that both engines wrote the same rows to every sink, and return Spark's rows by sink."""
    output = {}
    for name, properties in get_sink_properties(pipeline).items():
        format_options = properties["format"], properties.get("delimiter", ",")
        spark_rows, local_rows = (
            read_output_rows(run.assert_completed().spark_directory / name, *format_options),
            read_output_rows(run.local_directory / name, *format_options),
        )
        rules = {
            ERROR_CODE_SUFFIX.sub("", row[RULE_COLUMN])
            for row in spark_rows
            if ERROR_CODE_SUFFIX.search(row.get(RULE_COLUMN, ""))
        }
        assert_same_rows(normalize_rejects(spark_rows, rules), normalize_rejects(local_rows, rules), name)
        output[name] = spark_rows
    return output


def get_rejected_rows(output):
    return [row for name, rows in output.items() if name.endswith("_rejects_table") for row in rows]


@pytest.mark.parametrize("name", RUNNABLE_PIPELINES)
def test_engines_agree_on_samples(real_cdap, tmp_path, name):
    pipeline = compile_conformance_spec(name)
    output = assert_same_output(pipeline, run_on_files(real_cdap, pipeline, {}, tmp_path))
    assert all(rows for sink, rows in output.items() if "_rejects_" not in sink)
    local_run = run_pipeline(pipeline, Workspace(tmp_path / "own"))
    assert local_run.outcome == "loaded"
    assert local_run.rejected_count == len(get_rejected_rows(output))


@pytest.mark.parametrize("name", DELIMITED_PIPELINES)
def test_engines_agree_on_invalid_values(real_cdap, tmp_path, name):
    pipeline = compile_conformance_spec(name)
    source = pipeline.sources[0]
    files = {source.name: [source.sample, write_invalid_values_csv(source, tmp_path / "invalid.csv")]}
    output = assert_same_output(pipeline, run_on_files(real_cdap, pipeline, files, tmp_path))
    assert len(get_rejected_rows(output)) > 50


def test_engines_agree_on_invalid_values_in_direct_mode(real_cdap, tmp_path):
    pipeline = compile_conformance_spec("direct")
    files = {"lines": [write_invalid_values_csv(pipeline.sources[0], tmp_path / "invalid.csv")]}
    assert len(get_rejected_rows(assert_same_output(pipeline, run_on_files(real_cdap, pipeline, files, tmp_path)))) > 50


def test_direct_mode_fails_on_reordered_columns(real_cdap, tmp_path):
    (tmp_path / "moved.csv").write_text("full_name,id,amount,day\n2,1,1.50,2024-02-29\n")
    run = run_on_files(real_cdap, compile_conformance_spec("direct"), {"lines": [tmp_path / "moved.csv"]}, tmp_path)
    assert "lines_header" in run.spark_error
    assert "lines_header" in run.local_error


def test_spark_csv_output_round_trips_strings(real_cdap, tmp_path):
    pipeline = compile_conformance_spec("types")
    [source] = pipeline.sources
    run = run_on_files(
        real_cdap, pipeline, {source.name: [write_invalid_values_csv(source, tmp_path / "invalid.csv")]}, tmp_path
    )
    strings = sorted(row["text"] or "" for row in read_parquet(run.assert_completed().spark_directory / "replaced"))
    assert {'a "b", c; d', "a\nb"} < set(strings)
    for sink, delimiter in (("commas", ","), ("semicolons", ";")):
        assert sorted(row["text"] for row in read_output_rows(run.spark_directory / sink, "csv", delimiter)) == strings


@requires_corpus
@pytest.mark.parametrize("name", PUBLIC_DATA)
def test_engines_agree_on_public_data_row_count(real_cdap, tmp_path, name):
    pipeline, (files, row_count) = compile_conformance_spec(name), PUBLIC_DATA[name]
    run = run_on_files(real_cdap, pipeline, {source: [CORPUS / path] for source, path in files.items()}, tmp_path)
    assert [
        len(rows)
        for sink, rows in assert_same_output(pipeline, run).items()
        if sink.startswith("to_") and "_rejects_" not in sink
    ] == [row_count]
