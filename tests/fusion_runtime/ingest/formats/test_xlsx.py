import io
import re
import zipfile
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.table import Table

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.formats.xlsx import workbook_limits, workbook_package
from fusion_runtime.ingest.reader import ingest_rows
from tests.support.ingestion import (
    PEOPLE_LAYOUT,
    collect_records,
    get_refusal_reason,
    ingest_bytes,
    read_records,
    write_xlsx,
)

HEADER = ["id", "full_name", "amount"]
ONE_COLUMN_LAYOUT = FileLayout((FileField("x"),))


def test_workbook_matches_equivalent_csv():
    table = [["Sales"], [], ["Amount", "Full name", "ID"], [7.25, 'a,\n"b"', 1, "a note"], [], [None, "NA", 2]]
    data = write_xlsx(Cover=[["Read me"]], Data=[*table, [None, "Total", 3]])
    assert read_records(data) == [("1", 'a,\n"b"', "7.25"), ("2", "NA", None), ",Total,3"]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (0.1 + 0.2, "0,3"),
        (1e-7, "0,0000001"),
        (500325510411.0, "500325510411"),
        (1e20, "100000000000000000000"),
        ("1.5", "1.5"),
        (True, "true"),
        ("#N/A", "#N/A"),
        (date(2024, 2, 1), "2024-02-01"),
        (datetime(2024, 2, 1), "2024-02-01T00:00:00"),
        (time(3, 1), "03:01:00"),
        (timedelta(hours=26), "26:00:00"),
    ],
)
def test_typed_cells_are_formatted_for_column(cell, text):
    assert read_records(write_xlsx(A=[["x"], [cell]]), FileLayout((FileField("x", decimal_mark=","),))) == [(text,)]


def edit_parts(data, edit_part, compression=zipfile.ZIP_STORED):
    """Rewrite the package. `edit_part` maps a part's name and XML to the new name and XML."""
    original = zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name in original.namelist():
            archive.writestr(*edit_part(name, original.read(name).decode()))
    return file.getvalue()


def replace_xml(data, pattern, replacement):
    edited = edit_parts(data, lambda name, xml: (name, re.sub(pattern, replacement, xml)))
    assert edited != edit_parts(data, lambda name, xml: (name, xml))
    return edited


def build_formatted_cell(value, number_format):
    return write_xlsx(lambda workbook: setattr(workbook["A"]["A2"], "number_format", number_format), A=[["x"], [value]])


def build_merged_sheet(rows, *ranges):
    return write_xlsx(lambda workbook: [workbook["A"].merge_cells(element) for element in ranges], A=rows)


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (123, "00000", "00123"),
        (21390001, "00000\\-0000", "021390001"),
        (1234567, "000-00-0000", "001234567"),
        (7, '"INV-"0000;@', "0007"),
        (2139, "[<=99999]00000;00000\\-0000", "02139"),
        (21390001, "[<=99999]00000;00000\\-0000", "021390001"),
        (1.5, "000", "1.5"),
        (5, "0.00", "5"),
        (1234.5, "G/標準", "1234.5"),
        (5, "#,##0", "5"),
        (0.025, "0.0%", "0.025"),
        (46113, 'yyyy"年"m"月"d"日"', "2026-04-01"),
        (46113, '[$-411]ggge"年"m"月"d"日"', "2026-04-01"),
        (46113, 'd mmm yyyy" (sh)"', "2026-04-01"),
        (46113, "m/d/yy h:mm", "2026-04-01T00:00:00"),
        (2, "[h]:mm:ss", "48:00:00"),
    ],
)
def test_number_format_affects_only_dates_and_leading_zeros(value, number_format, expected):
    assert read_records(build_formatted_cell(value, number_format), ONE_COLUMN_LAYOUT) == [(expected,)]


@pytest.mark.parametrize("format_id", [27, 31, 57])
def test_east_asian_built_in_formats_are_dates(format_id):
    data = replace_xml(build_formatted_cell(46113, "mm-dd-yy"), 'numFmtId="14"', f'numFmtId="{format_id}"')
    assert read_records(data, ONE_COLUMN_LAYOUT) == [("2026-04-01",)]


def test_1904_date_system_is_applied():
    rows = [["x"], [date(2024, 2, 1)], [datetime(2024, 2, 2)]]
    data = write_xlsx(lambda workbook: setattr(workbook, "epoch", CALENDAR_MAC_1904), A=rows)
    assert read_records(data, ONE_COLUMN_LAYOUT) == [("2024-02-01",), ("2024-02-02T00:00:00",)]


