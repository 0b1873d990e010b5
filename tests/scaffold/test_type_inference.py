from collections import Counter

import pytest

from stack.scaffold.file_profile import ColumnProfile
from stack.scaffold.type_inference import infer_columns
from tests.support.type_conversion import convert_cells
from tests.support.typing_cases import REJECTED

STRING = {"type": "string"}


def infer_table(table, *, answers=None, prefers_point=True, reply=None):
    def prompt_user(option, question, choices):
        assert reply in choices, f"asked: {question}"
        return reply

    columns = {name: ColumnProfile(Counter(values)) for name, values in table.items()}
    return infer_columns(columns, answers or {}, prompt_user, prefers_point)


def infer_column_spec(*values, name="c", **options):
    return infer_table({name: values}, **options)[name].spec


def build_decimal(precision, scale, **keys):
    return {"type": "decimal", "precision": precision, "scale": scale, **keys}


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (["1", "-20", "0"], {"type": "long"}),
        (["1e+05", "12"], {"type": "long"}),
        (["12'345", "1,23,456", "(7)", "１２"], {"type": "long"}),
        (["500.325.510.411", "1.613"], {"type": "long", "decimal_mark": ","}),
        (["1", "2.5", "0.25", "1.5e-07", "1E-5"], {"type": "double"}),
        (["12.00", "3.00"], {"type": "double"}),
        (["(40.50)", "10.00"], {"type": "double"}),
        (["0.10000000000000001", "0.30000000000000004"], {"type": "double"}),
        (["1,234.50", "7,000"], {"type": "double", "decimal_mark": "."}),
        (["1,5", "1.234,5-"], {"type": "double", "decimal_mark": ","}),
        (["12345678901234567.89", "1.5"], build_decimal(31, 2)),
        (["-1234567890123456789012", "1"], build_decimal(29, 0)),
        (["$5", "-$0.50", "7"], build_decimal(31, 2, currency="$")),
        (["1.234,567 €", "3 €"], build_decimal(32, 3, decimal_mark=",", currency="€")),
        (["R$ 12,50"], build_decimal(31, 2, decimal_mark=",", currency="R$")),
        (["CHF 1'200.00"], build_decimal(31, 2, currency="CHF")),
        (["Rs. 500", "Rs. 1,23,456.50"], build_decimal(31, 2, decimal_mark=".", currency="Rs.")),
        (["2.5%", "10 %", "0"], {"type": "double", "percent": True}),
        (["2,5%"], {"type": "double", "decimal_mark": ",", "percent": True}),
        (["yes", "No"], {"type": "boolean"}),
        (["2021-05-03"], {"type": "date"}),
        (["2021-05-03", "2021-05-03 10:00"], {"type": "datetime"}),
        (["2021-05-03T10:00:00.1230000+02:00"], {"type": "timestamp"}),
        (["9:05"], {"type": "time"}),
        (["9:05 PM"], {"type": "time", "format": "h:mm a"}),
        (["01/02/2024", "13/02/2024"], {"type": "date", "format": "d/M/yyyy"}),
        (["25.02.24"], {"type": "date", "format": "d.M.yy"}),
        (["1/2/24 9:05", "2/13/24 10:00"], {"type": "datetime", "format": "M/d/yy H:mm"}),
        (["1/2/2024", "2/13/2024 10:00"], {"type": "datetime", "format": ["M/d/yyyy H:mm", "M/d/yyyy"]}),
        (["2/13/2024 1:00:05 pm"], {"type": "datetime", "format": "M/d/yyyy h:mm:ss a"}),
        (["03-May-2021"], {"type": "date", "format": "d-MMM-yyyy"}),
        (["2026年1月5日"], {"type": "date", "format": "yyyy年M月d日"}),
    ],
)
def test_inferred_type_reads_every_value(values, column):
    assert infer_column_spec(*values) == column
    assert REJECTED not in convert_cells(column, values).values()


