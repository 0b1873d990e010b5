"""Helpers that write input files, ingest them, and return the records in a comparable form."""

import io

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout, build_upload_id
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.reader import ingest_file

UPLOAD_ID = build_upload_id(1, "a")
PEOPLE_LAYOUT = FileLayout((FileField("id"), FileField("full_name"), FileField("amount")))


def ingest_bytes(data, layout=PEOPLE_LAYOUT, file_name="a.csv", **options):
    data = data.encode() if isinstance(data, str) else data
    return ingest_file(io.BytesIO(data), layout=layout, upload_id=UPLOAD_ID, file_name=file_name, **options)


def collect_records(ingested):
    """Return each record in order, as a tuple of its cells or, if it is malformed, as its text."""
    table = ingested.batches.read_all().sort_by("_record")
    table.validate(full=True)
    assert ingested.record_count == len(table)
    return [row["_malformed"] or tuple(row.values())[:-4] for row in table.to_pylist()]


def read_records(data, layout=PEOPLE_LAYOUT, **options):
    return collect_records(ingest_bytes(data, layout, **options))


def get_refusal_reason(data, layout=PEOPLE_LAYOUT, **options):
    with pytest.raises(InvalidFileError) as error_info:
        read_records(data, layout, **options)
    return error_info.value.reason


def write_xlsx(edit_workbook=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit_workbook:
        edit_workbook(workbook)
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def build_record_schema(name="Row", **types):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": element} for key, element in types.items()],
    }


def write_avro(value_type, values, **options):
    fastavro.writer(file := io.BytesIO(), build_record_schema(x=value_type), [{"x": x} for x in values], **options)
    return file.getvalue()


def build_logical_type(physical, logical, **attributes):
    return {"type": physical, "logicalType": logical, **attributes}


def write_parquet(options=None, **columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **(options or {}))
    return file.getvalue()
