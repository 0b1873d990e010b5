"""Edge-case values that many cases share."""

import datetime as dt
from decimal import Decimal

STRINGS = [
    None,
    "",
    " ",
    "a",
    " Ab cD ",
    "Zoë Ünal",
    "日本語",
    "straße",
    "a\tb\n",
    'it\'s "x"; --',
    "null",
    "12",
    "-1.5",
]
PAIRS = [(None, None), ("", ""), ("a", None), (None, "b"), ("é", "日本"), ("1", "2"), (" x ", "x")]
PAIR_COLUMNS = {"a": "string", "b": "string"}

TYPED_COLUMNS = {
    "s": "string",
    "i": "int",
    "l": "long",
    "f": "float",
    "d": "double",
    "m": "decimal(9,2)",
    "b": "boolean",
}
TYPED_COLUMNS |= {"day": "date", "t": "time", "dt": "datetime", "ts": "timestamp"}
_DATETIME = dt.datetime(2021, 3, 4, 5, 6, 7, 890000)
_PRE_EPOCH_DATETIME = dt.datetime(1969, 12, 31, 23, 59)
TYPED_ROWS = [
    (None,) * len(TYPED_COLUMNS),
    (
        "é",
        7,
        8,
        1.5,
        2.75,
        Decimal("3.10"),
        True,
        _DATETIME.date(),
        _DATETIME.time(),
        _DATETIME,
        _DATETIME.replace(tzinfo=dt.UTC),
    ),
    (
        *("", -(2**31), 2**63 - 1, -3.0e38, -1e300, Decimal("-9999999.99"), False),
        *(
            _PRE_EPOCH_DATETIME.date(),
            _PRE_EPOCH_DATETIME.time(),
            _PRE_EPOCH_DATETIME,
            _PRE_EPOCH_DATETIME.replace(tzinfo=dt.UTC),
        ),
    ),
]


def repeat_for_columns(template, names=TYPED_COLUMNS):
    return "\n".join(template.replace("@", name) for name in names)
