import pytest
from pulumi.output import Unknown

from stack.plan.inventory import INVENTORY_FORMAT_VERSION, build_inventory
from stack.resources import pause
from stack.resources.guard import GuardProvider, LockProvider
from stack.resources.pause import PauseProvider
from tests.fakes.gcp import FakeGoogle, build_resource_id
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

TABLE = "table:acme-data.shop.orders"
NOTE_COLUMN = "column:acme-data.shop.orders.note"


def build_guard_inputs(root, columns, *allow_loss):
    inventory = build_inventory(write_project_and_plan(root, {"orders": build_orders_spec(columns=columns)}))
    return {"format": INVENTORY_FORMAT_VERSION, "inventory": inventory, "allow_loss": list(allow_loss)}


def test_guard_precedes_and_lock_follows_all_resources(full_stack):
    _, stack = full_stack
    guard, lock = stack.get_resource("fusion:DataGuard"), stack.get_resource("fusion:DataLock")
    other_resources = [resource for resource in stack.resources if resource not in (guard, lock)]
    assert [resource.name for resource in other_resources if guard not in stack.get_dependencies(resource)] == []
    lock_dependencies = stack.get_dependencies(lock)
    assert [resource.name for resource in other_resources if resource not in lock_dependencies] == []
    assert lock.request.protect
    assert set(lock["ids"]) == set(guard["inventory"])


def test_allow_everything_unprotects_lock_and_forces_destroy(tmp_path):
    stack = declare_stack(write_project_and_plan(tmp_path, allow_loss=["everything"]))
    assert not stack.get_resource("fusion:DataLock").request.protect
    assert all(bucket["forceDestroy"] for bucket in stack.get_resources("storage/bucket"))


def test_blocked_loss_reports_allowance_command(tmp_path):
    old, new = (
        build_guard_inputs(tmp_path, "{id: long, note: string}"),
        build_guard_inputs(tmp_path, "{id: long}", "bucket:other"),
    )
    (failure,) = GuardProvider().check(old, new).failures
    assert f"pulumi config set --path 'allow_loss[1]' {NOTE_COLUMN}" in failure.reason
    assert (
        GuardProvider().check({}, new).failures
        == GuardProvider().check(old, new | {"allow_loss": [NOTE_COLUMN]}).failures
        == []
    )


def test_used_allowance_does_not_permit_second_change(tmp_path):
    def check_update(previous, columns, *allowances):
        return GuardProvider().check(previous.inputs, build_guard_inputs(tmp_path, columns, *allowances))

    initial = GuardProvider().check({}, build_guard_inputs(tmp_path, "{id: long}", TABLE))
    first_update = check_update(initial, "{id: string}", TABLE)
    second_update = check_update(first_update, "{id: string}", TABLE)
    assert first_update.failures == []
    assert second_update.failures == []
    assert second_update.inputs == first_update.inputs
    assert "used by an earlier `up`" in check_update(second_update, "{id: double}", TABLE).failures[0].reason
    assert check_update(check_update(second_update, "{id: string}"), "{id: double}", TABLE).failures == []


def test_column_drop_is_tracked_until_allowance_removed_or_column_restored(tmp_path):
    def apply_update(previous, columns, *allowances):
        return GuardProvider().check(previous, build_guard_inputs(tmp_path, columns, *allowances)).inputs

    initial = apply_update({}, "{id: long, note: string}")
    state_after_removal, state_after_rename = (
        apply_update(initial, "{id: long}", NOTE_COLUMN),
        apply_update(initial, "{id: long, remark: string}", TABLE),
    )
    assert (
        state_after_removal["dropped"]
        == state_after_rename["dropped"]
        == apply_update(state_after_removal, "{id: long}", NOTE_COLUMN)["dropped"]
        == {TABLE: {"note": 1}}
    )
    assert apply_update(state_after_removal, "{other: long}", NOTE_COLUMN, TABLE)["dropped"] == {
        TABLE: {"note": 1, "id": 2}
    }
    assert (
        apply_update(state_after_removal, "{id: long}")["dropped"]
        == apply_update(state_after_removal, "{id: long, note: string}", NOTE_COLUMN)["dropped"]
        == {}
    )


def test_delete_before_replace_requires_allowance(tmp_path):
    def list_create_first_resources(*allowances):
        stack = declare_stack(write_project_and_plan(tmp_path, allow_loss=allowances))
        requests = [resource.request for resource in stack.resources]
        return [
            resource.name
            for resource in requests
            if resource.deleteBeforeReplaceDefined and not resource.deleteBeforeReplace
        ]

    assert len(list_create_first_resources()) == len(build_inventory(write_project_and_plan(tmp_path)))
    assert set(list_create_first_resources()) - set(list_create_first_resources(TABLE)) == {
        "fusion-acme-data.shop.orders"
    }