def test_large_integer_keeps_all_digits():
    assert read_records(
        replace_xml(write_xlsx(A=[["x"], [77]]), "<v>77<", "<v>1234567890123456789<"), ONE_COLUMN_LAYOUT
    ) == [("1234567890123456789",)]


def test_number_in_cdata_section_is_read():
    assert read_records(
        replace_xml(write_xlsx(A=[["x"], [77]]), "<v>77<", "<v>4<![CDATA[2]]><"), ONE_COLUMN_LAYOUT
    ) == [("42",)]


def test_character_escapes_are_decoded():
    data = write_xlsx(A=[["x"], ["1 Mill Lane_x000D_\nAshby"], ["a_x005F_x000D_"]])
    assert read_records(data, ONE_COLUMN_LAYOUT) == [("1 Mill Lane\nAshby",), ("a_x000D_",)]


def convert_to_strict(name, xml):
    xml = xml.replace("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml")
    return name, xml.replace("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument")


def relocate_parts(name, xml):
    return name.replace("xl/", "Book/").replace("workbook", "main"), re.sub(
        r"workbook(?=\.xml)", "main", xml.replace("xl/", "book/")
    )


def remove_references(name, xml):
    return name, re.sub(r' r="\w+"', "", xml)


def add_namespace_prefix(name, xml):
    if "spreadsheetml/2006/main" not in xml:
        return name, xml
    return name, re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace('xmlns="', 'xmlns:x="')


@pytest.mark.parametrize("edit_part", [convert_to_strict, relocate_parts, remove_references, add_namespace_prefix])
def test_package_variants_give_same_records(edit_part):
    assert read_records(edit_parts(build_formatted_cell(123, "00000"), edit_part), ONE_COLUMN_LAYOUT) == [("00123",)]


def test_merged_value_fills_range():
    layout = FileLayout(tuple(map(FileField, ["region", "shop", "opens", "closes"])))
    rows = [["Shops"], [], ["region", "shop", "opens", "closes"], ["N", "a", "9h", "17h"], [None, "b", "shut"]]
    data = build_merged_sheet([*rows, ["S", "c", "8h", "16h"], []], "A1:D2", "A4:A5", "C5:D5", "A6:A7", "B6:B7")
    assert read_records(data, layout) == [("N", "a", "9h", "17h"), ("N", "b", "shut", "shut"), ("S", "c", "8h", "16h")]


def test_merged_header_is_read_once():
    rows = [[None, "id", "full_name", None, "Sales"], [None, None, None, None, "amount"], [None, 1, "a", None, 2]]
    assert read_records(build_merged_sheet(rows, "B1:B2", "C1:D2", "E1:F1", "C3:D3")) == [("1", "a", "2")]


def test_full_width_merged_label_is_not_duplicated():
    table = [[None, *row] for row in (HEADER, [1, "a", 2], ["North"], [3, "b", 4])]
    data = build_merged_sheet([["Title"], [], *table], "B5:D5")
    assert str(read_records(data, replace(PEOPLE_LAYOUT, header_row=3))).count("North") == 1


def test_table_totals_row_is_skipped_with_warning():
    rows = [HEADER, [1, "a", 2], [3, "b", 4], [2, "Mean", 3]]
    data = write_xlsx(
        lambda workbook: workbook["A"].add_table(Table(displayName="t", ref="A1:C4", totalsRowCount=1)), A=rows
    )
    assert (
        read_records(data)
        == read_records(data, replace(PEOPLE_LAYOUT, skip_footer=1))
        == [("1", "a", "2"), ("3", "b", "4")]
    )
    assert "row 4 of sheet 'A', a table's totals row" in ingest_bytes(data).note


def test_rows_above_table_are_skipped_with_warning():
    rows = [[7, "parameters", 8], HEADER, [1, "a", 2]]
    assert "row 1 looks like data" in get_refusal_reason(write_xlsx(A=rows))
    data = write_xlsx(lambda workbook: workbook["A"].add_table(Table(displayName="t", ref="A2:C3")), A=rows)
    assert read_records(data) == [("1", "a", "2")]
    assert "above its table, which starts in row 2" in ingest_bytes(data).note


def test_footnote_below_table_is_rejected_and_appended_row_loads():
    rows = [HEADER, [1, "a", 20], [2, "b", 35], [3, "c", 17], [4, "d", 9]]
    data = write_xlsx(lambda workbook: workbook["A"].add_table(Table(displayName="t", ref="A1:C4")), A=rows)
    assert read_records(data)[-1] == ("4", "d", "9")
    data = write_xlsx(
        lambda workbook: workbook["A"].add_table(Table(displayName="t", ref="A1:C5")), A=[*rows, ["draft"]]
    )
    assert read_records(data)[-2:] == [("4", "d", "9"), "draft,,"]


