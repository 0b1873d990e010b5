"""Reads the cells of a Google Sheet."""

import os
from typing import Any
from urllib.parse import quote

from google.auth.transport.requests import AuthorizedSession

from fusion_runtime.clients.errors import translate_service_errors
from fusion_runtime.credentials import get_google_credentials
from fusion_runtime.ingest.limits import InvalidFileError

_SCOPE = "https://www.googleapis.com/auth/spreadsheets.readonly"
_FIRST_TAB_RANGE = "A:ZZZ"
_ERROR_MESSAGES = {
    400: "the sheet has no such tab, or is an Excel file in Drive and not a Google Sheet",
    403: "the function may not read the sheet; share it with the function's service account",
    404: "there is no such sheet",
}


def read_sheet(spreadsheet_id: str, tab: str) -> list[list[Any]]:
    host = os.environ.get("SHEETS_EMULATOR_HOST", "https://sheets.googleapis.com")
    cell_range = "'" + tab.replace("'", "''") + "'" if tab else _FIRST_TAB_RANGE
    with translate_service_errors("Google Sheets"):
        session = AuthorizedSession(get_google_credentials([_SCOPE]))  # type: ignore[no-untyped-call]
        response = session.get(
            f"{host}/v4/spreadsheets/{spreadsheet_id}/values/{quote(cell_range, safe='')}",
            # Numbers are unformatted. Dates are formatted, since they would otherwise be serial numbers.
            params={"valueRenderOption": "UNFORMATTED_VALUE", "dateTimeRenderOption": "FORMATTED_STRING"},
            timeout=60,
        )
        if message := _ERROR_MESSAGES.get(response.status_code):
            raise InvalidFileError(message)
        response.raise_for_status()
        rows: list[list[Any]] = response.json().get("values", [])
    return rows
