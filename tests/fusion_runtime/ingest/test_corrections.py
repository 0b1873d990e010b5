import csv
import io
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_runtime.contract.staged_schema import FileField, build_revision_id
from fusion_runtime.ingest.corrections import apply_patches, read_correction
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.rejects_csv import MASK, RejectedRow, write_rejects
from fusion_runtime.ingest.spreadsheet_cells import escape_formulas, unescape_formulas
from tests.support.ingestion import PEOPLE_LAYOUT, UPLOAD_ID, collect_records, ingest_bytes, read_records

HEADER = "id,full_name,amount\n"
ORIGINAL = HEADER + "1,Ann,5\n2,Bob,oops\n3,Cy\n"
REVISION_ID = build_revision_id(UPLOAD_ID, 1)


def build_rejects_csv(original, numbers, layout=PEOPLE_LAYOUT, sensitive=frozenset(), upload_id=UPLOAD_ID):
    rows = ingest_bytes(original, layout).batches.read_all().sort_by("_record").to_pylist()
    rejects = [
        RejectedRow(upload_id, "a.csv", number, "amount is not a number", rows[number - 1]) for number in numbers
    ]
    write_rejects(rejects, layout, output := io.BytesIO(), sensitive)
    return output.getvalue().decode()


def patch_upload(original, *corrections, layout=PEOPLE_LAYOUT, record_numbers=None):
    patches = [read_correction(ingest_bytes(text, layout))[UPLOAD_ID] for text in corrections]
    return apply_patches(
        ingest_bytes(original, layout).batches,
        patches,
        layout=layout,
        upload_id=REVISION_ID,
        record_numbers=record_numbers,
    )


def test_rejects_use_source_delimiter_and_include_reasons():
    assert build_rejects_csv(ORIGINAL, [2, 3], replace(PEOPLE_LAYOUT, delimiter=";")).splitlines() == [
        "id;full_name;amount;_file;_record;_rule;_upload;_malformed",
        f"2;Bob;oops;a.csv;2;amount is not a number;{UPLOAD_ID};",
        f";;;a.csv;3;amount is not a number;{UPLOAD_ID};3,Cy",
    ]


def test_non_ascii_rejects_start_with_bom():
    assert build_rejects_csv(HEADER + "1,Zoë,x\n", [1]).startswith("\ufeffid,")


def test_corrected_rows_replace_records_under_revision_id():
    correction = (
        build_rejects_csv(ORIGINAL, [2, 3], upload_id=REVISION_ID).replace("oops", "7").replace("\n,,,", "\n3,Cy,9,")
    )
    assert ingest_bytes(correction).is_correction
    assert not ingest_bytes(ORIGINAL).is_correction
    assert collect_records(patch_upload(ORIGINAL, correction)) == [
        ("1", "Ann", "5"),
        ("2", "Bob", "7"),
        ("3", "Cy", "9"),
    ]
    table = patch_upload(ORIGINAL, correction, record_numbers=[3]).batches.read_all()
    assert table.select(["_upload", "_record"]).to_pylist() == [{"_upload": REVISION_ID, "_record": 3}]


def test_corrections_apply_in_order_with_distinct_digests():
    first, second = (build_rejects_csv(ORIGINAL, [2]).replace("oops", amount) for amount in "78")
    assert collect_records(patch_upload(ORIGINAL, first, second))[1] == ("2", "Bob", "8")
    assert (
        patch_upload(ORIGINAL, first).digest
        == patch_upload(ORIGINAL, first).digest
        != patch_upload(ORIGINAL, second).digest
    )


def test_unedited_row_keeps_earlier_correction():
    rejects = build_rejects_csv(ORIGINAL, [2, 3], sensitive={"full_name"})
    first, second = rejects.replace("oops", "7"), rejects.replace("\n,,,", "\n3,Cy,9,")
    assert collect_records(patch_upload(ORIGINAL, first, second))[1:] == [("2", "Bob", "7"), ("3", "Cy", "9")]


