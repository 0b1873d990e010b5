"""Preamble rows above a header. In these tables `/` ends a line."""

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import get_refusal_reason, ingest_bytes, read_records, write_xlsx

IDS, NAMES = "id/3/4/5", "name/Al/Bea/Cy"
AMOUNTS, CITIES, PAYMENTS = "id,amount/3,1/4,2/5,3", "name,city/Al,Rome/Bea,Oslo", "name,amount/Al,1/Bea,2/Cy,3"
PEOPLE = "id,name,amount/3,Al,1/4,Bea,2/5,Cy,3"
WIDE = "name,city,amount,a,b,c/Al,Rome,1,x,y,z/Bea,Oslo,2,x,y,z"


def build_layout(table):
    return FileLayout(tuple(map(FileField, table.partition("/")[0].split(","))))


def as_csv(lines):
    return lines.replace("/", "\n") + "\n"


def as_workbook(lines):
    return write_xlsx(A=[[cell or None for cell in line.split(",")] for line in lines.split("/")])


@pytest.mark.parametrize("serialize", [as_csv, as_workbook])
@pytest.mark.parametrize(
    ("preamble", "table"),
    [
        ("Open invoices", IDS),
        ("Customer list/", NAMES),
        ("# Exported today/# By Al", NAMES),
        ("Sales, March", AMOUNTS),
        ("Report,Sales/Year,2026/", AMOUNTS),
        ("Customers", CITIES),
        ("Customers,/,", CITIES),
        ("Region:,North", CITIES),
        ("Sales, March/", PAYMENTS),
        ("Sales/-----/Exported,today,", PEOPLE),
        ("Sales,,/2026-03-31,,/,,", PEOPLE),
        ("Sales,,", PEOPLE + "/End of report,,"),
        ("Details,Values,", "shop,units,cost/Ulm,3,1/Hof,4,2/Jena,5,3"),
        ("Report,Sales,,,,/Year,2026,,,,/,,,,,", WIDE),
    ],
)
def test_preamble_is_skipped(preamble, table, serialize):
    assert read_records(serialize(f"{preamble}/{table}"), build_layout(table)) == read_records(
        as_csv(table), build_layout(table)
    )


@pytest.mark.parametrize("serialize", [as_csv, as_workbook])
@pytest.mark.parametrize(
    ("preamble", "table"),
    [
        ("1", IDS),
        ("1/2/", IDS),
        ("A17", IDS),
        ("AB17", "code/A17/B20/C31"),
        ("NULL", IDS),
        ("Bob,NA/", PAYMENTS),
        ("Bob,", "name,city/Al,Rome/Bea,Oslo/Cy,"),
        ("Bob", NAMES),
        ("Mary Ann", NAMES),
        ("Bob/Dan/", NAMES),
        ("Smith, John", NAMES),
        ("1,9.5", AMOUNTS),
        ("1,9.5/", AMOUNTS),
        ("1,", AMOUNTS),
        (",9.5", AMOUNTS),
        ("one,9.5", AMOUNTS),
        ("Bob,Paris", CITIES),
        ("Bob,Paris/", CITIES),
        ("Bob,", "name,city/Al,/Bea,Oslo"),
        ("Mary Ann,5/", PAYMENTS),
        ("Bob,unknown", PAYMENTS),
        ("1,Bob,", PEOPLE),
        ("1,Bob", PEOPLE),
        ("Bob,Paris,,,,", WIDE),
        ("Bob,Paris,1,x,,/", WIDE),
    ],
)
def test_possible_data_above_header_is_refused(preamble, table, serialize):
    assert "row 1 looks like data" in get_refusal_reason(serialize(f"{preamble}/{table}"), build_layout(table))


def test_error_reports_row_number_below_preamble():
    assert "row 3 looks like data, but the header is below it, in row 4" in get_refusal_reason(
        as_csv(f"Sales//1,9.5/{AMOUNTS}"), build_layout(AMOUNTS)
    )


def test_short_row_is_preamble_in_csv_but_data_in_workbook():
    lines, layout = f"Sales, March/{WIDE}", build_layout(WIDE)
    assert len(read_records(as_csv(lines), layout)) == 2
    assert "row 1 looks like data" in get_refusal_reason(as_workbook(lines), layout)


def test_table_without_optional_column_is_not_preamble():
    layout = FileLayout((FileField("name"), FileField("city", optional=True)))
    assert "row 2 looks like data" in get_refusal_reason(as_csv(f"{NAMES}/{CITIES}"), layout)


@pytest.mark.parametrize("serialize", [as_csv, as_workbook, lambda lines: as_csv(lines.replace(",", ";"))])
@pytest.mark.parametrize(
    ("preamble", "expected_warning"),
    [
        ("", ""),
        (",/", ""),
        ("Bob,/", "Skipped row 1 of a.csv, as a title above the header."),
        ("/Sales/,/Region:,North//", "Skipped rows 2, 4 of a.csv, as a title above the header."),
    ],
)
def test_warning_lists_non_empty_skipped_rows(preamble, expected_warning, serialize):
    assert ingest_bytes(serialize(preamble + CITIES), build_layout(CITIES)).note == expected_warning


def test_empty_row_ends_preamble_for_any_delimiter():
    lines = as_csv(f"Year,2026//{AMOUNTS}")
    assert read_records(lines.replace(",", ";"), build_layout(AMOUNTS)) == read_records(
        as_csv(AMOUNTS), build_layout(AMOUNTS)
    )
