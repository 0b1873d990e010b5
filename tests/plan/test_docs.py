"""The deployment examples in docs/ are valid, and the settings reference matches the model."""

from typing import get_args

import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from stack.plan.alerts import build_alerts
from stack.plan.inventory import build_inventory, find_store_losses, format_loss_error
from stack.plan.settings import StackSettings
from tests.support.corpus import ROOT
from tests.support.doc_examples import find_code_block, list_code_blocks
from tests.support.pulumi_mocks import run_program
from tests.support.snapshots import assert_current
from tests.support.stack_projects import (
    build_orders_spec,
    load_plan,
    write_project,
    write_project_and_plan,
    write_stack,
)

PAGES = ("deploying.md", "stacks.md")


def find_spec_example(substring):
    return find_code_block("yaml spec", *PAGES, containing=substring)


def iter_reference_rows(model, parent=""):
    for name, field in model.model_fields.items():
        nested_models = [
            kind
            for kind in (field.annotation, *get_args(field.annotation))
            if isinstance(kind, type) and issubclass(kind, BaseModel)
        ]
        if field.description:
            default = "required" if field.is_required() else f"`{field.default}`" if field.default else ""
            yield f"| `{parent}{name}` | {default} | {field.description} |"
        if nested_models and not parent:
            yield from iter_reference_rows(nested_models[0], f"{name}.NAME." if field.description else f"{name}.")


def test_settings_reference_is_current():
    table = "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *iter_reference_rows(StackSettings), ""])
    assert_current(
        ROOT / "docs/deploying.md", table, after="<!-- Generated from stack/plan/settings.py by `make docs`. -->"
    )


@pytest.mark.parametrize("text", list_code_blocks("yaml config", *PAGES), ids=lambda text: text.partition(":")[0])
def test_config_example_builds_plan(tmp_path, text):
    settings = YAML(typ="safe").load(text)
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars/postgresql-42.7.4.jar").touch()
    assert write_project_and_plan(tmp_path, **settings).config.model_fields_set >= settings.keys()


def test_shared_project_example_isolates_stacks(tmp_path):
    write_stack(write_project(tmp_path, {"orders": find_spec_example("shop_dev")}), "prod")
    dev, prod = load_plan(tmp_path), load_plan(tmp_path, "prod")
    assert "acme-data.shop_dev" in dev.managed_dataset_ids
    assert "acme-data.shop" in prod.managed_dataset_ids
    assert [plan.pipelines["orders"].route.schedule for plan in (dev, prod)] == ["", "0 6 * * *"]


def test_existing_tables_example_creates_only_new_table(tmp_path):
    inventory = build_inventory(write_project_and_plan(tmp_path, {"orders": find_spec_example("latest_orders")}))
    assert [name for name in inventory if "acme-lake" in name] == ["table:acme-lake.shop.latest_orders"]


def test_documented_alerts_match_plan(tmp_path):
    plan = write_project_and_plan(tmp_path, {"orders": find_spec_example("expect_upload")})
    assert plan.pipelines["orders"].route.expect_upload_seconds == 26 * 3600
    assert all(f"| {alert.title} |" in (ROOT / "docs/stacks.md").read_text() for alert in build_alerts(plan))


def test_documented_guard_error_matches_output(tmp_path):
    sink = "{table: sales.invoices, mode: replace}"
    old, new = (
        build_inventory(write_project_and_plan(tmp_path, {"a": build_orders_spec(sink, columns)}))
        for columns in ("{id: long, channel: string}", "{id: long}")
    )
    documented_error = find_code_block("text", *PAGES, containing="allow_loss[0]")
    assert documented_error == format_loss_error(find_store_losses(old, new), 0) + "\n"


def test_custom_program_example_declares_stack(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, ["invoices"]))
    stack = run_program(lambda: exec(find_code_block("python", *PAGES, containing="FusionStack("), {}) or {})
    assert stack.get_resource("datafusion/instance")["region"] == "europe-west1"
