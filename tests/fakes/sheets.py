"""A fake of the one Sheets API method that the function calls."""

from flask import Flask, request

from tests.fakes.wsgi import LoopbackServer, build_google_error


class FakeSheetsServer(LoopbackServer):
    """The API's server.

    `sheets` holds each spreadsheet's rows by tab. One in `private` is not shared with the caller.
    """

    def __init__(self, sheets=None):
        self.sheets, self.private = sheets or {}, set()
        app = Flask(__name__)
        app.get("/v4/spreadsheets/<sheet>/values/<path:cells>")(self._get_values)
        super().__init__(app)
        self.url = self.endpoint

    def _get_values(self, sheet, cells):
        if sheet not in self.sheets:
            return build_google_error(404, "Requested entity was not found.")
        if sheet in self.private or not request.authorization:
            return build_google_error(403, "The caller does not have permission")
        tabs = self.sheets[sheet]
        tab = cells[1:-1].replace("''", "'") if cells.startswith("'") else next(iter(tabs))
        if tab not in tabs:
            return build_google_error(400, f"Unable to parse range: {cells}")
        return {"range": cells, "majorDimension": "ROWS"} | ({"values": tabs[tab]} if tabs[tab] else {})
