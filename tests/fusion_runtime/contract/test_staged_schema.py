"""Deployed pipelines and staged files store a layout's fingerprint, so these values must never change."""

from dataclasses import fields, replace

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout, FormatCheck

ID = FileField("id")
AMOUNT = FileField("amount", ("Bétrag", "it's"), optional=True, decimal_mark=",")
NESTED = FileField("sku", null_values=("NA", "\\N"), file_name_pattern=r"_(\d+)", path="items.0", is_json=True)
LAYOUTS = {
    "no fields": FileLayout(()),
    "one field": FileLayout((ID,)),
    "keys of 0.2.0": FileLayout((ID, AMOUNT, FileField("day", ("Date",))), "jsonl", "\t", "windows-1252"),
    "later field keys": FileLayout((ID, NESTED)),
    "later source keys": FileLayout((NESTED, AMOUNT), tab="*", header_row=5, skip_footer=0),
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("no fields", "01682407"),
        ("one field", "36ae049f"),
        ("keys of 0.2.0", "7b829ddb"),
        ("later field keys", "4fc5b546"),
        ("later source keys", "528cac2b"),
    ],
)
def test_fingerprint_keeps_its_recorded_value(name, expected):
    assert LAYOUTS[name].fingerprint == expected


def test_format_check_does_not_change_the_fingerprint():
    checked_field = replace(ID, format_check=FormatCheck("date order", "the month first", "a", "b"))

    assert FileLayout((checked_field,)).fingerprint == FileLayout((ID,)).fingerprint


@pytest.mark.parametrize("name", [field.name for field in fields(FileField) if field.name != "format_check"])
def test_every_other_field_attribute_changes_the_fingerprint(name):
    assert FileLayout((replace(ID, **{name: "x"}),)).fingerprint != FileLayout((ID,)).fingerprint


@pytest.mark.parametrize("name", [field.name for field in fields(FileLayout) if field.name != "fields"])
def test_every_layout_attribute_changes_the_fingerprint(name):
    assert FileLayout((ID,), **{name: "x"}).fingerprint != FileLayout((ID,)).fingerprint
