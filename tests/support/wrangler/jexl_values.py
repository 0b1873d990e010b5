"""Values of every type for the JEXL cases: a typical value first, then null, empty, unusual and boundary values."""

import datetime as dt
import struct
from decimal import Decimal
from itertools import product

from tests.support.wrangler.golden import RecipeCase

NAN, INFINITY = float("nan"), float("inf")
_DATETIMES = [
    dt.datetime(2021, 1, 31, 12, 30, 5),
    dt.datetime(2020, 2, 29, 23, 59, 59, 999000),
    dt.datetime(1969, 12, 31, 23, 59, 59, 123456),
    dt.datetime(2023, 1, 1),
]


def to_float32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


VALUES = {
    "string": ["Hello world", None, "", " \t", " a l ", "12", "Straße é"],
    "int": [3, None, 0, -1, 12, 2**31 - 1, -(2**30)],
    "long": [7, None, 0, -5, 2**31, 2**63 - 1, -(2**63)],
    "float": [to_float32(0.1), None, 0.0, -2.5, to_float32(123456789), NAN],
    "double": [2.5, None, -0.0, -1.5, 1e-4, 1e18, NAN, -INFINITY],
    "decimal": [Decimal("1.50"), None, Decimal("0.00"), Decimal("-2.00"), Decimal("9999999999.99")],
    "boolean": [True, None, False],
    "date": [*(timestamp.date() for timestamp in _DATETIMES), None],
    "time": [*(timestamp.time() for timestamp in _DATETIMES), None],
    "datetime": [*_DATETIMES, None],
    "timestamp": [*(timestamp.replace(tzinfo=dt.UTC) for timestamp in _DATETIMES), None],
}
SMALL_NUMBERS = [12, None, 0, 1, 31, 100]


def build_expression_case(expression, *kinds, rows=None, **options):
    """Build a case that evaluates `expression` over columns a, b... of the types `kinds`.

    `rows` defaults to every combination of those types' values.
    """
    kinds = kinds or ("string",)
    columns = {
        name: "decimal(12,2)" if kind == "decimal" else kind for name, kind in zip("abcdefg", kinds, strict=False)
    }
    rows = list(product(*map(VALUES.get, kinds))) if rows is None else rows
    return RecipeCase(f"set-column :out exp:{{{expression}}}\nkeep :out", rows, columns, **options)
