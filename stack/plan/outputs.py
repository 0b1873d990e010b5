"""The stack outputs that are known before deployment: upload patterns, table IDs and console URLs."""

from typing import Any
from urllib.parse import quote, urlencode

from fusion_runtime.log import LogEvent
from stack.compiler.models import CompiledPipeline, TableName
from stack.plan.stack_plan import StackPlan

_CONSOLE_URL = "https://console.cloud.google.com"


def build_outputs(plan: StackPlan) -> dict[str, Any]:
    names, project = plan.names, plan.config.project
    upload_bucket = names.get_bucket_name("uploads")
    log_query = quote(f'jsonPayload.stack="{plan.config.stack}" jsonPayload.event!="{LogEvent.TICK}"', safe="")
    outputs: dict[str, Any] = {
        "upload_to": {
            name: f"gs://{upload_bucket}/{source.location}"
            for name, pipeline in plan.pipelines.items()
            for source in pipeline.route.sources
            if source.kind == "upload"
        },
        "accounts": {account: names.get_account_email(account) for account in plan.accounts},
        "upload_page": f"{_CONSOLE_URL}/storage/browser/{upload_bucket}?project={project}",
        "logs": f"{_CONSOLE_URL}/logs/query;query={log_query}?project={project}",
    }
    if not plan.uses_bigquery:
        return outputs
    sensitive_columns = find_sensitive_columns(plan)
    return outputs | {
        "tables": [table.id for table in plan.tables if table.requirement.role == "sink"],
        **({"namespace": names.namespace} if plan.uses_data_fusion else {}),
        "output_files": f"gs://{names.get_bucket_name('output')}",
        "rejects": f"gs://{names.get_bucket_name('errors')}",
        "load_records": f"{project}.{names.control_dataset}",
        "reports": {
            name if index == 0 else f"{name}/{table}": _build_looker_studio_url(
                name, table, project, sensitive_columns[table]
            )
            for name, pipeline in plan.pipelines.items()
            for index, table in enumerate(_list_reported_tables(pipeline))
            if not all(sensitive_columns[table].values())
        },
    }


def find_sensitive_columns(plan: StackPlan) -> dict[TableName, dict[str, bool]]:
    """Map each column of each sink table to whether any pipeline that writes it marks it as sensitive."""
    tables: dict[TableName, dict[str, bool]] = {}
    for pipeline in plan.pipelines.values():
        for requirement in (requirement for requirement in pipeline.tables if requirement.role == "sink"):
            columns = tables.setdefault(requirement.name, {})
            for column in requirement.schema:
                columns[column.name] = columns.get(column.name, False) or column.name in pipeline.sensitive_columns
    return tables


def _list_reported_tables(pipeline: CompiledPipeline) -> list[TableName]:
    """List the tables that the pipeline's charts use.

    Each needs a URL, because Looker Studio's template takes one table.
    """
    sinks = [requirement.name for requirement in pipeline.tables if requirement.role == "sink"]
    chart_tables = {chart.table.rpartition(".")[2] if chart.table else None for chart in pipeline.spec.report}
    return [
        table
        for index, table in enumerate(sinks)
        if table.table in chart_tables or (index == 0 and None in chart_tables)
    ]


def _build_looker_studio_url(title: str, table: TableName, billing_project: str, is_sensitive: dict[str, bool]) -> str:
    query = {
        "c.mode": "edit",
        "r.reportName": title,
        "ds.connector": "bigQuery",
        "ds.type": "TABLE",
        "ds.projectId": table.project,
        "ds.datasetId": table.dataset,
        "ds.tableId": table.table,
        "ds.billingProjectId": billing_project,
    }
    # Looker Studio masks nothing, and a shared report reads with its owner's credentials.
    if excluded_columns := ", ".join(f"`{column}`" for column in is_sensitive if is_sensitive[column]):
        del query["ds.datasetId"], query["ds.tableId"]
        query |= {"ds.type": "CUSTOM_QUERY", "ds.sql": f"SELECT * EXCEPT ({excluded_columns}) FROM {table.sql}"}
    return f"https://lookerstudio.google.com/reporting/create?{urlencode(query)}"
