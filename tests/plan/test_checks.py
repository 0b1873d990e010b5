import re

import pytest

from stack.errors import FusionError
from tests.support.stack_projects import (
    SECRET,
    build_orders_spec,
    load_plan,
    write_project,
    write_project_and_plan,
    write_stack,
)

DATABASE_SPEC = """
sources:
  rows:
    plugin:
      name: Database
      artifact: {name: database-plugins}
      properties: {useConnection: "true", connection: "${conn(shop)}", importQuery: SELECT 1}
    columns: {id: long}
sinks: [{table: shop.rows, mode: replace}]
"""
CONNECTIONS = {"shop": {"plugin": "Database", "properties": {"jdbcPluginName": "pg", "password": "${secure(db)}"}}}
DATASET_OVERRIDE = "stacks: {dev: {datasets: {shop: shop_dev}}}"


def assert_plan_error(root, message, specs=None, **settings):
    with pytest.raises(FusionError, match=re.escape(message)):
        write_project_and_plan(root, specs, **settings)


def test_unknown_pipeline_suggests_closest_name(tmp_path):
    assert_plan_error(tmp_path, "did you mean 'orders'", pipelines=["order"])


def test_unlisted_pipelines_are_not_validated(tmp_path):
    specs = {"eu_a": build_orders_spec(), "eu_b": build_orders_spec(prefix="b"), "draft": "sinks: 1"}
    assert list(write_project_and_plan(tmp_path, specs, pipelines=["eu_*"]).pipelines) == ["eu_a", "eu_b"]


def test_undefined_connection_key_or_jar_is_rejected(tmp_path):
    specs, jars = {"rows": DATABASE_SPEC}, {"pg": {"file": "pg.jar", "version": "1"}}
    assert_plan_error(tmp_path, "rows uses an unknown connection 'shop'", specs)
    assert_plan_error(tmp_path, "connection shop uses an unknown secure key 'db'", specs, connections=CONNECTIONS)
    assert_plan_error(tmp_path, "connection shop uses an unknown jar 'pg'", specs, connections=CONNECTIONS)
    assert_plan_error(tmp_path, "file not found: pg.jar", specs, connections=CONNECTIONS, jars=jars)
    (tmp_path / "pg.jar").touch()
    assert write_project_and_plan(
        tmp_path, specs, connections=CONNECTIONS, jars=jars, secure_keys={"db": SECRET}
    ).pipelines
    assert write_project_and_plan(tmp_path, specs, provided=["shop"]).pipelines


def test_dataprep_requires_token(tmp_path):
    assert_plan_error(tmp_path, "pulumi config set --secret dataprep_token", ["customers_dataprep"])


def test_public_dataset_requires_multi_region(tmp_path):
    spec = "sources: {z: {table: bigquery-public-data.geo.zones, columns: {id: long}}}\nsinks: [{files: z}]"
    assert_plan_error(tmp_path, "Set `multi_region: US`", {"zones": spec})


def test_sink_in_reserved_dataset_is_rejected(tmp_path):
    assert_plan_error(
        tmp_path, "is reserved for the stack", {"orders": build_orders_spec("{table: fusion_dev.orders, mode: append}")}
    )


def test_shared_table_merges_columns(tmp_path):
    plan = write_project_and_plan(
        tmp_path, {"a": build_orders_spec(), "b": build_orders_spec(columns="{id: long, day: date}", prefix="b")}
    )
    (table,) = [table for table in plan.tables if table.requirement.role == "sink"]
    assert [column.name for column in table.requirement.schema] == ["id", "note", "day"]
    assert table.writers == ("a", "b")


def write_dev_and_prod_stacks(root, spec, dev=None, **prod):
    write_project(root, {"orders": spec}, **(dev or {}))
    write_stack(root, "prod", **prod)
    return root


def test_stacks_in_one_project_require_distinct_datasets(tmp_path):
    with pytest.raises(FusionError, match=r"stack prod also uses the dataset acme-data\.shop") as error:
        load_plan(write_dev_and_prod_stacks(tmp_path, build_orders_spec()))
    assert DATASET_OVERRIDE in str(error.value)
    write_dev_and_prod_stacks(tmp_path, build_orders_spec(extra_yaml=DATASET_OVERRIDE))
    dev, prod = load_plan(tmp_path), load_plan(tmp_path, "prod")
    assert not {bucket.name for bucket in dev.buckets} & {bucket.name for bucket in prod.buckets}
    assert not dev.managed_dataset_ids & prod.managed_dataset_ids


def test_stacks_in_different_projects_keep_dataset_names(tmp_path):
    assert (
        "acme-data.shop"
        in load_plan(write_dev_and_prod_stacks(tmp_path, build_orders_spec(), project="acme-prod")).managed_dataset_ids
    )


def test_conflict_with_other_stacks_pipeline_is_detected(tmp_path):
    write_project(
        tmp_path,
        {"a": build_orders_spec(), "b": build_orders_spec("{table: shop.other, mode: replace}")},
        pipelines=["a"],
    )
    write_stack(tmp_path, "prod", pipelines=["b"])
    with pytest.raises(FusionError, match=r"dataset acme-data\.shop"):
        load_plan(tmp_path)


@pytest.mark.parametrize(
    ("sink", "settings", "resource", "opt_in_settings"),
    [
        ("{table: acme-lake.shop.orders, mode: replace, existing: table}", {}, "table acme-lake.shop.orders", None),
        ("{files: 'gs://acme-exports/orders/'}", {}, "output path gs://acme-exports/orders", None),
        ("{files: a}", {"existing_buckets": {"output": "acme-out"}}, "bucket acme-out", None),
        (
            "{files: a}",
            {"instance": {"existing": "projects/acme-tools/locations/us-central1/instances/a"}, "namespace": "team"},
            "namespace team",
            {"shared_namespace": True},
        ),
    ],
)
def test_sharing_existing_resource_requires_opt_in(tmp_path, sink, settings, resource, opt_in_settings):
    with pytest.raises(FusionError, match=f"stack prod also uses the {resource}"):
        load_plan(
            write_dev_and_prod_stacks(tmp_path, build_orders_spec(sink), settings, project="acme-prod", **settings)
        )
    settings = settings | (opt_in_settings or {"shared": [resource.split()[-1]]})
    assert load_plan(
        write_dev_and_prod_stacks(tmp_path, build_orders_spec(sink), settings, project="acme-prod", **settings)
    ).pipelines


def test_invalid_stack_does_not_block_other_stacks(tmp_path):
    assert load_plan(write_dev_and_prod_stacks(tmp_path, build_orders_spec(), project="")).pipelines


def test_unknown_machine_type_is_rejected(tmp_path):
    assert_plan_error(
        tmp_path, "compute: there is no machine type with 2 vCPUs and 32 GB", compute={"worker_memory_gb": 32}
    )
    assert_plan_error(
        tmp_path,
        "orders's compute: there is no machine type with 3",
        {"orders": build_orders_spec(extra_yaml="compute: {worker_cpus: 3}")},
    )
    assert write_project_and_plan(tmp_path, compute={"workers": 0, "worker_memory_gb": 32})


def test_worker_cpus_is_limited_to_largest_n2_machine(tmp_path):
    assert write_project_and_plan(tmp_path, compute={"worker_cpus": 80, "worker_memory_gb": 80})
    assert_plan_error(tmp_path, "80", compute={"worker_cpus": 84, "worker_memory_gb": 96})
    assert_plan_error(
        tmp_path, "80", {"orders": build_orders_spec(extra_yaml="compute: {worker_cpus: 84, worker_memory_gb: 96}")}
    )