def test_jsonl_source_accepts_corrections():
    layout, original = replace(PEOPLE_LAYOUT, format="jsonl"), '{"id": 1, "full_name": "a", "amount": "oops"}'
    correction = build_rejects_csv(original, [1], layout).replace("oops", "7")
    assert collect_records(patch_upload(original, correction, layout=layout)) == [("1", "a", "7")]


def test_masked_cell_keeps_value_unless_edited():
    text = build_rejects_csv(ORIGINAL, [2, 3], sensitive={"full_name"})
    assert "Bob" not in text
    assert "Cy" not in text
    assert collect_records(patch_upload(ORIGINAL, text.replace("oops", "7")))[1:] == [("2", "Bob", "7"), "3,Cy"]
    assert collect_records(patch_upload(ORIGINAL, text.replace(MASK, "Rob", 1)))[1] == ("2", "Rob", "oops")


def test_sensitive_cell_is_masked_in_error():
    reject = RejectedRow("", "", 1, "cannot parse 'BOB'", {"full_name": " Bob"})
    assert reject.mask_cells({"full_name"}).rule == f"cannot parse '{MASK}'"


def test_substring_of_sensitive_cell_is_masked_in_error():
    reject = RejectedRow("", "", 1, "Column 'id' cannot be \"6789x\"", {"id": "1", "ssn": "id 123-45-6789X"})
    assert reject.mask_cells({"ssn"}).rule == f"Column 'id' cannot be \"{MASK}\""


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text("=+-@'\" 1.,;\t\nx", max_size=8))
def test_formula_escaping_is_safe_and_reversible(cell):
    escaped_cell = escape_formulas(["a", cell, "1"])[1]
    assert unescape_formulas(escaped_cell) == cell
    for fragment in re.split("[,;\t\n]", escaped_cell):
        assert not re.match(r'[ "]*[=+\-@]', fragment) or re.fullmatch(r"[+-]1+(\.1+)?", fragment.lstrip(' "'))


def test_unedited_rejects_change_nothing():
    original = HEADER + '007,"=cmd|\' /C calc\'!A0",-1.5\n\'=x,"a\n""b"";@c", 2 \n+1,short\n'
    text = build_rejects_csv(original, [1, 2, 3])
    assert "007,'=cmd|' /C calc'!A0,-1.5," in text
    assert collect_records(patch_upload(original, text)) == read_records(original)


