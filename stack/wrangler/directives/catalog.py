"""The complete table of directives, including those that cannot run locally."""

from stack.wrangler.directives import (  # noqa: F401
    columns,
    conversion,
    currency,
    delimited,
    encoding,
    filters,
    json_xml,
    masking,
    similarity,
    splitting,
    temporal,
    text,
    writers,
)
from stack.wrangler.directives.registry import DIRECTIVES, register_remote_directive

__all__ = ["DIRECTIVES"]

_SERVICE_REASON = "it calls a service"
_TABLE_REASON = "it reads a table that only Wrangler has"
_FORMAT_REASON = "it needs a Java library for its format"

register_remote_directive("catalog-lookup", _TABLE_REASON, catalog="string", column="column")
register_remote_directive(
    "create-record", "it makes a record whose fields differ from row to row", target="column", columns="columns"
)
register_remote_directive(
    "data-model-map-column",
    _SERVICE_REASON,
    url="string",
    data_model="string",
    revision="number",
    model="string",
    field="string",
    column="column",
)
register_remote_directive("invoke-http", _SERVICE_REASON, url="string", columns="columns", header="string?")
register_remote_directive(
    "parse-as-avro", _SERVICE_REASON, column="column", schema="word", encoding="word", version="number?"
)
register_remote_directive("parse-as-avro-file", _FORMAT_REASON, column="column")
register_remote_directive(
    "parse-as-date", "it guesses dates from English; use parse-as-simple-date", column="column", zone="string?"
)
register_remote_directive("parse-as-excel", _FORMAT_REASON, column="column", sheet="string?", header="bool?")
register_remote_directive("parse-as-hl7", _FORMAT_REASON, column="column", depth="number?")
register_remote_directive("parse-as-log", _FORMAT_REASON, column="column", format="string")
register_remote_directive(
    "parse-as-protobuf", _SERVICE_REASON, column="column", schema="word", record="string", version="number?"
)
register_remote_directive("stemming", "it needs Wrangler's own stemmer", column="column")
register_remote_directive("table-lookup", _TABLE_REASON, column="column", table="string")
register_remote_directive("validate-standard", _TABLE_REASON, column="column", standard="word")
