"""Estimates a stack's monthly cost from list prices in US dollars."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import takewhile

from cronsim import CronSim

from stack.compiler.models import CompiledPipeline
from stack.compiler.publish.control_tables import build_keys_table
from stack.plan.cluster import DataprocCluster, resolve_cluster
from stack.plan.names import build_target
from stack.plan.stack_plan import StackPlan
from stack.spec.columns import build_declared_schema
from stack.spec.stages import Sink

HOURS_PER_MONTH = 730
# (USD per hour, free hours)
_EDITION_PRICES = {"developer": (0.35, 0), "basic": (1.80, 120), "enterprise": (4.20, 0)}
_CPU_HOUR_USD = 0.023 + 0.01  # an E2 vCPU, and Dataproc's fee for it
_MEMORY_GB_HOUR_USD = 0.0031
_DISK_GB_HOUR_USD = 0.04 / HOURS_PER_MONTH
_SCHEDULER_JOB_USD = 0.10
_TICKS_PER_MONTH = HOURS_PER_MONTH * 60
_CLASS_A_OPERATIONS_PER_TICK = 3
_CLASS_A_OPERATION_USD = 0.005 / 1000  # in a region; twice that in a multi-region
_RUN_MINUTES = 10
_UNSCHEDULED_RUN_COUNT = 30

COST_ASSUMPTIONS = (
    f"US list prices, {HOURS_PER_MONTH} hours a month; other regions cost more.",
    f"A run uses its cluster for {_RUN_MINUTES} minutes. A pipeline with no schedule runs once a day.",
    "Stored bytes, BigQuery queries, function calls and a Dataprep license depend on your data, and are not included.",
)


@dataclass(frozen=True)
class CostItem:
    item: str
    usd: float
    basis: str


@dataclass(frozen=True)
class LoadBilling:
    pipeline: str
    table: str
    mode: str
    billed_data: str


def estimate_monthly_costs(plan: StackPlan) -> list[CostItem]:
    costs = []
    if plan.creates_instance:
        edition = plan.config.instance.edition
        hourly_usd, free_hours = _EDITION_PRICES[edition]
        basis = f"${hourly_usd:.2f} an hour while it exists{f', after {free_hours} free hours' if free_hours else ''}"
        costs.append(
            CostItem(f"Data Fusion instance ({edition})", round(hourly_usd * (HOURS_PER_MONTH - free_hours), 2), basis)
        )
    if plan.has_instance:
        run_counts = {
            name: _estimate_run_count(pipeline) for name, pipeline in plan.pipelines.items() if pipeline.document
        }
        run_hours = (_RUN_MINUTES + plan.config.compute.reuse_minutes) / 60
        usd = sum(
            run_count * run_hours * get_hourly_cost(resolve_cluster(plan.config, plan.pipelines[name]))
            for name, run_count in run_counts.items()
        )
        autoscaling_suffix = "; autoscaling adds to this" if plan.config.compute.autoscale else ""
        costs.append(
            CostItem("Dataproc clusters", round(usd, 2), f"{sum(run_counts.values()):,} runs{autoscaling_suffix}")
        )
    operation_count = _TICKS_PER_MONTH * _CLASS_A_OPERATIONS_PER_TICK
    usd = operation_count * _CLASS_A_OPERATION_USD * (2 if plan.config.multi_region else 1)
    basis = f"{_TICKS_PER_MONTH:,} ticks of {_CLASS_A_OPERATIONS_PER_TICK} class A operations"
    return [
        *costs,
        CostItem("Cloud Scheduler", _SCHEDULER_JOB_USD, "one job"),
        CostItem("Cloud Storage", round(usd, 2), basis),
    ]


def list_load_billing(plan: StackPlan) -> list[LoadBilling]:
    """List, for each table sink and decimal table source, what BigQuery bills as bytes processed at every load."""
    snapshots = [
        LoadBilling(name, source.table, "read", "the declared columns, copied by a query because one is a decimal")
        for name, pipeline in plan.pipelines.items()
        for source in pipeline.spec.table_sources.values()
        if any(column.type.kind == "decimal" for column in build_declared_schema(source.columns))
    ]
    return snapshots + [
        LoadBilling(name, sink.table, sink.mode, _describe_billed_data(plan, name, sink))
        for name, pipeline in plan.pipelines.items()
        for sink in pipeline.spec.sinks
        if sink.table and sink.mode
    ]


def _describe_billed_data(plan: StackPlan, pipeline: str, sink: Sink) -> str:
    if sink.mode == "append":
        return "the staged rows"
    if sink.mode == "replace":
        return "the staged rows; truncating the old rows is free"
    keys_table_name = build_keys_table(build_target(plan.config), pipeline).name
    scanned_data = (
        f"the batch's partitions by {sink.partition_by}" if sink.partition_by in sink.key else "the whole table"
    )
    return f"the staged rows, {scanned_data}, and {keys_table_name}"


def get_hourly_cost(cluster: DataprocCluster) -> float:
    return sum(
        node.cpu_count * _CPU_HOUR_USD + node.memory_gb * _MEMORY_GB_HOUR_USD + cluster.disk_gb * _DISK_GB_HOUR_USD
        for node in (cluster.master, *[cluster.worker] * cluster.worker_count)
    )


def _estimate_run_count(pipeline: CompiledPipeline) -> int:
    return _count_monthly_runs(pipeline.spec.schedule) if pipeline.spec.schedule else _UNSCHEDULED_RUN_COUNT


@cache
def _count_monthly_runs(schedule: str) -> int:
    """Count the runs of the cron `schedule` in a 30-day month.

    Days and times of day are counted separately, because iterating over an every-minute schedule is slow.
    """
    start, end = datetime(2026, 4, 1) - timedelta(seconds=1), datetime(2026, 5, 1)
    times = CronSim(schedule, start)
    days = CronSim(" ".join(["0", "0", *schedule.split()[2:]]), start)
    return len(times.minutes) * len(times.hours) * max(1, len(list(takewhile(lambda day: day < end, days))))
