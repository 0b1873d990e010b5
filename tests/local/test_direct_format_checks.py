"""Direct mode applies ingestion's rule for a file with another date order or decimal mark."""

import pytest

DAY_FIRST = "{type: date, format: dd/MM/yyyy}"


def load_cells(fusion, column, cells, *, is_direct=True):
    fusion.write_spec(f"""
        sources: {{a: {{file: a.csv, direct: {is_direct}, columns: {{id: long, size: {column}}}}}}}
        sinks: [{{table: d.t, mode: replace}}]
        """)
    return fusion.load("id,size\n" + "".join(f'1,"{cell}"\n' for cell in cells))


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize(
    ("column", "cells", "exit_code"),
    [
        (DAY_FIRST, [f"01/{day:02}/2026" for day in range(1, 14)], 1),
        (DAY_FIRST, ["25/03/2026", "26/03/2026", "27/03/2026", "01/03/2026", "03/25/2026"], 0),
        ("double", ["1.234", "150", "12,50"], 1),
        ("double", ["1", "2", "7,25"], 0),
        ("double", ["1.234.567", "2.345.678", "3"], 0),
    ],
)
def test_format_mismatch_fails_load(fusion, column, cells, exit_code, is_direct):
    result = load_cells(fusion, column, cells, is_direct=is_direct)

    assert result.exit_code == exit_code, result.stdout + result.stderr
    assert ("have the declared" in (result.stdout + result.stderr).replace("_", " ")) == bool(exit_code)


def test_format_mismatch_is_detected_late_in_large_file(fusion):
    result = load_cells(fusion, DAY_FIRST, [f"01/{day:02}/2026" for day in range(1, 15) for _ in range(3000)])

    assert "column_size_does_not_have_the_declared_date_order" in result.stderr


def test_format_check_does_not_count_rejects_twice(fusion):
    fusion.write_spec("""
        sources: {a: {file: a.csv, direct: true, columns: {id: long, size: double}}}
        sinks: [{table: d.t, mode: replace}]
        """)

    result = fusion.load("id,size\n1,1.5\n2,2.5\n3,3.5\n4,4.5,extra\n")

    assert "Loaded 3 rows into d.t, and rejected 1." in result.stdout
