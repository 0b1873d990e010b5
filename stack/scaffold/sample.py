"""Generation of a synthetic sample in the source's format, so that none of the file's rows is committed to Git."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

lazy import fastavro
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from fusion_runtime.contract.staged_schema import FileLayout

type SampleRow = Mapping[str, str]

_ROW_COUNT = 12


def generate_rows(columns: Mapping[str, dict[str, Any]]) -> list[SampleRow]:
    return [
        {name: _generate_cell(name, column, index) for name, column in columns.items()} for index in range(_ROW_COUNT)
    ]


def _generate_cell(name: str, column: dict[str, Any], index: int) -> str:
    day = (date(2026, 1, 5) + timedelta(days=7 * index)).isoformat()
    number = Decimal(f"{10 + index * 7 % 23}.5")
    if column["type"] == "decimal" and not (column["scale"] >= 1 and column["precision"] - column["scale"] >= 2):
        number = Decimal(index % 9 + 1).scaleb(-column["scale"])
    fraction = f"{number:f}".replace(".", column.get("decimal_mark", "."))
    return {
        "string": f"{name} {'ABC'[index % 3]}",
        "json": f"[{index}]",
        "long": str(index + 1),
        "double": fraction,
        "decimal": fraction,
        "boolean": "true" if index % 2 else "false",
        "date": day,
        "time": "09:30:00",
        "datetime": f"{day}T09:30:00",
        "timestamp": f"{day}T09:30:00Z",
    }[column["type"]]


def encode_sample(layout: FileLayout, rows: Sequence[SampleRow]) -> tuple[str, bytes]:
    """Return the sample's file extension and content. A source that reads workbooks also reads CSV."""
    if layout.format == "delimited":
        text = io.StringIO()
        text.write("\n" * ((layout.header_row or 1) - 1))
        writer = csv.writer(text, delimiter=layout.delimiter, lineterminator="\n")
        writer.writerow((*field.aliases, field.name)[0] for field in layout.fields)
        writer.writerows(row.values() for row in rows)
        return "csv", text.getvalue().encode(layout.encoding, "replace")
    records = [_build_record(layout, row) for row in rows]
    if layout.format == "jsonl":
        return "jsonl", "".join(json.dumps(record) + "\n" for record in records).encode(layout.encoding)
    if layout.format == "json":
        return "json", (json.dumps(records, indent=1) + "\n").encode(layout.encoding)
    output = io.BytesIO()
    if layout.format == "avro":
        fastavro.writer(output, _infer_avro_schema(records[0], "sample"), records)
    else:
        pq.write_table(pa.Table.from_pylist(records), output)
    return layout.format, output.getvalue()


def _build_record(layout: FileLayout, row: SampleRow) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for field in layout.fields:
        *parents, key = field.path.split(".") if field.path else (*field.aliases, field.name)[:1]
        target = record
        for parent in parents:
            target = target.setdefault(parent, {})
        target[key] = json.loads(row[field.name]) if field.is_json else row[field.name]
    return record


def _infer_avro_schema(value: object, name: str) -> Any:
    if not isinstance(value, dict):
        return {"type": "array", "items": "long"} if isinstance(value, list) else "string"
    fields = [
        {"name": key, "type": _infer_avro_schema(member, f"{name}_{index}")}
        for index, (key, member) in enumerate(value.items())
    ]
    return {"type": "record", "name": name, "fields": fields}
