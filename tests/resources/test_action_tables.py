"""A table that an action creates does not exist at the first `up`. The mock answers 404 for every table."""

import json

import pytest

from stack.errors import FusionError
from stack.plan.summary import build_summary
from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.resources.provider_driver import get_provider_inputs
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

CREATE_TOTALS = "CREATE OR REPLACE TABLE shop.totals AS SELECT COUNT(*) AS n FROM shop.orders"


def build_spec(*actions):
    return build_orders_spec(extra_yaml=f"actions: {json.dumps(actions)}")


def get_stage_properties(pipeline, plugin_name):
    stages = json.loads(get_provider_inputs(pipeline)["document"])["config"]["stages"]
    return [stage["plugin"]["properties"] for stage in stages if stage["plugin"]["name"] == plugin_name]


@pytest.mark.parametrize("sql", [CREATE_TOTALS, "CALL tools.create_totals()"])
def test_written_table_in_managed_dataset_need_not_exist(tmp_path, sql):
    plan = write_project_and_plan(tmp_path, {"orders": build_spec({"sql": sql, "writes": ["shop.totals"]})})
    assert not declare_stack(plan).get_resources("bigquery/table", tableId="totals")
    assert build_summary(plan)["existing"] == {}


@pytest.mark.parametrize(
    "sql",
    [
        "create table if not exists `acme-lake.marts.totals` (n INT64)",
        "CREATE OR REPLACE VIEW `acme-lake`.marts.`totals` AS SELECT 1 AS n",
        "SELECT '--'; CREATE /* daily */ MATERIALIZED VIEW acme-lake.marts.totals AS SELECT 1 AS n",
    ],
)
def test_created_table_in_existing_dataset_uses_dataset_grant(tmp_path, sql):
    plan = write_project_and_plan(tmp_path, {"orders": build_spec({"sql": sql, "writes": ["acme-lake.marts.totals"]})})
    stack = declare_stack(plan, FakeGoogle(existing={"dataset:acme-lake.marts": {"location": "us-central1"}}))
    assert stack.get_resource("bigquery/datasetAccess", datasetId="marts")["role"] == "roles/bigquery.dataEditor"
    assert not stack.get_resources("bigquery/iamMember", tableId="totals")


def test_modified_table_in_existing_dataset_must_exist(tmp_path):
    sql = "-- CREATE TABLE marts.totals\nDELETE FROM marts.totals WHERE TRUE"
    plan = write_project_and_plan(tmp_path, {"orders": build_spec({"sql": sql, "writes": ["marts.totals"]})})
    with pytest.raises(FusionError, match=r"the table acme-data\.marts\.totals must already exist"):
        declare_stack(plan, FakeGoogle(existing={"dataset:acme-data.marts": {"location": "us-central1"}}))


def test_stages_using_created_table_defer_validation(tmp_path):
    insert, unrelated = "INSERT INTO shop.totals VALUES (0)", "DELETE FROM shop.orders WHERE id = 0"
    specs = {
        "orders": build_spec({"sql": CREATE_TOTALS}, {"sql": insert}, {"sql": unrelated}),
        "export": "sources: {totals: {table: shop.totals, columns: {n: long}}}\nsinks: [{files: out}]\nafter: [orders]",
    }
    stack = declare_stack(write_project_and_plan(tmp_path, specs))
    writer, reader = (stack.get_resource("cdap:Pipeline", name=name) for name in specs)
    scripts = [properties["sql"] for properties in get_stage_properties(writer, "BigQueryExecute")]
    assert f"-- ${{deferred.totals}}\n{insert}" in scripts
    assert unrelated in scripts
    assert get_stage_properties(reader, "BigQueryTable")[0]["table"] == "${deferred.totals}"
    assert writer["preferences"] == reader["preferences"] == {"deferred.totals": "totals"}
