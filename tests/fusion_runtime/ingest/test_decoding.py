import codecs
from dataclasses import replace

import pytest

from tests.support.ingestion import PEOPLE_LAYOUT, get_refusal_reason, read_records

pytestmark = pytest.mark.usefixtures("any_block_size")

HEADER = "id,amount,full_name\n"
ASCII_ROWS = "1,2,Al\n" * 1000


def declare_encoding(name):
    return replace(PEOPLE_LAYOUT, encoding=codecs.lookup(name).name)


@pytest.mark.parametrize("rows_above", ["", ASCII_ROWS], ids=["first row", "after the first chunk"])
@pytest.mark.parametrize(
    ("declared_encoding", "file_encoding", "name"),
    [
        ("windows-1252", "cp1252", "José"),
        ("latin-1", "cp1252", "L\u2019été à 5 €"),
        ("iso-8859-15", "iso-8859-15", "Œuvre"),
        ("windows-1251", "cp1251", "Пётр"),
        ("cp850", "cp850", "Müller"),
        ("shift_jis", "cp932", "㈱髙橋①"),
        ("euc-kr", "cp949", "똠방각하"),
        ("euc-jp", "euc-jp", "東京"),
        ("gb2312", "gbk", "朱镕基"),
        ("gbk", "gb18030", "刘䶮€"),
        ("big5", "cp950", "恒€"),
        ("big5hkscs", "big5hkscs", "嘅"),
        ("iso-2022-jp", "iso-2022-jp", "東京"),
    ],
)
def test_source_reads_declared_encoding_and_utf_8(declared_encoding, file_encoding, name, rows_above):
    text = f"{HEADER}{rows_above}7,8,{name}"

    for data in text.encode(file_encoding), text.encode():
        assert read_records(data, declare_encoding(declared_encoding))[-1] == ("7", name, "8")


def test_mixed_encodings_are_refused(monkeypatch):
    monkeypatch.setattr("fusion_runtime.ingest.input_stream.CHUNK_BYTES", 1000)
    data = f"{HEADER}1,2,Zoë\n{ASCII_ROWS}".encode() + "3,4,Zoë\n".encode("cp1252")

    assert "neither cp1252 nor UTF-8" in get_refusal_reason(data, declare_encoding("windows-1252"))


@pytest.mark.parametrize("declared_encoding", ["utf-8", "ascii"])
def test_undeclared_encoding_is_not_inferred(declared_encoding):
    assert "`encoding`" in get_refusal_reason(
        f"{HEADER}1,2,Zoë\n".encode("cp1252"), declare_encoding(declared_encoding)
    )


@pytest.mark.parametrize("padding", range(7))
@pytest.mark.parametrize("suffix", [b"", b"x" * 20 + b"\xa9\n"], ids=["at the end", "before ASCII"])
def test_truncated_utf_8_character_is_refused(padding, suffix):
    data = b"id,full_name,amount\n" + b"1,Al,2\n" * 600 + b"2,Bea," + b"x" * padding + b"\xc3" + suffix

    assert "`encoding`" in get_refusal_reason(data)
