"""Today's program against the states that releases 0.1.0 and 0.2.0 wrote under Python 3.11. Never record them again.

Each file holds every dynamic resource's outputs, including the pickled provider, and the inputs that would replace each
Google resource. Bucket objects are omitted, because they are named by their content.
"""

import json
from pathlib import Path

import pulumi
import pytest

from tests.fakes.gcp import FakeGoogle, build_resource_id, find_replacement_inputs
from tests.support.cdap_documents import build_driver_jar
from tests.support.pulumi_mocks import declare_stack
from tests.support.resources.provider_driver import get_provider_inputs, load_provider
from tests.support.stack_projects import SECRET, build_orders_spec, write_project_and_plan

COMMON_SETTINGS = {
    "alerts": ["data@acme.example"],
    "secure_keys": {"db": SECRET},
    "connections": {"shop": {"plugin": "Database", "properties": {"password": "${secure(db)}"}}},
    "jars": {"pg": {"file": "pg.jar", "version": "1.0.0", "jdbc_driver": "org.example.Driver"}},
}
SETTINGS = {
    "0.1.0": {"instance": {"private": True}},
    "0.2.0": {"people": {"operators": ["ops@acme.example"]}, "dataprep_token": SECRET},
}
SPECS = {
    "0.1.0": {"orders": build_orders_spec()},
    "0.2.0": {
        "orders": build_orders_spec(),
        "people": build_orders_spec("{table: hr.people, mode: replace}, {files: people}", prefix="hr"),
        "stock": build_orders_spec("{table: shop.stock, mode: upsert, key: id}", prefix="stock"),
        "prepared": "sources: {rows: {upload: prepared/*.csv}}\ndataprep: {recipe: 7}",
    },
}
SUPERSEDED_GRANT = "gcp:projects/iAMMember:IAMMember::fusion-function datafusion.viewer on project acme-data"


def strip_parents(urn):
    return urn.rpartition("$")[2]


def load_state(release):
    lines = Path(__file__).with_name(f"state-{release}.jsonl").read_text().splitlines()
    return {record["urn"]: record["state"] for record in map(json.loads, lines)}


def declare_upgrade(root, release, specs, **settings):
    """Return the current resources by their URN in the state, declared over the tables that `release` created."""
    (root / "pg.jar").write_bytes(build_driver_jar())
    plan = write_project_and_plan(root, specs, **COMMON_SETTINGS, **SETTINGS[release], **settings)
    tables = [state for urn, state in load_state(release).items() if "gcp:bigquery/table:" in urn]
    google = FakeGoogle(live={build_resource_id("bigquery/table", table): table for table in tables})
    resources = declare_stack(plan, google, secure_keys={"db": "made-up"}, dataprep_token="made-up").resources
    # The mocks put only the direct parent's type in a URN, and the engine puts every ancestor's.
    resource_by_urn_suffix = {resource.urn.split("::", 2)[2]: resource for resource in resources}
    return {urn: resource_by_urn_suffix.get("$".join(urn.split("$")[-2:])) for urn in load_state(release)}


@pytest.mark.parametrize("release", SPECS)
def test_upgrade_replaces_nothing_and_deletes_only_superseded_grant(tmp_path, release):
    resources = declare_upgrade(tmp_path, release, SPECS[release])
    assert [strip_parents(urn) for urn, resource in resources.items() if not resource] == [SUPERSEDED_GRANT]
    for urn, old_state in load_state(release).items():
        if not (resource := resources[urn]):
            continue
        new_inputs = get_provider_inputs(resource)
        if "__provider" in old_state:
            provider = load_provider(old_state)
            assert type(provider) is type(load_provider(new_inputs))
            assert not provider.check(old_state, new_inputs).failures, resource.name
            assert not provider.diff("id", old_state, new_inputs).replaces, resource.name
        else:
            assert not find_replacement_inputs(resource.kind, old_state, new_inputs), resource.name


def check_upgrade(root, specs, **settings):
    """Return the failures of every dynamic provider's `check` against the state of 0.2.0, as one string."""
    resources = declare_upgrade(root, "0.2.0", specs, **settings)
    failures = [
        failure.reason
        for urn, old_state in load_state("0.2.0").items()
        if "__provider" in old_state and resources[urn]
        for failure in load_provider(old_state).check(old_state, get_provider_inputs(resources[urn])).failures
    ]
    return "\n".join(failures)


@pytest.mark.parametrize(
    ("pipeline", "old_text", "new_text", "expected"),
    [
        ("orders", "append", "replace", "orders changes from append to replace"),
        ("orders", "append", "upsert, key: id", "orders changes from append to upsert by (id)"),
        ("stock", "upsert, key: id", "replace", "stock changes from upsert by (id) to replace"),
        ("stock", "key: id", "key: note", "stock changes from upsert by (id) to upsert by (note)"),
    ],
)
def test_mode_change_during_upgrade_is_blocked(tmp_path, pipeline, old_text, new_text, expected):
    specs = SPECS["0.2.0"] | {pipeline: SPECS["0.2.0"][pipeline].replace(old_text, new_text)}
    assert expected in check_upgrade(tmp_path, specs)
    assert expected not in check_upgrade(tmp_path, specs, allow_loss=[f"rows:acme-data.shop.{pipeline}"])


def test_rename_during_upgrade_is_blocked(tmp_path):
    specs = {name.replace("orders", "sales"): spec for name, spec in SPECS["0.2.0"].items()}
    with pytest.raises(pulumi.RunError, match=r"rows:acme-data\.shop\.orders .* orders no longer writes the table"):
        check_upgrade(tmp_path, specs)
    assert check_upgrade(tmp_path, specs, allow_loss=["rows:acme-data.shop.orders"]) == ""