def test_kept_table_is_released_only_after_state_records_it(tmp_path):
    other_specs = {"other": build_orders_spec("{table: hr.people, mode: replace}", prefix="hr")}
    default_stack, keep_stack = (
        declare_stack(write_project_and_plan(tmp_path / "a", other_specs | {"orders": build_orders_spec()}, keep=keep))
        for keep in ([], [TABLE])
    )
    retained_names = [
        resource.name
        for resource in keep_stack.resources
        if resource.request.retainOnDelete and resource.kind.startswith(("bigq", "storage"))
    ]
    assert retained_names == ["fusion-acme-data.shop", "fusion-acme-data.shop.orders"]
    next_stack = declare_stack(write_project_and_plan(tmp_path / "b", other_specs, keep=[TABLE]))
    for kind, provider in (("fusion:DataGuard", GuardProvider()), ("fusion:DataLock", LockProvider())):
        assert provider.check(keep_stack.get_resource(kind).inputs, next_stack.get_resource(kind).inputs).failures == []
        (failure,) = provider.check(
            default_stack.get_resource(kind).inputs, next_stack.get_resource(kind).inputs
        ).failures
        assert f"{TABLE} would be deleted" in failure.reason
        assert "`keep`" in failure.reason


def test_kept_table_is_not_replaced_despite_allowance(tmp_path):
    old, new = (
        build_guard_inputs(tmp_path, "{id: long}") | {"kept": [TABLE]},
        build_guard_inputs(tmp_path, "{id: string}", TABLE),
    )
    assert "remove it from `keep`" in GuardProvider().check(old, new).failures[0].reason


@pytest.mark.parametrize(
    "specs", [{"orders": build_orders_spec("{table: shop.orders, mode: replace}")}, {"sales": build_orders_spec()}]
)
def test_lossy_sink_change_is_blocked_until_allowed(tmp_path, specs):
    loss_name = "rows:acme-data.shop.orders"
    old = declare_stack(write_project_and_plan(tmp_path / "old")).get_resource("fusion:DataGuard").inputs
    new = declare_stack(write_project_and_plan(tmp_path / "new", specs)).get_resource("fusion:DataGuard").inputs
    (failure,) = GuardProvider().check(old, new).failures
    assert f"pulumi config set --path 'allow_loss[0]' {loss_name}" in failure.reason
    result = GuardProvider().check(old, new | {"allow_loss": [loss_name]})
    assert result.failures == []
    assert result.inputs["spent"] == [loss_name]


def test_renaming_replace_pipeline_passes_live_table_check(tmp_path):
    spec = build_orders_spec("{table: shop.orders, mode: replace}")
    table = (
        declare_stack(write_project_and_plan(tmp_path / "old", {"orders": spec}))
        .get_resource("bigquery/table", tableId="orders")
        .inputs
    )
    google = FakeGoogle(live={build_resource_id("bigquery/table", table): table})
    renamed_table = declare_stack(write_project_and_plan(tmp_path / "new", {"sales": spec}), google).get_resource(
        "bigquery/table", tableId="orders"
    )
    assert renamed_table["labels"] == table["labels"] | {"fusion-pipeline": "sales"}


def test_state_from_newer_release_is_rejected(tmp_path):
    new = build_guard_inputs(tmp_path, "{id: long}")
    assert (
        "newer release"
        in GuardProvider().check(new | {"format": INVENTORY_FORMAT_VERSION + 1.0}, new).failures[0].reason
    )


def test_lock_blocks_unknown_id_only_for_existing_store():
    old, new = (
        {"ids": {"table:a": "a", "table:b": "b"}},
        {"ids": {"table:a": Unknown(), "table:b": "b", "table:c": Unknown()}},
    )
    (failure,) = LockProvider().check(old, new).failures
    assert [name for name in new["ids"] if name in failure.reason] == ["table:a"]


@pytest.mark.parametrize(("after", "expected_sleeps"), [(["a", "b", "c"], [7.0]), (["a"], [])])
def test_pause_repeats_only_for_new_dependency(monkeypatch, after, expected_sleeps):
    sleeps = []
    monkeypatch.setattr(pause.time, "sleep", sleeps.append)
    PauseProvider().update("pause", {"after": ["a", "b"], "seconds": 7.0}, {"after": after, "seconds": 7.0})
    assert sleeps == expected_sleeps