@pytest.mark.parametrize(
    "values",
    [
        [],
        ["NA"],
        ["NO"],
        ["F", "T"],
        ["1", "A1"],
        ["01234", "54321"],
        ["003.0", "4.5"],
        ["345.1", "345.10"],
        ["1.9", "1.10"],
        ["1E2", "3.5"],
        ["1.2.10", "2.13.11"],
        ["1.2.10", *(f"1.{minor}" for minor in range(1, 200, 2))],
        ["192.168.100.200"],
        ["+4930123456"],
        ["(1)", "(2)"],
        ["8944500102198304826"],
        ["1." + "1" * 40],
        ["$5", "€5"],
        ["5%", "2.5"],
        ["5 kg"],
        ["2021-05-03T10:00:00.123456789"],
    ],
    ids=lambda values: str(values[:2]),
)
def test_lossy_conversion_infers_string(values):
    assert infer_column_spec(*values) == STRING


@pytest.mark.parametrize(
    ("name", "values", "column"),
    [
        ("order_id", ["17.0", "18"], {"type": "long"}),
        ("app_version", ["1.10", "2.5"], STRING),
        ("account", ["5.00326E+11", "500325510411"], STRING),
        ("gdp", ["5.00326E+11", "7"], {"type": "double"}),
        ("weight", ["1.10", "1.25", "7.5", "1.0"], {"type": "double"}),
        ("phone", ["612 345 678"], STRING),
        ("status_code", ["11", "200"], {"type": "long"}),
        ("price", ["12.5", "12.50"], {"type": "double"}),
        ("amount", ["1234567890123456789"], {"type": "long"}),
        ("amount", ["9234567890123456789"], build_decimal(29, 0)),
    ],
)
def test_column_name_distinguishes_code_from_quantity(name, values, column):
    assert infer_column_spec(*values, name=name) == column


def test_null_markers_are_inferred_for_typed_columns():
    assert infer_column_spec("1", "NA", "-", "NA") == {"type": "long", "null_values": ["-", "NA"]}
    assert infer_column_spec("2026-01-05", "NULL") == {"type": "date", "null_values": ["NULL"]}
    assert infer_column_spec("US", "NA") == STRING
    assert infer_column_spec("US", "\\N") == {"type": "string", "null_values": ["\\N"]}


def test_ambiguous_column_prompts_user():
    assert infer_column_spec("01/02/2024", reply="day-first")["format"] == "d/M/yyyy"
    assert infer_column_spec("01/02/2024", reply="month-first")["format"] == "M/d/yyyy"
    assert infer_column_spec("1,234", reply="comma") == {"type": "double", "decimal_mark": ","}
    assert infer_column_spec("1,234", reply="point") == {"type": "long"}
    assert infer_column_spec("1.234", prefers_point=False, reply="comma") == {"type": "long", "decimal_mark": ","}


def test_decimal_mark_option_applies_unless_contradicted():
    answers = {"decimal-mark": "comma"}

    assert infer_column_spec("1.613", "575", answers=answers) == {"type": "long", "decimal_mark": ","}
    assert infer_column_spec("575", answers=answers) == {"type": "long", "decimal_mark": ","}
    assert infer_column_spec("52.5163", "1.613", answers=answers) == {"type": "double"}


def test_other_columns_resolve_ambiguous_column():
    table = {"ordered": ["01/02/2024"], "paid": ["02/13/2024"], "units": ["1.613"], "weight": ["2,5"]}

    inferred_columns = infer_table(table)

    assert inferred_columns["ordered"].spec["format"] == "M/d/yyyy"
    assert inferred_columns["units"].spec == {"type": "long", "decimal_mark": ","}


def test_type_mismatches_are_reported():
    inferred_columns = infer_table({"few": ["1"] * 99 + ["oops"], "many": ["1"] * 9 + ["oops"]})

    assert inferred_columns["few"].notes == ("is inferred as long, which rejects 1 of its cells, such as 'oops'",)
    assert inferred_columns["many"].notes == (
        "is inferred as string, and would be long except for 1 of its cells, such as 'oops'",
    )


def test_assumed_decimal_point_is_reported():
    inferred_column = infer_table({"units": ["1.613", "575"]})["units"]

    assert inferred_column.spec == {"type": "double"}
    assert "--decimal-mark comma" in inferred_column.notes[0]
