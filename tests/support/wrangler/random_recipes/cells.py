"""Synthetic cells: mostly valid for their column, and sometimes invalid."""

import datetime as dt
import json
from decimal import Decimal

from tests.support.wrangler.jexl_values import to_float32

INVALID_VALUES = [
    None,
    None,
    "",
    "",
    " ",
    "NA",
    "null",
    " 7 ",
    "-",
    "x",
    "12d",
    "1,5",
    "1e3",
    "NaN",
    "٤٢",
    "Ünï ß",
    "a\tb",
    '"q"',
]
RARE_INVALID_VALUES = [
    "😀 ok",
    "line\n",
    "a\r\nb",
    "9223372036854775808",
    "\u00a0",
    "İΣ",
    "it's",
    "${a}",
    "\\",
    "0x1F",
    "%",
]
WORDS = ["apple", "Banana", "NEW YORK", "o'neil", "van der Berg", "São Paulo", " padded ", "a-b_c", "A1", "東京", "x,y"]
DATE_PATTERNS = {
    "yyyy-MM-dd": "%Y-%m-%d",
    "dd/MM/yyyy": "%d/%m/%Y",
    "yyyy-MM-dd HH:mm:ss": "%Y-%m-%d %H:%M:%S",
    "dd-MM-yyyy H:mm": "%d-%m-%Y %H:%M",
    "MM/dd/yy hh:mm a": "%m/%d/%y %I:%M %p",
    "dd MMM yyyy HH:mm": "%d %b %Y %H:%M",
}
TYPES = {kind: kind for kind in ("int", "long", "double", "float", "boolean", "date", "time", "datetime", "timestamp")}
TYPES["decimal"] = "decimal(12,2)"


def generate_datetime(rng):
    day = dt.datetime(rng.choice([1969, 1999, 2020, 2021, 2024]), 1, 1) + dt.timedelta(
        rng.choice([0, 30, 59, rng.randrange(365)])
    )
    return day + dt.timedelta(seconds=rng.choice([0, 86399, rng.randrange(86400)]))


def _generate_integer(rng, bits):
    boundary_values = [0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))] if rng.random() < 0.1 else [0, 1, 2, 10, 100]
    return rng.choice([rng.choice(boundary_values), rng.randint(-9, 99), rng.randint(0, 99999)])


def _generate_float(rng):
    typical_values = [0.0, 1.0, 2.5, round(rng.uniform(-50, 500), 2), round(rng.uniform(0, 9), 1), rng.uniform(0, 1e8)]
    return rng.choice([1e-5, -0.0, 1e15, float("nan"), float("inf")] if rng.random() < 0.05 else typical_values)


def _generate_json(rng):
    fields = {
        "id": rng.randint(0, 99),
        "name": rng.choice([*WORDS, None]),
        "price": rng.choice([1.5, 20, "3"]),
        "tags": rng.sample(["a", "b", "é"], rng.randrange(3)),
        "geo": {"lat": 1.25, "ok": True},
    }
    return json.dumps({key: value for key, value in fields.items() if rng.random() < 0.9}, ensure_ascii=False)


STRING_GENERATORS = {
    "words": lambda r: r.choice(WORDS),
    "digits": lambda r: str(_generate_integer(r, 32)),
    "amount": lambda r: r.choice([f"{r.uniform(-50, 5000):.2f}", str(r.randrange(100)), f"{r.random():.3f}"]),
    "money": lambda r: f"{r.choice(['$', '$', '-$', ''])}{r.uniform(0, 5000):,.2f}",
    "flag": lambda r: r.choice(["true", "false", "TRUE", "yes", "0"]),
    "list": lambda r: r.choice(",,;|").join(r.choices(["a", "bb", "", "1", "é", " c", '"d,e"'], k=r.randint(1, 4))),
    "email": lambda r: r.choice(["ann@example.com", "b.c+d@mail.example.org", "Ann <a@example.com>", "a@b@c"]),
    "url": lambda r: r.choice(["https://example.com/a b?q=1&r=%C3%A9#top", "http://u@example.org:8080", "a+b%20c"]),
    "card": lambda r: r.choice(["4111111111111111", "378282246310005", "123-45-6789", "10.0.0.1"]),
    "epoch": lambda r: str(r.randrange(10 ** r.choice([10, 13]))),
    "json": _generate_json,
    "xml": lambda r: f"<r><id>{r.randrange(9)}</id><name>{r.choice(WORDS)}</name></r>",
    **{name: lambda r, form=form: generate_datetime(r).strftime(form) for name, form in DATE_PATTERNS.items()},
}
_TYPED_GENERATORS = {
    "int": lambda r: _generate_integer(r, 32),
    "long": lambda r: _generate_integer(r, r.choice([32, 32, 40, 64])),
    "double": _generate_float,
    "float": lambda r: to_float32(_generate_float(r)),
    "decimal": lambda r: Decimal(r.choice([0, 100, r.randint(-999, 99999)])).scaleb(-2),
    "boolean": lambda r: r.random() < 0.5,
    "date": lambda r: generate_datetime(r).date(),
    "time": lambda r: generate_datetime(r).time(),
    "datetime": generate_datetime,
    "timestamp": lambda r: generate_datetime(r).replace(tzinfo=dt.UTC),
}


def generate_cell(rng, kind):
    roll = rng.random()
    if kind in _TYPED_GENERATORS:
        return None if roll < 0.1 else _TYPED_GENERATORS[kind](rng)
    return (
        rng.choice(RARE_INVALID_VALUES)
        if roll < 0.02
        else rng.choice(INVALID_VALUES)
        if roll < 0.2
        else STRING_GENERATORS[kind](rng)
    )