def test_tab_selects_one_sheet_or_all():
    sheets = {"Cover": [["Read me"]], "Jan": [HEADER, [1, "a", 2]], "Feb": [HEADER[::-1], [4, "b", 3]]}
    data = write_xlsx(
        lambda workbook: setattr(workbook["Old"], "sheet_state", "hidden"), **sheets, Old=[HEADER, [5, "c", 6]]
    )
    assert read_records(data, replace(PEOPLE_LAYOUT, tab="feb")) == [("3", "b", "4")]
    assert read_records(data, replace(PEOPLE_LAYOUT, tab="Old")) == [("5", "c", "6")]
    assert read_records(data, replace(PEOPLE_LAYOUT, tab="*")) == [("1", "a", "2"), ("3", "b", "4")]
    assert re.search("'Cover'.*hidden sheet 'Old'", ingest_bytes(data, replace(PEOPLE_LAYOUT, tab="*")).note)
    assert "only sheets 'Cover', 'Jan', 'Feb', 'Old'" in get_refusal_reason(data, replace(PEOPLE_LAYOUT, tab="Mar"))
    assert "sheet 'Cover'" in get_refusal_reason(data, replace(PEOPLE_LAYOUT, tab="Cover"))


@pytest.mark.parametrize("tab", ["", "*"])
def test_sheet_with_most_columns_is_refused_and_others_warn(tab):
    layout, table = replace(PEOPLE_LAYOUT, tab=tab), [HEADER, [1, "a", 2]]
    expected_reason = get_refusal_reason(
        write_xlsx(Jan=table, Feb=[["id", "full_name", "amount EUR"], [3, "b", 4]]), layout
    )
    assert re.search("sheet 'Feb'.*lacks column 'amount'.*`tab`", expected_reason)
    assert "Skipped sheet 'Sums'" in ingest_bytes(write_xlsx(Jan=table, Sums=[["amount"], [2]], Empty=[]), layout).note


def test_sheet_with_half_of_columns_is_refused_only_at_full_width():
    layout, table = FileLayout((FileField("id"), FileField("amount"))), [["id", "amount"], [1, 2]]
    assert "sheet 'Feb'" in get_refusal_reason(write_xlsx(Jan=table, Feb=[["id", "amount EUR"], [3, 4]]), layout)
    assert read_records(write_xlsx(Jan=table, Sums=[["amount"], [2]]), layout) == [("1", "2")]


def test_sheet_with_header_below_header_row_is_refused():
    data = write_xlsx(Jan=[HEADER, [1, "a", 2]], Feb=[["Title"], HEADER, [3, "b", 4]])
    assert "sheet 'Feb'" in get_refusal_reason(data, replace(PEOPLE_LAYOUT, tab="*", header_row=1))


def test_header_row_counts_empty_rows():
    data = write_xlsx(A=[[], [], [None, 9, "z", 9], [None, *HEADER], [None, 1, "a", 2]])
    assert read_records(data, replace(PEOPLE_LAYOUT, header_row=4)) == [("1", "a", "2")]


def test_placeholder_zero_is_not_formula_result():
    data = write_xlsx(A=[HEADER, [1, "a", "=1+1"]])
    assert "formulas without values" in get_refusal_reason(replace_xml(data, r"<v ?/>|<v></v>", "<v>0</v>"))
    assert read_records(replace_xml(data, r"<v ?/>|<v></v>", "<v>2</v>")) == [("1", "a", "2")]
    assert read_records(write_xlsx(A=[HEADER, [1, "a", 2]], Sums=[["Sum", "=1+1"]])) == [("1", "a", "2")]


def test_second_matching_sheet_is_refused_unless_hidden():
    sheets = {"Jan": [HEADER, [1, "a", 2]], "Feb": [HEADER, [3, "b", 4]]}
    assert "'Jan' and 'Feb'" in get_refusal_reason(write_xlsx(**sheets))
    assert read_records(write_xlsx(lambda workbook: setattr(workbook["Feb"], "sheet_state", "hidden"), **sheets)) == [
        ("1", "a", "2")
    ]


def test_invalid_workbook_is_refused_with_reason():
    assert "lacks column 'amount'" in get_refusal_reason(write_xlsx(Cover=[["x"]], A=[HEADER[:2]]))
    assert "formulas without values" in get_refusal_reason(write_xlsx(A=[HEADER, [1, "a", "=1+1"]]))
    assert "corrupt" in get_refusal_reason(write_xlsx(A=[HEADER])[:-40])


