import pytest

from fusion_runtime.ingest import input_stream
from fusion_runtime.ingest.formats.delimited import blocks, reader


@pytest.fixture(params=["one block", "many blocks"])
def any_block_size(request, monkeypatch):
    """Run the test with one block and with many, because a file's last block has its own parsing path."""
    if request.param == "many blocks":
        monkeypatch.setattr(input_stream, "CHUNK_BYTES", 7)
        monkeypatch.setattr(reader, "_HEAD_BYTES", 100)
        monkeypatch.setattr(blocks, "MAX_FOOTER_ROWS", 12)
