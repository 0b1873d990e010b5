"""`fusion init --from` on each format, followed by `run` and `test`."""

import gzip
import json
from datetime import date
from decimal import Decimal

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fusion_runtime.contract.staged_schema import FileLayout
from stack.errors import FusionError
from stack.scaffold import file_profile
from stack.scaffold.pipeline_generator import generate_pipeline
from tests.support.projects import run_fusion

RECORDS = [
    {"order id": 1, "zip": "01234", "user": {"geo": {"country": "PE"}}, "tags": [1, 2], "total": 2.5},
    {"order id": 2, "zip": "54321", "user": {"geo": {"country": "TD"}}, "tags": [], "total": 4.0},
]
RECORDS_AS_CSV = 'order_id,zip,user_geo_country,tags,total\n1,01234,PE,"[1,2]",2.5\n2,54321,TD,[],4.0\n'


def init_and_load(path, *options):
    """Generate and run a pipeline for `path`. Return the output of `init`, and the loaded table as CSV."""
    project = path.parent / "project"
    init = run_fusion(path.parent, "init", project, "--from", path, *options)
    assert init.returncode == 0, init.stderr
    for command in (["test"], ["run", "data"], ["run", "data", path]):
        result = run_fusion(project, *command)
        assert result.returncode == 0, result.stdout + result.stderr
    return init.stdout, run_fusion(project, "query", "--raw", "SELECT * FROM data.data ORDER BY 1").stdout


def generate_spec(path):
    return generate_pipeline(path, FileLayout(()), {}, pytest.fail).files["pipeline.yaml"].decode()


def write_workbook(path, sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("data.json", lambda path: path.write_text(json.dumps(RECORDS, indent=2))),
        ("data.jsonl.gz", lambda path: path.write_bytes(gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()))),
        ("data.parquet", lambda path: pq.write_table(pa.Table.from_pylist(RECORDS), path)),
    ],
)
def test_nested_records_are_flattened(tmp_path, name, write):
    write(tmp_path / name)

    assert init_and_load(tmp_path / name)[1].replace(", ", ",") == RECORDS_AS_CSV


def test_avro_keeps_declared_types(tmp_path):
    fields = [
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "rate", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 4}},
        {"name": "user", "type": {"type": "record", "name": "user", "fields": [{"name": "id", "type": "string"}]}},
        {"name": "score", "type": "double"},
    ]
    record = {"day": date(2026, 1, 5), "rate": Decimal("0.0125"), "user": {"id": "12"}, "score": float("nan")}
    with (tmp_path / "data.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, [record])

    notes, table = init_and_load(tmp_path / "data.avro")

    assert table == "day,rate,user_id,score\n2026-01-05,0.0125,12,\n"
    assert "score reads NaN as null" in notes
    assert "user_id: {type: string, path: user.id}" in generate_spec(tmp_path / "data.avro")


def test_spec_is_generated_from_largest_sheet(tmp_path):
    rows = [["Sales"], [], ["Country", "Day", "Weight"], ["Chad", date(2026, 1, 5), 1.613], ["Peru", None, 2, "x"]]
    path = write_workbook(tmp_path / "data.xlsx", {"About": [["Exported today"]], "Sales": rows})

    notes, table = init_and_load(path)

    assert table == "Country,Day,Weight,column_4\nChad,2026-01-05,1.613,\nPeru,,2.0,x\n"
    assert "only 'Sales' is read" in notes


def test_sheets_with_same_header_are_all_read(tmp_path):
    sheets = {month: [["name", "units"], [month, 1]] for month in ("April", "May")}

    assert init_and_load(write_workbook(tmp_path / "data.xlsx", sheets))[1] == "name,units\nApril,1\nMay,1\n"


def test_empty_and_repeated_headers_keep_their_columns(tmp_path):
    (tmp_path / "data.csv").write_text(";Währung;Saldo;Währung;saldo;金額;金額;\nA;EUR;1;USD;2;3;4;\n")

    assert init_and_load(tmp_path / "data.csv")[1] == (
        "column_1,Wahrung,Saldo,Wahrung_2,column_5_saldo,column_6,column_7_2\nA,EUR,1,USD,2,3,4\n"
    )


def test_cells_after_profiled_rows_prevent_lossy_type(tmp_path, monkeypatch):
    monkeypatch.setattr(file_profile, "MAX_PROFILED_CELLS", 40)
    (tmp_path / "data.csv").write_text("zone,weight,units,\n" + "1,1.5,1,\n" * 100 + "007,12345678901234567.5,NA,x\n")

    spec = generate_spec(tmp_path / "data.csv")

    for column in ("zone: string", "weight: {type: decimal", "units: {type: long, null_values: [NA]}", "column_4"):
        assert column in spec


def test_header_is_detected_above_wider_rows(tmp_path):
    (tmp_path / "data.csv").write_text("Day,Payee,Amount,\nPending,Cafe,£6.40,\n2026-01-05,Refund,£1.00,CR\n")

    assert "Payee: string" in generate_spec(tmp_path / "data.csv")


def test_header_row_option_skips_rows_that_look_like_data(tmp_path):
    (tmp_path / "data.csv").write_text("7;12;40\n\nland;2025;2026\nChad;1;2\n")

    with pytest.raises(FusionError, match="--header-row"):
        generate_pipeline(tmp_path / "data.csv", FileLayout(()), {}, pytest.fail)
    assert (
        init_and_load(tmp_path / "data.csv", "--header-row", "3")[1] == "land,column_2_2025,column_3_2026\nChad,1,2\n"
    )


def test_header_may_have_only_years(tmp_path):
    (tmp_path / "data.csv").write_text(",2025,2026\nChad,1,2\nPeru,3,4\n")

    assert "column_3_2026: {type: long, header: '2026'}" in generate_spec(tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b,a_b\n1,7\n2,9\n", "1,7\n2,9\n"),
        ("name,units\nAl,4\nSmith, Bea,7\nCy,9\nDi,2\n", "Al,4\nCy,9\nDi,2\n"),
        ("Bank:,A\nOwner:,B\nBranch:,C\nKind:,D\nname,units,cost\nAl,4,1\nCy,9,2\n", "Al,4,1\nCy,9,2\n"),
    ],
    ids=["headers that differ only in spacing", "an unquoted comma", "a preamble longer than the table"],
)
def test_each_generated_column_reads_own_cells(tmp_path, text, expected):
    (path := tmp_path / "data.csv").write_text(text)

    assert init_and_load(path)[1].partition("\n")[2] == expected


def test_units_below_header_row_do_not_affect_types(tmp_path):
    (path := tmp_path / "data.csv").write_text("Report\nid,mass,length\n,kg,m\nNo.,,\n1,4,5\n2,9,1\n3,2,8\n")

    assert init_and_load(path, "--header-row", "2")[1] == "id,mass,length\n1,4,5\n2,9,1\n3,2,8\n"
