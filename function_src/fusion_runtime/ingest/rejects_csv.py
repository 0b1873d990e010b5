"""Masking of rejected rows, and their export as a CSV file that can be corrected and uploaded again."""

import codecs
import csv
import io
import json
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import BinaryIO

from fusion_runtime.contract.staged_schema import (
    FILE_COLUMN,
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    RULE_COLUMN,
    UPLOAD_COLUMN,
    FileLayout,
)
from fusion_runtime.ingest.limits import MIB
from fusion_runtime.ingest.spreadsheet_cells import escape_formulas

MASK = "(masked)"
_QUOTED_TEXT = re.compile(r"""(?<!\w)(['"])(.+?)\1(?!\w)""", re.DOTALL)


@dataclass(frozen=True)
class RejectedRow:
    upload_id: str
    file_name: str
    record_number: int | None
    rule: str
    cells: Mapping[str, object]

    @staticmethod
    def from_row(upload: str | None, file: str | None, record: int | None, rule: str, cells: str) -> RejectedRow:
        """Build a reject from the `upload`, `file`, `record`, `rule` and `cells` columns of the `rejects` table."""
        return RejectedRow(upload or "", file or "", record, rule, json.loads(cells))

    def mask_cells(self, sensitive_columns: Collection[str]) -> RejectedRow:
        """Return a copy with the cells of `sensitive_columns` masked.

        A malformed record may contain any column, and a rule may quote a cell, so both are masked too.
        """
        if not sensitive_columns:
            return self
        masked_names = [
            name
            for name, cell in self.cells.items()
            if (name in sensitive_columns or name == MALFORMED_COLUMN) and cell is not None
        ]
        rule = self.rule
        for name in masked_names:
            text = format_reject_cell(self.cells[name]).strip()
            if text and text.lower() in rule.lower():
                rule = re.sub(rf"(?i)(?<!\w){re.escape(text)}(?!\w)", MASK, rule)
            # A recipe may have split the cell before it failed.
            for quote, part in _QUOTED_TEXT.findall(rule):
                if part not in self.cells and part.lower() in text.lower():
                    rule = rule.replace(quote + part + quote, quote + MASK + quote)
        return replace(self, rule=rule, cells={**self.cells, **dict.fromkeys(masked_names, MASK)})


def write_rejects(
    rejects: Iterable[RejectedRow],
    layout: FileLayout,
    output: BinaryIO,
    sensitive_columns: Collection[str] = frozenset(),
) -> None:
    """Write `rejects` as UTF-8 CSV with the source's delimiter.

    Non-ASCII output gets the byte-order mark that Excel needs.
    """
    names = [field.name for field in layout.fields]
    is_ascii = True
    with tempfile.SpooledTemporaryFile(8 * MIB) as spool:
        text_stream = io.TextIOWrapper(spool, encoding="utf-8", errors="replace", newline="")
        writer = csv.writer(text_stream, delimiter=layout.delimiter, lineterminator="\n")
        writer.writerow([*names, FILE_COLUMN, RECORD_COLUMN, RULE_COLUMN, UPLOAD_COLUMN, MALFORMED_COLUMN])
        for unmasked_reject in rejects:
            reject = unmasked_reject.mask_cells(sensitive_columns)
            metadata_cells = [
                reject.file_name,
                reject.record_number,
                reject.rule,
                reject.upload_id,
                reject.cells.get(MALFORMED_COLUMN),
            ]
            cells = [*map(reject.cells.get, names), *metadata_cells]
            row = escape_formulas([cell if type(cell) is str else format_reject_cell(cell) for cell in cells])
            is_ascii &= "".join(row).isascii()
            writer.writerow(row)
        text_stream.flush()
        spool.seek(0)
        output.write(b"" if is_ascii and "".join(names).isascii() else codecs.BOM_UTF8)
        shutil.copyfileobj(spool, output)


def format_reject_cell(cell: object) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)
