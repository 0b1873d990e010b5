import pyarrow as pa
import pytest

from fusion_runtime.ingest.non_data_rows.column_sums import NumericColumn


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", None, "-20", "1,234"], [1.5, None, -20, 1.234]),
        (["1,5", "1.234", "1.234,5", "7 €"], [1.5, 1234, 1234.5, 7]),
        ([None, None], [None, None]),
        ([], []),
    ],
)
def test_parse_numbers_reads_decimal_commas_in_slice(cells, expected):
    sliced = pa.array(["9.9", *cells, "text"])[1:-1]
    assert NumericColumn(0, ",").parse_numbers(sliced).to_pylist() == expected