@pytest.mark.parametrize(
    ("name", "expected_reason"), [("a.csv", "not an .xlsx"), ("xl/workbook.xml", "uncompressed workbook is over")]
)
def test_non_workbook_or_oversized_archive_is_refused(name, expected_reason, monkeypatch):
    monkeypatch.setattr(workbook_package, "MAX_WORKBOOK_BYTES", 1000)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, " " * 1001)
    assert expected_reason in get_refusal_reason(file.getvalue())


def insert_xml(before, xml, compression=zipfile.ZIP_STORED):
    data = write_xlsx(A=[HEADER, [1, "a", 2]])
    return edit_parts(data, lambda name, part: (name, part.replace(before, xml + before)), compression)


def test_oversized_xml_is_refused_before_parsing():
    element_count = 700_000
    assert "200 times" in get_refusal_reason(insert_xml("</sheetData>", "<row/>" * element_count, zipfile.ZIP_DEFLATED))
    assert "500,000 tags" in get_refusal_reason(insert_xml("</cellXfs>", "<xf/>" * element_count))
    rows_without_references = "<row>" + "<c/>" * 16000 + "</row>" + "<row/>" * 1000
    assert "10,000,000 cells" in get_refusal_reason(insert_xml("</sheetData>", rows_without_references))
    assert "corrupt" in get_refusal_reason(insert_xml("<workbook ", '<!DOCTYPE a [<!ENTITY b "c">]>'))


def test_repeated_long_shared_string_is_refused_before_copying():
    data = insert_xml("</sheetData>", '<row><c t="s"><v>0</v></c></row>' * 1000)
    with zipfile.ZipFile(file := io.BytesIO(data), "a") as archive:
        archive.writestr("xl/long.xml", f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>")
    relationship = '<Relationship Id="s" Type="a/sharedStrings" Target="long.xml"/>'
    data = replace_xml(file.getvalue(), r"(?=<Relationship )(?<=relationships\">)", relationship)
    assert "the text of the workbook's cells is over" in get_refusal_reason(data)


def test_overlapping_merged_ranges_are_bounded():
    merges = '<mergeCell ref="A1:XFD1048576"/>' * 100
    data = write_xlsx(lambda workbook: workbook["A"].cell(1000, 1000, "x"), A=[HEADER])
    assert "merged ranges" in get_refusal_reason(
        replace_xml(data, "</sheetData>", f"</sheetData><mergeCells>{merges}</mergeCells>")
    )


def test_sheet_over_row_limit_is_refused(monkeypatch):
    monkeypatch.setattr(workbook_limits, "_MAX_ROWS", 2)
    assert len(read_records(write_xlsx(A=[HEADER, [1, "a", 2]]))) == 1
    assert "over 2 rows" in get_refusal_reason(write_xlsx(A=[HEADER, [1, "a", 2], [3, "b", 4]]))


def test_distant_cell_is_refused_only_if_populated_and_read():
    sheets = {"A": [HEADER, [1, "a", 2]], "B": []}
    data = write_xlsx(lambda workbook: workbook["B"].cell(100_000, 16384, "x"), **sheets)
    assert "sheet 'B': its cells span 100,000 rows and 16,384 columns" in get_refusal_reason(data)
    assert read_records(data, replace(PEOPLE_LAYOUT, tab="A")) == [("1", "a", "2")]
    data = write_xlsx(lambda workbook: setattr(workbook["A"].cell(100_000, 16384), "number_format", "0.0"), **sheets)
    assert read_records(data) == [("1", "a", "2")]


def test_google_sheet_accepts_ragged_rows():
    def ingest_values(values):
        return ingest_rows(values, layout=PEOPLE_LAYOUT, upload_id="u", file_name="f")

    values = [["Title"], HEADER, [1, "a"], [], [2, "", 1.5]]
    assert collect_records(ingest_values(values)) == [("1", "a", None), ("2", None, "1.5")]
    assert ingest_values(values).digest == ingest_values(values).digest != ingest_values(values[:-1]).digest


def test_invalid_second_matching_sheet_is_refused():
    data = write_xlsx(March=[HEADER, [1, "a", 2]], April=[[2, "b", 3], HEADER], Empty=[], Sums=[["amount"], [5]])
    assert "sheet 'April': row 1 looks like data" in get_refusal_reason(data)
    assert "'id' twice" in get_refusal_reason(
        write_xlsx(March=[HEADER, [1, "a", 2]], April=[[*HEADER, "id"], [2, "b", 3, 2]])
    )
