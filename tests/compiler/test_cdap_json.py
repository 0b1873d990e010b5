import json
import re

import pytest

from stack.cdap.graph import read_graph
from tests.support.corpus import ROOT, SHARED
from tests.support.projects import run_fusion
from tests.support.spec_variants import compile_spec_variants

PROPERTIES_PATH = SHARED / "reference/plugin-properties.json"


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    return [pipeline.document for pipeline in compile_spec_variants(tmp_path_factory.mktemp("kinds")).values()]


@pytest.fixture(scope="module")
def plugins(documents):
    return [stage["plugin"] for document in documents for stage in document["config"]["stages"]]


def list_plugin_properties(plugins, name, plugin_type=None):
    matches = [
        plugin["properties"] for plugin in plugins if plugin["name"] == name and plugin_type in (None, plugin["type"])
    ]
    assert matches
    return matches


@pytest.mark.skipif(not PROPERTIES_PATH.exists(), reason="the plugin property reference is not available")
def test_plugin_properties_match_reference(plugins):
    reference = json.loads(PROPERTIES_PATH.read_text())
    for plugin in plugins:
        definition = reference[f"{plugin['name']}-{plugin['type']}"]
        properties = plugin["properties"]
        required_names = {
            name for name, rule in definition["properties"].items() if rule["required"] or rule.get("neededInPractice")
        }
        assert plugin["artifact"]["name"] == definition["artifact"]
        assert required_names <= set(properties) <= set(definition["properties"])
        for name, value in properties.items():
            rule = definition["properties"][name]
            assert isinstance(value, str)
            assert value or name == "directives"
            assert value in (rule["values"] or [value]), name
            assert rule["macro"] or "${" not in value, name


@pytest.fixture(scope="module")
def compile_outputs():
    return [run_fusion(ROOT, "compile", "invoices", PYTHONHASHSEED=seed).stdout for seed in (1, 2)]


def test_compile_output_is_deterministic(compile_outputs):
    assert compile_outputs[0] == compile_outputs[1]


def test_compile_prints_spark_pipeline_with_all_stages(compile_outputs):
    config = json.loads(compile_outputs[0])["config"]

    assert config["engine"] == "spark"
    assert [stage["plugin"]["name"] for stage in config["stages"]] == (
        ["GCSFile", "Wrangler", "BigQueryTable", "ErrorCollector", "GCS", "BigQueryTable", "BigQueryExecute"]
    )


def test_unknown_pipeline_gets_suggestion():
    result = run_fusion(ROOT, "compile", "invoice")

    assert result.returncode == 2
    assert result.stderr == "unknown pipeline 'invoice'; did you mean 'invoices'?\n"


def test_stages_have_keys_required_by_studio(documents):
    for stage in (stage for document in documents for stage in document["config"]["stages"]):
        assert stage["id"] == stage["plugin"]["label"] == stage["name"]
        assert set(stage["plugin"]["artifact"]) == {"name", "version", "scope"}
        if stage["plugin"]["type"] != "action":
            assert json.loads(stage["outputSchema"][0]["schema"])["fields"]


def test_null_is_last_in_unions(documents):
    text = json.dumps(documents)

    assert '\\"null\\"]' in text
    assert '[\\"null\\"' not in text


def test_every_wrangler_stage_routes_rejects_to_error_sinks(documents):
    for graph in map(read_graph, documents):
        for stage in (stage for stage in graph.stages if stage.plugin == "Wrangler"):
            collectors = [
                consumer for consumer in graph.list_consumers(stage.name) if consumer.plugin == "ErrorCollector"
            ]
            # The format check of direct mode reads a copy of some lines, and its rows go to no table.
            if stage.properties["on-error"] != "fail-pipeline" and not stage.name.endswith("_format_cells"):
                [collector] = collectors
                file, table = graph.list_consumers(collector.name)
                assert stage.properties["on-error"] == "send-to-error-port"
                assert file.properties["format"] == "json"
                assert table.plugin == "BigQueryTable"
                assert file.properties["path"].startswith("gs://local-errors/")


def test_no_source_reads_delimited_format(plugins):
    assert {source["format"] for source in list_plugin_properties(plugins, "GCSFile")} == {"parquet", "text"}


def test_no_recipe_parses_csv_header(plugins):
    assert not any(
        re.search("parse-as-csv.*true", stage["directives"]) for stage in list_plugin_properties(plugins, "Wrangler")
    )


def test_table_sinks_write_to_staging_table_of_attempt(plugins):
    for sink in list_plugin_properties(plugins, "BigQueryTable", "batchsink"):
        assert sink["dataset"] == "fusion_staging"
        assert sink["bucket"] == "local-temporary"
        assert sink["truncateTable"] == "false"
        assert sink["table"].endswith("${fusion.attempt}")


def test_file_sinks_write_to_directory_of_attempt(plugins):
    for sink in list_plugin_properties(plugins, "GCS"):
        assert "${fusion.attempt}" in sink["path"]


def test_move_paths_end_with_slash(plugins):
    for move in list_plugin_properties(plugins, "GCSMove"):
        assert move["sourcePath"][-1] == move["destPath"][-1] == "/"


def test_publish_depends_on_every_sink(documents):
    for graph in map(read_graph, documents):
        [publish] = [stage for stage in graph.stages if stage.name == "publish"]
        assert set(publish.inputs) == {stage.name for stage in graph.stages if stage.type == "batchsink"}


def test_joins_ignore_null_keys(plugins):
    assert {join["joinNullKeys"] for join in list_plugin_properties(plugins, "Joiner")} == {"false"}
