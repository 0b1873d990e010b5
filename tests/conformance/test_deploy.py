import copy

import pytest

from fusion_runtime.cdap.http import CdapError
from tests.support.conformance_specs import CDAP_PIPELINE_NAMES, compile_conformance_spec

pytestmark = pytest.mark.conformance


def find_table_sources(document):
    plugins = (stage["plugin"] for stage in document["config"]["stages"])
    return [plugin for plugin in plugins if (plugin["name"], plugin["type"]) == ("BigQueryTable", "batchsource")]


@pytest.mark.parametrize("name", CDAP_PIPELINE_NAMES)
def test_generated_json_deploys_unchanged_except_source_table_name(real_cdap, name):
    document = compile_conformance_spec(name).document
    for source in find_table_sources(document):
        # The plugin queries BigQuery for the table on deploy, unless the table name is a macro.
        source["properties"]["table"] = "${table}"
    real_cdap.deploy_pipeline(name, document)
    assert real_cdap.find_pipeline(name).document["config"] == document["config"]


@pytest.mark.parametrize(
    ("plugin", "key", "invalid_value", "message"),
    [
        ("GCSFile", "format", "parquetry", "parquetry"),
        ("Wrangler", "directives", "trimm :id", "trimm"),
        ("BigQueryTable", "dataset", "no spaces", "Dataset name"),
        ("BigQueryExecute", "mode", "soon", "SOON"),
    ],
)
def test_deploy_rejects_invalid_plugin_property(real_cdap, plugin, key, invalid_value, message):
    document = copy.deepcopy(compile_conformance_spec("invoices").document)
    stage = next(stage for stage in document["config"]["stages"] if stage["plugin"]["name"] == plugin)
    stage["plugin"]["properties"][key] = invalid_value
    with pytest.raises(CdapError, match=message):
        real_cdap.deploy_pipeline("broken", document)
