import pytest

from fusion_runtime.clients.sheets import read_sheet
from fusion_runtime.ingest.limits import InvalidFileError
from tests.fakes.sheets import FakeSheetsServer


@pytest.fixture
def server(monkeypatch):
    with FakeSheetsServer({"id": {"First": [["a", 1]], "Bob's 1/2!": [["b"]], "Empty": []}, "private": {}}) as server:
        server.private.add("private")
        monkeypatch.setenv("SHEETS_EMULATOR_HOST", server.url)
        monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "test-token")
        yield server


def test_tab_is_read_by_name_and_defaults_to_first(server):
    assert [read_sheet("id", tab) for tab in ("", "Bob's 1/2!", "Empty")] == [[["a", 1]], [["b"]], []]


def test_unreadable_sheet_is_refused_with_reason(server):
    for sheet, tab, expected_reason in [
        ("private", "", "share it"),
        ("gone", "", "no such sheet"),
        ("id", "B", "no such tab"),
    ]:
        with pytest.raises(InvalidFileError, match=expected_reason):
            read_sheet(sheet, tab)