def save_as_excel_csv(text, **changes):
    rows = list(csv.DictReader(io.StringIO(text)))
    writer = csv.DictWriter(output := io.StringIO(), rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(row | changes for row in rows)
    return output.getvalue().encode("utf-8-sig")


@pytest.mark.parametrize(
    ("cell", "saved_cell"),
    [
        ("007", "7"),
        ("1.50", "1,5"),
        ("500325510411", "5,00326E+11"),
        ("4111111111111119", "4111111111111110"),
        ("03-05-2021 3:01", "03/05/2021 03:01"),
        ("2021-05-03 03:01:22", "5/3/2021 3:01"),
        ("true", "TRUE"),
    ],
)
def test_cell_reformatted_by_spreadsheet_keeps_value(cell, saved_cell):
    original = f"{HEADER}{cell},a,oops\n"
    correction = save_as_excel_csv(build_rejects_csv(original, [1]), id=saved_cell, amount="7")
    assert collect_records(patch_upload(original, correction)) == [(cell, "a", "7")]


@pytest.mark.parametrize(
    ("column", "cell", "edited_text"),
    [
        ("amount", "007", "7"),
        ("amount", "03/05/2021", "03-05-2021"),
        ("id", "03-05-2021", "05-03-2021"),
        ("id", "03-05-1921", "03-05-2021"),
        ("id", "500325510411", "500325510412"),
        ("id", "4111111111111119", "4111111111111118"),
    ],
)
def test_user_edit_is_applied(column, cell, edited_text):
    original = f"{HEADER}{cell},a,{cell}\n"
    correction = save_as_excel_csv(build_rejects_csv(original, [1]), **{column: edited_text})
    assert collect_records(patch_upload(original, correction)) == [
        (edited_text, "a", cell) if column == "id" else (cell, "a", edited_text)
    ]


@pytest.mark.parametrize(
    ("change", "expected_reason"),
    [
        (lambda text: text + "4,Di,1,,,,,\n", "new rows belong in a separate file"),
        (lambda text: text + "4,Di\n", "row 3 of the corrections does not match"),
        (lambda text: text + text.splitlines()[1].replace("oops", "7"), "two different rows for record 2"),
        (lambda text: text.replace("a.csv,2", "a.csv,9"), "record 9, which the original file does not have"),
        (lambda text: text.replace("3,Cy", "3,Cy,9"), "enter its cells in their own columns"),
        (lambda text: text.replace("amount,_file", "x,_file"), "lacks column 'amount'"),
        (lambda text: text.splitlines()[0], "no rows"),
    ],
)
def test_invalid_correction_is_refused(change, expected_reason):
    with pytest.raises(InvalidFileError, match=expected_reason):
        collect_records(patch_upload(ORIGINAL, change(build_rejects_csv(ORIGINAL, [2, 3]))))


def test_layout_keys_do_not_apply_to_corrections():
    layout = replace(PEOPLE_LAYOUT, header_row=2, skip_footer=1)
    original = f"Report\n{ORIGINAL}End\n"

    corrections = build_rejects_csv(original, [2], layout).replace("oops", "7")

    assert collect_records(patch_upload(original, corrections, layout=layout)) == [
        ("1", "Ann", "5"),
        ("2", "Bob", "7"),
        "3,Cy",
    ]


@pytest.mark.parametrize(
    ("rejected_line", "edited_text"), [("Total,,13", "3,Total,13"), ('3,"a "b" c",1', '3,"a ""b"" c",1')]
)
def test_total_or_misquoted_row_can_be_corrected(rejected_line, edited_text):
    original = f"{HEADER}1,Ann,5\n2,Bob,8\n{rejected_line}\n"

    corrections = build_rejects_csv(original, [3]).replace("\n,,,", f"\n{edited_text},")

    assert read_records(original)[2] == rejected_line
    assert collect_records(patch_upload(original, corrections))[2] == tuple(next(csv.reader([edited_text])))


def test_corrections_skip_total_detection():
    original = HEADER + "x,Ann,125\nx,Bob,311\nx,Cy,7\n"

    corrections = build_rejects_csv(original, [1, 2, 3]).replace("x,Cy,7", ",Total,436")

    assert collect_records(patch_upload(original, corrections))[2] == (None, "Total", "436")


def test_null_value_in_correction_is_null():
    layout = replace(PEOPLE_LAYOUT, fields=tuple(replace(field, null_values=("NA",)) for field in PEOPLE_LAYOUT.fields))

    corrections = build_rejects_csv(ORIGINAL, [2], layout).replace("oops", "NA")

    assert collect_records(patch_upload(ORIGINAL, corrections, layout=layout))[1] == ("2", "Bob", None)


def test_corrected_rows_keep_original_file_name_value():
    layout = replace(
        PEOPLE_LAYOUT, fields=(FileField("source", file_name_pattern=r"^(\w)\.csv"), *PEOPLE_LAYOUT.fields)
    )
    rejects = build_rejects_csv(ORIGINAL, [2, 3], layout).replace("oops", "7")

    def apply_corrections(text):
        patches = [read_correction(ingest_bytes(text, layout, file_name="corrected.csv"))[UPLOAD_ID]]
        return collect_records(
            apply_patches(ingest_bytes(ORIGINAL, layout).batches, patches, layout=layout, upload_id=REVISION_ID)
        )[1:]

    assert apply_corrections(rejects) == [("a", "2", "Bob", "7"), "3,Cy"]
    assert apply_corrections(rejects.replace("\na,,,,", "\na,3,Cy,9,"))[1] == ("a", "3", "Cy", "9")
