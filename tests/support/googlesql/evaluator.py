"""ZetaSQL, Google's parser, analyzer and reference evaluator of BigQuery's SQL, called one statement at a time."""

import ctypes
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from unittest.mock import patch

import wasmtime
from zetasql.core.wasm_client import WasmClient
from zetasql.wasi import get_wasm_path
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.proto import options_pb2
from zetasql.wasi._pb2.zetasql.public import options_pb2 as features
from zetasql.wasi._pb2.zetasql.public.type_pb2 import TYPE_INT64
from zetasql.wasi._pb2.zetasql.public.value_pb2 import ValueProto

from tests.support.real.tools import install_once

# Only features that BigQuery documents. ZetaSQL's full set has more, such as nanoseconds and grouping by an array.
_FEATURES = """
    ANALYTIC_FUNCTIONS DML_UPDATE_WITH_JOIN NUMERIC_TYPE BIGNUMERIC_TYPE JSON_TYPE JSON_ARRAY_FUNCTIONS CIVIL_TIME
    JSON_VALUE_EXTRACTION_FUNCTIONS NAMED_ARGUMENTS PARAMETERIZED_TYPES WITH_ON_SUBQUERY SELECT_STAR_EXCEPT_REPLACE
    ORDER_BY_IN_AGGREGATE LIMIT_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_AGGREGATE NULL_HANDLING_MODIFIER_IN_ANALYTIC
    SAFE_FUNCTION_CALL NULLS_FIRST_LAST_IN_ORDER_BY DATE_TIME_CONSTRUCTORS EXTENDED_DATE_TIME_SIGNATURES IS_DISTINCT
    ADDITIONAL_STRING_FUNCTIONS ALLOW_REGEXP_EXTRACT_OPTIONALS DECIMAL_ALIAS QUALIFY OMIT_INSERT_COLUMN_LIST
    CREATE_TABLE_LIKE CREATE_TABLE_PARTITION_BY CREATE_TABLE_CLUSTER_BY ROUND_WITH_ROUNDING_MODE DISABLE_FLOAT32
"""
_LANGUAGE = options_pb2.LanguageOptionsProto(
    product_mode=features.PRODUCT_EXTERNAL,
    enabled_language_features=[f"FEATURE_{name}" for name in _FEATURES.split()],
    reserved_keywords=["QUALIFY"],
)
_ANALYZER = options_pb2.AnalyzerOptionsProto(language_options=_LANGUAGE, default_timezone="UTC")
_Operation = service.EvaluateModifyResponse.Row
_responses = {}


@dataclass(frozen=True)
class Table:
    columns: tuple  # of (name, TypeProto)
    rows: tuple = ()  # of tuples of ValueProto


def parse_script(sql):
    request = service.ParseRequest(sql_statement=sql, options=_LANGUAGE, allow_script=True)
    return _call_service("Parse", request, service.ParseResponse).parsed_script


def evaluate_query(sql, tables, variables):
    """Evaluate a query.

    `tables` maps qualified names to `Table`s, and `variables` maps names to `Table`s of one cell.
    """
    request = _build_request(service.EvaluateQueryRequest, sql, tables, variables)
    if "APPROX_COUNT_DISTINCT(" in sql:
        # The evaluator lacks this function. The query is analyzed as written, and evaluated with the exact count.
        analysis = service.AnalyzeRequest(sql_statement=sql, options=_ANALYZER, simple_catalog=request.simple_catalog)
        _call_service("Analyze", analysis, service.AnalyzeResponse)
        request.sql = sql.replace("APPROX_COUNT_DISTINCT(", "COUNT(DISTINCT ")
    response = _call_service("EvaluateQuery", request, service.EvaluateQueryResponse)
    columns = tuple((column.name, column.type) for column in response.prepared.columns)
    return Table(columns, tuple(tuple(row.cell) for row in response.content.table_data.row))


def evaluate_dml(sql, tables, variables, target, is_insert):
    """Evaluate an INSERT, UPDATE or DELETE, and return the new contents of the table `target`."""
    request = _build_request(service.EvaluateModifyRequest, sql, tables, variables)
    table = tables[target]
    if not is_insert:
        # The response identifies changed rows by primary key, so the row index becomes one.
        [catalog_table] = (entry for entry in request.simple_catalog.table if entry.name == target)
        catalog_table.column.add(name="row index", type={"type_kind": TYPE_INT64})
        catalog_table.primary_key_column_index.append(len(table.columns))
        for index, row in enumerate(request.table_content[target].table_data.row):
            row.cell.append(ValueProto(int64_value=index))
    rows = dict(enumerate(table.rows))
    for change in _call_service("EvaluateModify", request, service.EvaluateModifyResponse).content:
        index = len(rows) if change.operation == _Operation.INSERT else change.old_primary_key[0].int64_value
        if change.operation == _Operation.DELETE:
            del rows[index]
        else:
            rows[index] = tuple(change.cell[: len(table.columns)])
    return Table(table.columns, tuple(rows.values()))


def _build_request(request_type, sql, tables, variables):
    request = request_type(sql=sql, options=_ANALYZER)
    catalog = request.simple_catalog
    catalog.builtin_function_options.language_options.CopyFrom(_LANGUAGE)
    for name, table in tables.items():
        if name in sql:
            columns = [{"name": column, "type": type_, "is_writable_column": True} for column, type_ in table.columns]
            catalog.table.add(name=name, column=columns)
            request.table_content[name].table_data.SetInParent()
            request.table_content[name].table_data.row.extend(service.TableData.Row(cell=row) for row in table.rows)
    for name, variable in variables.items():
        catalog.constant.add(name_path=[name], type=variable.columns[0][1], value=variable.rows[0][0])
    return request


def _call_service(method, request, response_type):
    """Call a ZetaSQL service method. A call costs at least 25 ms and scenarios repeat many, so responses are cached."""
    request_bytes = request.SerializeToString(deterministic=True)
    key = method, hashlib.sha256(request_bytes).digest()
    if key not in _responses or b"CURRENT_" in request_bytes:
        _responses[key] = _load_client().call_grpc_func(f"ZetaSqlLocalService_{method}", request, response_type)
    return _responses[key]


class _BulkCopyClient(WasmClient):
    """A client that copies whole buffers. The base class copies byte by byte."""

    def write_bytes(self, ptr, data):
        ctypes.memmove(ctypes.addressof(self.memory.data_ptr().contents) + ptr, data, len(data))

    def read_bytes(self, ptr, size):
        return ctypes.string_at(ctypes.addressof(self.memory.data_ptr().contents) + ptr, size)


@cache
def _load_client():
    compile_module = wasmtime.Module.from_file

    def load_module(engine, path):
        """Load the module from cached machine code, because compiling it takes a minute of CPU time."""

        def install(directory):
            directory.mkdir()
            (directory / "zetasql.cwasm").write_bytes(compile_module(engine, path).serialize())

        directory = install_once(f"zetasql-{version('zetasql')}-wasmtime-{version('wasmtime')}", install)
        return wasmtime.Module.deserialize_file(engine, str(directory / "zetasql.cwasm"))

    with patch.object(wasmtime.Module, "from_file", load_module):
        return _BulkCopyClient(get_wasm_path())
