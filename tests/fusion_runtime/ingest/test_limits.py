import gzip
import io
import itertools

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest import limits
from fusion_runtime.ingest.limits import LOCAL_LIMITS, MAX_COLUMNS, MIB, InvalidFileError, SizeLimits
from fusion_runtime.ingest.reader import ingest_file
from tests.support.ingestion import PEOPLE_LAYOUT, get_refusal_reason, read_records

HEADER = b"id,full_name,amount\n"


class InfiniteStream:
    def __init__(self, prefix, chunk):
        self.chunks = itertools.chain([prefix], itertools.repeat(chunk))
        self.byte_count = 0

    def read(self, size):
        self.byte_count += len(chunk := next(self.chunks))
        return chunk


@pytest.mark.parametrize(
    ("prefix", "chunk", "expected_reason"),
    [
        (b"x", b"x", "a line is over the limit of 2 MiB"),
        (HEADER + b"1,a,2\n", b"x", "a line is over the limit of 2 MiB"),
        (HEADER + b'1,a,2\n2,"b\n', b"y" * 99 + b"\n", "record 2 opens a quote"),
        (HEADER, b"1,%s,2\n" % (b"y" * 95), "the uncompressed file is over the limit of 16 MiB"),
    ],
    ids=["header", "line", "quote", "size"],
)
def test_infinite_input_is_refused_early(prefix, chunk, expected_reason):
    stream = InfiniteStream(prefix, chunk * (MIB // len(chunk)))
    with pytest.raises(InvalidFileError, match=f"{expected_reason}.*direct mode"):
        for _ in ingest_file(
            stream, layout=PEOPLE_LAYOUT, upload_id="u", file_name="f", limits=SizeLimits(16 * MIB)
        ).batches:
            pass
    assert stream.byte_count < 18 * MIB


def test_compression_bomb_is_refused_without_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", MIB)
    assert "200 times its size" in get_refusal_reason(gzip.compress(HEADER + b"\n" * (8 * MIB)), limits=LOCAL_LIMITS)


def test_compression_bomb_is_refused_before_parsing(monkeypatch):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", 8 * MIB)
    with pytest.raises(InvalidFileError, match="200 times its size"):
        ingest_file(
            io.BytesIO(gzip.compress(HEADER + b"1,a,2\n" * (2 * MIB))),
            layout=PEOPLE_LAYOUT,
            upload_id="u",
            file_name="f",
        )


def test_too_many_columns_are_refused():
    assert "over 5,000 columns" in get_refusal_reason(HEADER[:-1] + b",x" * MAX_COLUMNS)


def test_header_size_limits_are_enforced():
    def build_table(extra_names):
        return ",".join(["id,full_name,amount", *extra_names]) + "\n1,a,2" + "," * len(extra_names) + "\n"

    long_names = [f"{number:04d}" + "é" * 498 for number in range(270)]
    assert (
        read_records(build_table(long_names[:260])) == read_records(build_table(['"a\nb"'] * 199)) == [("1", "a", "2")]
    )
    assert "the header is over the limit of 256 KiB" in get_refusal_reason(build_table(long_names))
    assert read_records(build_table(["x" * 250_000])) == [("1", "a", "2")]
    assert "the header is over the limit of 256 KiB" in get_refusal_reason(build_table(["x" * MIB]))
    assert "the header extends past line 200" in get_refusal_reason(build_table(['"a\nb"'] * 201))


def test_widest_table_with_long_cell_is_read():
    names = [f"c{number}" for number in range(MAX_COLUMNS)]
    layout = FileLayout(tuple(map(FileField, names[:2000])))
    row = ["x" * MIB, "a\nb", *map(str, range(2, MAX_COLUMNS))]
    text = ",".join(names) + "\n" + ",".join(f'"{cell}"' for cell in row) + "\nshort\n"
    assert read_records(text, layout) == [tuple(row[:2000]), "short"]


def test_stream_error_is_not_invalid_file_error():
    class FailingStream(io.BytesIO):
        def read(self, size):
            raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        ingest_file(FailingStream(), layout=PEOPLE_LAYOUT, upload_id="u", file_name="f")
