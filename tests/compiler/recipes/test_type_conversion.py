import calendar
import math
import random
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import product

import pytest

from stack.compiler.recipes.date_format import parse_date_format
from stack.compiler.recipes.number_rewrites import AMBIGUOUS_MARKER, INVALID_MARKER, OVERFLOW_MARKER, build_normalizer
from stack.errors import FusionError
from stack.spec.columns import ColumnSpec
from tests.support.type_conversion import convert_cells, run_conversion_recipe
from tests.support.typing_cases import COLUMNS, NUMBER_COLUMNS, REJECTED, generate_number_texts

SAMPLE_DATETIME = datetime(2021, 11, 23, 22, 45)
# The text of `SAMPLE_DATETIME` for each format token.
FORMAT_TOKENS = (
    {"yyyy": "2021", "yy": "21", "y": "2021"},
    {"MM": "11", "M": "11", "MMM": "Nov", "MMMM": "November"},
    {"dd": "23", "d": "23"},
    {"HH:mm": "22:45", "HHmm": "2245", "h:mm a": "10:45 PM", "H:m:s": "22:45:00"},
)
SEPARATORS = {text: text.strip("'") for text in ("", *"-/. ,:;#(*+?|^_%é0$[Y", "'T'", "'at'", "'May'", "'Sun'")}


@pytest.mark.parametrize(("declaration", "cells"), COLUMNS, ids=[str(declaration) for declaration, _ in COLUMNS])
def test_local_engine_converts_or_rejects_cells(declaration, cells):
    assert convert_cells(declaration, cells) == cells


def test_random_date_format_is_rejected_or_parses_its_output():
    generator, parsed_values = random.Random(1), {}
    for _ in range(40):
        tokens = [
            generator.choice(list(choices.items()))
            for token_group in generator.sample(FORMAT_TOKENS, 4)
            for choices in (token_group, SEPARATORS)
        ]
        pattern, cell = map("".join, zip(*tokens[:-1], strict=True))
        with suppress(FusionError):
            parsed_values[pattern] = convert_cells({"type": "datetime", "format": pattern}, [cell])[cell]
    assert 20 < len(parsed_values) < 40
    assert parsed_values == dict.fromkeys(parsed_values, SAMPLE_DATETIME)


def test_date_format_regex_matches_only_calendar_days():
    regex = re.compile(parse_date_format("d.M.yyyy").regex)

    for year in (*range(1896, 1905), *range(1996, 2005), 2100, 2400):
        for month in range(14):
            day_count = calendar.monthrange(year, month)[1] if 1 <= month <= 12 else 0
            assert [day for day in range(33) if regex.fullmatch(f"{day}.{month}.{year}")] == list(
                range(1, day_count + 1)
            )


@pytest.mark.parametrize("declaration", NUMBER_COLUMNS, ids=str)
def test_recipe_agrees_with_number_normalizer(declaration):
    column = ColumnSpec.model_validate(declaration)
    normalize = build_normalizer(column)
    convert = float if column.type == "double" else Decimal
    cells = generate_number_texts(5000)
    parts = ("", "+", "-"), ("", "$"), ("0", "77", "1,234", "1.234", "1 234"), ("", ".", ",", ".5", ",5")
    cells += [
        "".join(combination) + "0" * zero_count for combination in product(*parts) for zero_count in (0, 1, 2, 3, 12)
    ]

    expected = {
        cell: REJECTED
        if text in (INVALID_MARKER, AMBIGUOUS_MARKER, OVERFLOW_MARKER) or abs(convert(text)) == math.inf
        else convert(text)
        for cell, text in zip(cells, map(normalize, cells), strict=True)
    }

    assert sum(value != REJECTED for value in expected.values()) > 100
    assert convert_cells(declaration, cells) == expected


@pytest.mark.parametrize(("precision", "scale"), [(5, 0), (7, 2), (4, 4), (20, 9)])
def test_exponent_is_exact_if_value_fits(precision, scale):
    mantissas = ("1", "-9", "1.5", "1.50", "0.25", "9.9999", "1.000001", "0.0")
    values = {f"{m}e{exponent}": Decimal(f"{m}e{exponent}") for m in mantissas for exponent in range(-10, 11)}
    # A leading zero counts as a digit.
    values = {text: value for text, value in values.items() if text != f"0.25e{precision - scale}"}

    expected = {
        text: value if abs(value) < 10 ** (precision - scale) and value == round(value, scale) else REJECTED
        for text, value in values.items()
    }

    assert convert_cells({"type": "decimal", "precision": precision, "scale": scale}, values) == expected


@pytest.mark.parametrize(
    ("declaration", "cell", "rule"),
    [
        ({"type": "double"}, "7,925", "ambiguous: its comma may be a decimal mark or group thousands"),
        ({"type": "long"}, "1.000", "ambiguous: its .000 may be a fraction or thousands"),
        ({"type": "long"}, "5.00326E+11", "a spreadsheet may have rounded"),
        ({"type": "int"}, "3e9", "too large for an int"),
        ({"type": "double", "currency": "$"}, "€5", "no symbol but its currency"),
    ],
)
def test_reject_message_names_cause(declaration, cell, rule):
    assert rule in run_conversion_recipe(ColumnSpec.model_validate(declaration), [cell])["message"][0].as_py()
