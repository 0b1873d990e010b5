import io

import pytest

from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.reader import ingest_file
from stack.compiler.layout import build_layout
from stack.spec.stages import SOURCE_UNION

DAY_FIRST = {"type": "date", "format": "dd/MM/yyyy"}
COMMA = {"type": "double", "decimal_mark": ","}
AMBIGUOUS_DATES = [f"01/{day:02d}/2026" for day in range(1, 13)]


def count_records(column, cells):
    source = SOURCE_UNION.parse_variant({"upload": "*", "delimiter": ";", "columns": {"id": "string", "value": column}})
    content = "id;value\n" + "".join(f"row{index};{cell}\n" for index, cell in enumerate(cells))
    ingested = ingest_file(io.BytesIO(content.encode()), layout=build_layout(source), upload_id="u", file_name="f.csv")
    return ingested.batches.read_all().num_rows


@pytest.mark.parametrize(
    ("column", "cells", "expected_reason"),
    [
        (DAY_FIRST, [*AMBIGUOUS_DATES, "01/13/2026"], "date order: 1 of its cells .* the month before the day"),
        (DAY_FIRST, [*AMBIGUOUS_DATES * 10_000, "01/13/2026"], "date order"),
        (DAY_FIRST, ["01/13/2026", "01/14/2026"], "date order"),
        (DAY_FIRST, ["25/03/2026", "26/03/2026", "03/25/2026", "03/01/2026"], "date order"),
        (DAY_FIRST, ["25/03/2026"] * 100_000 + ["03/25/2026", "03/01/2026"] * 50_000, "date order"),
        ({"type": "date", "format": "M/d/yy"}, ["1/2/26", "13/2/26\t"], "the day before the month"),
        ({"type": "date", "format": "ddMMyyyy"}, ["01022026", "01132026"], "date order"),
        ({"type": "date", "format": ["d MMM yyyy", "d.M.yyyy"]}, ["1.2.2026", "1.13.2026"], "date order"),
        ({"type": "date", "format": "yyyy-dd-MM"}, ["2026-01-02", "2026-01-13"], "date order"),
        ({"type": "timestamp", "format": "d/M/yyyy H:mmX"}, ["1/2/2026 9:00Z", "1/13/2026 9:00:05+01"], "date order"),
        ("double", ["1.234", "150", "12,50"], "decimal mark: 1 of its cells .* a decimal comma"),
        ("double", ["7,25", "12,50", "100", "200"], "a decimal comma"),
        ("double", ["1.500", "1.234.567"], "thousands points"),
        (COMMA, ["1.234", "0.5"], "a decimal point"),
        ({"type": "decimal", "currency": "€"}, ["1.234 €", "-1.234,50 €"], "a decimal comma"),
    ],
)
def test_file_contradicting_declared_format_is_refused(column, cells, expected_reason):
    with pytest.raises(InvalidFileError, match=f"column 'value' .*{expected_reason}"):
        count_records(column, cells)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (DAY_FIRST, AMBIGUOUS_DATES),
        (DAY_FIRST, [*AMBIGUOUS_DATES, "25/03/2026", "26/03/2026", "27/03/2026", "03/25/2026"]),
        (DAY_FIRST, ["25/03/2026", "01/03/2026"] * 50_000 + ["03/25/2026"] * 100),
        (DAY_FIRST, [*AMBIGUOUS_DATES, "31/02/2026", "13/13/2026", "2026-01-13", "unknown", ""]),
        ({"type": "date", "format": "yyyy-MM-dd"}, ["2026-01-02", "2026-13-01", "2026-14-01"]),
        ("double", ["12.50", "0.125", "1,234.5", "1.234", "7,25"]),
        ("double", ["1", "2", "7,25"]),
        ("long", ["500325510411", "500.325.510.411", "500.102.943.546"]),
        ("long", ["1", "1.500", "2.5", "1.2.3"]),
        (COMMA, ["12,5", "1.234,5", "1 234,5", "1.234", "12.5"]),
    ],
)
def test_file_with_isolated_typos_is_accepted(column, cells):
    assert count_records(column, cells) == len(cells)
