"""Validates a spec's schedule, arguments, charts and raw plugins."""

from datetime import datetime

lazy from cronsim import CronSim, CronSimError

from stack.compiler.builder import PipelineBuilder, StageOutput
from stack.compiler.macros import ARGUMENT_NAME_PATTERN
from stack.compiler.recipes.dates import check_time_zone
from stack.errors import FusionError, format_unknown_name
from stack.spec.loader import INVALID_PLACEHOLDER
from stack.spec.pipeline import Chart
lazy from stack.compiler.raw_checks import check_raw_stages


def check_settings(builder: PipelineBuilder) -> None:
    spec = builder.spec
    if spec.raw_plugins:
        check_raw_stages(builder)
    with builder.report_errors_at("schedule"):
        _check_cron(spec.schedule)
    for stack, overrides in spec.stacks.items():
        with builder.report_errors_at("stacks", stack, "schedule"):
            _check_cron(overrides.schedule)
    with builder.report_errors_at("time_zone"):
        check_time_zone(spec.time_zone)
    for name in spec.arguments:
        if not ARGUMENT_NAME_PATTERN.fullmatch(name):
            message = (
                "an argument name has only letters, digits, '_', '.' and '-', and no prefix 'fusion.' or 'staged.'"
            )
            builder.spec_file.report_error(("arguments", name), message)
    upload_names = spec.upload_names
    for name in upload_names[1:]:
        builder.spec_file.report_error(
            ("sources", name, "upload"),
            f"only one source can start runs, and '{upload_names[0]}' does; use 'file' to read this one at each run",
        )
    if spec.expect_upload and not upload_names:
        builder.spec_file.report_error(("expect_upload",), "'expect_upload' needs an 'upload' source")


def check_report(builder: PipelineBuilder) -> None:
    tables = {requirement.name: requirement for requirement in builder.tables if requirement.role == "sink"}
    if len(tables) < sum(1 for sink in builder.spec.sinks if sink.table) or (
        builder.spec_file.diagnostics and not tables
    ):
        return
    for index, chart in enumerate(builder.spec.report):
        with builder.report_errors_at("report", index):
            if not tables:
                raise FusionError("a chart needs a table sink")
            table = builder.parse_table_name(chart.table) if chart.table else next(iter(tables))
            if table not in tables:
                raise FusionError(format_unknown_name("table", str(table), map(str, tables)))
            if chart.rows != [INVALID_PLACEHOLDER]:
                _check_chart(chart, StageOutput(str(table), tables[table].schema, ""))


def _check_cron(cron: str | None) -> None:
    if cron is None:
        return
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        CronSim(cron, datetime(2000, 1, 1))
    except CronSimError as error:
        raise FusionError(f"schedule '{cron}' is not valid: {str(error).lower()}") from None


def _check_chart(chart: Chart, table: StageOutput) -> None:
    for name in (chart.share, chart.bars, *(chart.rows or ())):
        if name is not None:
            table.get_column(name)
    for name in (chart.total, chart.trend, chart.value):
        if name is not None and not table.get_column(name).type.is_number and not chart.rows:
            raise FusionError(f"'{name}' is {table.get_column(name).type}, and cannot be summed")
    if chart.over is not None and table.get_column(chart.over).type.kind not in ("date", "datetime", "timestamp"):
        raise FusionError(f"'over' needs a date, datetime or timestamp, and '{chart.over}' is not one")
