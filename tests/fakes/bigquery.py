"""BigQuery's `jobs.query` and the calls that create and delete tables, on the local engine and a workspace."""

import re

import pyarrow as pa
from flask import Flask, request

from stack.errors import FusionError
from stack.schema.types import Column, Type, create_decimal_type
from stack.sql.transpile import transpile_sql
from tests.fakes.wsgi import LoopbackServer, build_google_error

_TYPES = [
    (pa.types.is_integer, "INTEGER"),
    (pa.types.is_floating, "FLOAT"),
    (pa.types.is_decimal, "NUMERIC"),
    (pa.types.is_boolean, "BOOLEAN"),
    (pa.types.is_date, "DATE"),
    (pa.types.is_time, "TIME"),
    (lambda column_type: pa.types.is_timestamp(column_type) and column_type.tz, "TIMESTAMP"),
    (pa.types.is_timestamp, "DATETIME"),
    (lambda column_type: True, "STRING"),
]
# DuckDB has no decimal as wide as BIGNUMERIC.
_COLUMN_TYPES = {
    "INTEGER": Type("long"),
    "FLOAT": Type("double"),
    "NUMERIC": create_decimal_type(38, 9),
    "BIGNUMERIC": create_decimal_type(38, 12),
}
_DATASETS = "/bigquery/v2/projects/<project>/datasets"


class FakeBigQueryServer(LoopbackServer):
    """A fake BigQuery API. `queries` lists the SQL received, and `datasets` holds those created through the API.

    A request gets 403 if "METHOD PATH BODY" matches a regex in `denied`.
    """

    def __init__(self, workspace):
        self.workspace, self.queries = workspace, []
        self.datasets, self.denied = {}, set()
        app = Flask(__name__)
        app.before_request(self._check_access)
        app.post(_DATASETS)(self._write_dataset)
        app.patch(f"{_DATASETS}/<dataset>")(self._write_dataset)
        app.delete(f"{_DATASETS}/<dataset>")(self._delete_dataset)
        app.get(f"{_DATASETS}/<dataset>/tables")(self._list_tables)
        app.post(f"{_DATASETS}/<dataset>/tables")(self._create_table)
        app.delete(f"{_DATASETS}/<dataset>/tables/<table>")(self._delete_table)
        app.post("/bigquery/v2/projects/<project>/queries")(self._run_query)
        super().__init__(app)
        self.url = self.endpoint

    def _check_access(self):
        if any(
            re.search(pattern, f"{request.method} {request.path} {request.get_data(as_text=True)}")
            for pattern in self.denied
        ):
            return build_google_error(403, "Access Denied.", errors=[{"reason": "accessDenied"}])
        return None

    def _write_dataset(self, project, dataset=None):
        name = dataset or request.json["datasetReference"]["datasetId"]
        default_access = {"access": [{"role": "OWNER", "specialGroup": "projectOwners"}]}
        self.datasets[name] = self.datasets.get(name, default_access) | request.json
        return self.datasets[name]

    def _delete_dataset(self, project, dataset):
        if not self.datasets.pop(dataset, None):
            return build_google_error(404, f"Not found: Dataset {project}:{dataset}")
        for table in self._list_tables(project, dataset)["tables"]:
            self._delete_table(project, dataset, table["tableReference"]["tableId"])
        return "", 204

    def _list_tables(self, project, dataset):
        with self.workspace.open_for_reading() as db:
            names = [name.removeprefix(f"{dataset}.") for name in db.list_tables() if name.startswith(f"{dataset}.")]
        references = [{"projectId": project, "datasetId": dataset, "tableId": name} for name in names]
        return {"tables": [{"tableReference": reference} for reference in references]}

    def _create_table(self, project, dataset):
        schema = tuple(
            Column(field["name"], _COLUMN_TYPES.get(field["type"], Type(field["type"].lower())))
            for field in request.json["schema"]["fields"]
        )
        with self.workspace.open_for_writing() as db:
            db.create_table(dataset, request.json["tableReference"]["tableId"], schema)
        return request.json

    def _delete_table(self, project, dataset, table):
        with self.workspace.open_for_writing() as db:
            db.execute(f"DROP TABLE {db.get_table_sql(dataset, table)}")
        return "", 204

    def _run_query(self, project):
        self.queries.append(sql := request.json["query"])
        try:
            if sql.startswith(("INSERT ", "DELETE ")):
                with self.workspace.open_for_writing() as db:
                    db.execute_bigquery(sql)
                return {"jobComplete": True, "queryId": f"query-{len(self.queries)}"}
            with self.workspace.open_for_reading() as db, db.translate_errors():
                [select] = transpile_sql(sql, db.get_table_sql)
                table = db.connection.sql(select).to_arrow_table()
        except FusionError as error:
            return build_google_error(400, str(error), errors=[{"reason": "invalidQuery", "message": str(error)}])
        types = [next(name for matches_type, name in _TYPES if matches_type(field.type)) for field in table.schema]
        columns = [_encode_cells(column, column_type) for column, column_type in zip(table.columns, types, strict=True)]
        return {
            "jobComplete": True,
            "queryId": f"query-{len(self.queries)}",
            "schema": {"fields": [{"name": n, "type": t} for n, t in zip(table.column_names, types, strict=True)]},
            "totalRows": str(len(table)),
            "rows": [{"f": [{"v": cell} for cell in row]} for row in zip(*columns, strict=True)],
        }


def _encode_cells(column, column_type):
    """Encode `column` as the API does: every value as a string, and a timestamp as microseconds."""
    if column_type == "TIMESTAMP":
        column = column.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    format_cell = (lambda cell: cell.isoformat()) if column_type == "DATETIME" else str
    return [None if cell is None else format_cell(cell) for cell in column.to_pylist()]
