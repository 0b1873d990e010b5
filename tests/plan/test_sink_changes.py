import pytest

from stack.plan.inventory import build_inventory, build_sink_index, find_sink_losses, find_store_losses
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

UPSERT = "upsert, key: id"


def build_spec(mode, directory="orders", **options):
    return build_orders_spec(f"{{table: shop.orders, mode: {mode}}}", prefix=directory, **options)


def build_file_spec(options=""):
    source = f"{{file: 'gs://acme-exports/*.csv', columns: {{id: long}}{options}}}"
    return f"sources: {{orders: {source}}}\nsinks: [{{table: shop.orders, mode: append}}]"


def find_losses(root, old_specs, new_specs):
    old, new = write_project_and_plan(root / "old", old_specs), write_project_and_plan(root / "new", new_specs)
    store_losses = find_store_losses(build_inventory(old), build_inventory(new))
    return find_sink_losses(build_sink_index(old), build_sink_index(new), store_losses)


def test_stored_format_is_stable(tmp_path):
    spec = build_orders_spec("{table: acme-data.shop.orders, mode: upsert, key: [id, note]}, {files: out}")
    writer = {"mode": "upsert", "key": "id, note", "source": "orders/*.csv", "direct": False, "can_rebuild": True}
    assert build_sink_index(write_project_and_plan(tmp_path, {"a": spec})) == {"acme-data.shop.orders": {"a": writer}}


@pytest.mark.parametrize(
    ("old_mode", "new_mode", "expected"),
    [
        ("append", "replace", "would all be deleted by the next load, because a changes from append to replace"),
        (UPSERT, "replace", "would all be deleted by the next load, because a changes from upsert by (id) to replace"),
        ("append, existing: table", "replace, existing: table", "would all be deleted"),
        ("append", UPSERT, "would be overwritten or duplicated by later loads, because a changes from append to"),
        ("upsert, key: [id, note]", UPSERT, "a changes from upsert by (id, note) to upsert by (id)"),
        (UPSERT, "upsert, key: [id, note]", "a changes from upsert by (id) to upsert by (id, note)"),
    ],
)
def test_lossy_mode_or_key_change_is_reported(tmp_path, old_mode, new_mode, expected):
    (loss,) = find_losses(tmp_path, {"a": build_spec(old_mode)}, {"a": build_spec(new_mode)})
    assert loss.name == "rows:acme-data.shop.orders"
    assert expected in loss.impact


@pytest.mark.parametrize(
    ("old_specs", "new_specs", "expected"),
    [
        pytest.param(
            {"a": build_spec("append")},
            {"b": build_spec("append")},
            "would be duplicated, because b has no record of the files that a loaded",
            id="rename",
        ),
        pytest.param(
            {"a": build_spec(UPSERT)}, {"b": build_spec(UPSERT)}, "overwritten by older files", id="rename an upsert"
        ),
        pytest.param(
            {"a": build_spec("replace")}, {"b": build_spec("append")}, "b has no record", id="rename and append"
        ),
        pytest.param(
            {"a": build_spec("append"), "b": build_orders_spec("{files: b}", prefix="b")},
            {"a": build_orders_spec("{files: a}"), "b": build_spec("append", "b")},
            "b has no record of the files that a loaded",
            id="move the sink",
        ),
        pytest.param(
            {"a": build_spec("append")},
            {"a": build_orders_spec("{files: a}"), "b": build_spec("replace", "b")},
            "would all be deleted by the next load, because b would replace where a has mode append",
            id="another pipeline replaces",
        ),
        pytest.param(
            {"a": build_spec("append")},
            {"a": build_spec("append"), "b": build_spec(UPSERT, "b")},
            "b would upsert by (id) where a has mode append",
            id="another pipeline upserts",
        ),
        pytest.param(
            {"a": build_spec("append")},
            {"a": build_spec("append", "new"), "b": build_spec("append")},
            "b has no record of the files that a loaded",
            id="move the source",
        ),
        pytest.param(
            {"a": build_spec("append"), "b": build_spec("append", "b")},
            {"a": build_spec("append")},
            "that b loaded would be deleted by a rebuild of a",
            id="remove one of two writers",
        ),
        pytest.param(
            {"a": build_file_spec()}, {"a": build_file_spec(", direct: true")}, "changes `direct`", id="direct mode"
        ),
    ],
)
def test_lossy_or_duplicating_writer_change_is_reported(tmp_path, old_specs, new_specs, expected):
    (loss,) = find_losses(tmp_path, old_specs, new_specs)
    assert expected in loss.impact


@pytest.mark.parametrize(
    ("old_specs", "new_specs"),
    [
        ({"a": build_spec("replace")}, {"b": build_spec("replace")}),
        ({"a": build_spec("replace")}, {"a": build_spec("append")}),
        ({"a": build_spec("replace")}, {"a": build_spec(UPSERT)}),
        ({"a": build_spec(UPSERT)}, {"a": build_spec("append")}),
        ({"a": build_spec("append")}, {"a": build_spec("append", "new")}),
        ({"a": build_spec(UPSERT)}, {"a": build_spec(UPSERT), "b": build_spec(UPSERT, "b")}),
        ({"a": build_spec("append"), "b": build_spec(UPSERT, "b")},) * 2,
    ],
)
def test_row_preserving_change_is_not_reported(tmp_path, old_specs, new_specs):
    assert find_losses(tmp_path, old_specs, new_specs) == []


def test_recreated_table_needs_no_second_allowance(tmp_path):
    assert (
        find_losses(tmp_path, {"a": build_spec("append")}, {"a": build_spec("replace", columns="{id: string}")}) == []
    )
