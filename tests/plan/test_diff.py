import shutil

import pytest

from stack.errors import FusionError
from stack.plan.diff.pipeline_diff import format_code_span
from stack.plan.diff.stack_diff import compute_diff
from tests.support.projects import write_specs
from tests.support.stack_projects import build_orders_spec, commit_project, write_project, write_stack

VALIDATION_STEPS = "steps: [{wrangle: ['send-to-error id == 0', 'trim :note']}]"


def render_diff(*arguments):
    return compute_diff(*arguments).markdown


@pytest.fixture
def root(tmp_path):
    """A project in a subdirectory of its repository, which is a common layout."""
    specs = {
        "orders": build_orders_spec(extra_yaml=VALIDATION_STEPS),
        "spare": build_orders_spec("{table: hr.people, mode: replace}", prefix="hr"),
    }
    write_project(tmp_path / "data", specs, pipelines=["orders"])
    commit_project(tmp_path)
    return tmp_path / "data"


def test_spec_comment_is_not_a_change(root):
    write_specs(root, orders="# Orders.\n" + build_orders_spec(extra_yaml=VALIDATION_STEPS))
    assert render_diff(root, "HEAD") == "## Stack `dev`\n\nNo changes."


def test_edited_directive_shows_one_line(root):
    write_specs(root, orders=build_orders_spec(extra_yaml=VALIDATION_STEPS.replace("== 0", "<= 0")))
    lines = [line.strip() for line in render_diff(root, "HEAD").splitlines() if line.startswith(("  -", "  +"))]
    assert lines == ["-send-to-error id == 0", "+send-to-error id <= 0"]


def test_spec_edits_omit_generated_recipes_sql_and_fingerprints(root):
    steps = VALIDATION_STEPS.replace("[{wrangle", "[{filter: id > 0}, {wrangle")
    write_specs(
        root,
        orders=build_orders_spec(columns="{id: long, note: string, day: date}", extra_yaml=f"{steps}\ntimeout: 3h"),
    )
    assert render_diff(root, "HEAD").splitlines()[2:] == [
        "### Pipeline `orders`",
        "",
        '- `sources.orders.columns.day`: added as `{"type": "date"}`',
        '- `steps.0`: added as `{"filter": "id > 0"}`',
        "- `timeout`: `2h` → `3h`",
        "- Column `shop.orders.day` (date) is added",
    ]


def test_generated_json_change_shows_one_line(root):
    write_specs(root, orders=build_orders_spec(columns="{note: string, id: long}", extra_yaml=VALIDATION_STEPS))
    assert render_diff(root, "HEAD").splitlines()[4:] == ["- The generated pipeline changes, and is redeployed"]


def test_removed_column_reports_whether_loss_is_allowed(root):
    write_specs(root, orders=build_orders_spec(columns="{id: long}"))
    text = render_diff(root, "HEAD")
    assert [line for line in text.splitlines() if line.startswith("###")] == [
        "### Pipeline `orders`",
        "### Destructive",
    ]
    assert "`column:acme-data.shop.orders.note` would be dropped, with its values. Blocked" in text
    assert "- Column `shop.orders.note` is removed" in text
    write_stack(root, pipelines=["orders"], allow_loss=["column:acme-data.shop.orders.note"])
    assert "**Allowed by the settings.**" in render_diff(root, "HEAD")


def test_settings_change_shows_resources_grants_and_cost(root):
    write_stack(root, instance={"edition": "basic"}, people={"uploaders": ["up@acme.example"]})
    text = render_diff(root, "HEAD", "dev")
    assert "- `instance.edition`: `developer` → `basic`" in text
    assert "- Added tables: `acme-data.hr.people`" in text
    assert "- Added `group:up@acme.example`: `roles/storage.objectUser` on bucket" in text
    assert "About $258 → $1,102 a month." in text


def test_deleted_spec_is_destructive(root):
    shutil.rmtree(root / "pipeline_specs" / "orders")
    write_stack(root)
    assert "`table:acme-data.shop.orders` would be deleted" in render_diff(root, "HEAD")


def test_renaming_append_pipeline_is_destructive(root):
    (root / "pipeline_specs/orders").rename(root / "pipeline_specs/sales")
    write_stack(root, pipelines=["sales"])
    result = compute_diff(root, "HEAD")
    assert result.destructive_count == 1
    assert (
        "would be duplicated, because sales has no record of the files that orders loaded. Blocked" in result.markdown
    )


def test_undeployed_spec_is_included(root):
    write_specs(root, spare=build_orders_spec("{table: hr.people, mode: append}", prefix="hr"))
    assert "- `sinks.0.mode`: `replace` → `append`" in render_diff(root, "HEAD").partition("no stack deploys")[2]


def test_new_stack_and_fixed_spec_show_as_added(root):
    write_specs(root, orders="sinks: 1")
    commit_project(root.parent)
    write_specs(root, orders=build_orders_spec())
    write_stack(root, "prod", project="acme-prod")
    dev, prod = render_diff(root, "HEAD").split("## Stack `prod`")
    assert "### Pipeline `orders`\n\nAdded" in dev
    assert "- Added instances: `fusion-prod`" in prod


def test_lookup_row_change_is_shown(tmp_path):
    commit_project(write_project(tmp_path, ["taxi"]))
    with (tmp_path / "pipeline_specs/taxi/samples/zones.csv").open("a") as zones:
        zones.write("\n")
    assert "The rows of `trips.zone_id_mapping` change" in render_diff(tmp_path, "HEAD")


@pytest.mark.parametrize("ref", ["nowhere", "--output=x"])
def test_unknown_revision_raises(root, ref):
    with pytest.raises(FusionError, match=f"git cannot read '{ref}'"):
        render_diff(root, ref)


def test_code_span_escapes_backticks_and_newlines():
    assert format_code_span("a``b\n\n# <img>") == "``` a``b # <img> ```"
