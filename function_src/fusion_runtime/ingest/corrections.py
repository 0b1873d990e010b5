"""Reading of correction files, and patching of the uploads whose rejects they correct."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import (
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    UPLOAD_COLUMN,
    UPLOAD_ID_LENGTH,
    FileLayout,
)
from fusion_runtime.ingest.header import CORRECTION_FIELDS
from fusion_runtime.ingest.limits import MAX_CORRECTION_BYTES, MIB, InvalidFileError
from fusion_runtime.ingest.record_batches import IngestedFile, remove_file_name_fields
from fusion_runtime.ingest.rejects_csv import MASK
from fusion_runtime.ingest.spreadsheet_cells import is_reformatted, is_rounded, unescape_formulas


@dataclass(frozen=True, slots=True)
class CorrectedRow:
    """One row of a correction file."""

    cells: tuple[str | None, ...]  # of the declared columns, except those from the file's name
    rule: str
    malformed_text: str


type Patch = Mapping[int, CorrectedRow]  # by record number


def read_correction(ingested_file: IngestedFile) -> dict[str, Patch]:
    """Return the corrected rows by the id of their original upload."""
    patches: defaultdict[str, dict[int, CorrectedRow]] = defaultdict(dict)
    byte_count = 0
    for batch in ingested_file.batches:
        byte_count += batch.nbytes
        if byte_count > MAX_CORRECTION_BYTES:
            raise InvalidFileError(
                f"the corrections are over {MAX_CORRECTION_BYTES // MIB} MiB; split them into several files"
            )
        for *row, _, _, row_number, malformed_row in zip(
            *(column.to_pylist() for column in batch.columns), strict=True
        ):
            if malformed_row is not None:
                raise InvalidFileError(f"row {row_number} of the corrections does not match their header")
            cells = tuple(cell and unescape_formulas(cell) for cell in row[: -len(CORRECTION_FIELDS)])
            upload_id, record_number, rule, malformed_text = (
                unescape_formulas(cell or "").strip() for cell in row[len(cells) :]
            )
            if not re.fullmatch(r"[0-9]{16}-[0-9a-f]{8}(-r[0-9]+)?", upload_id) or not re.fullmatch(
                "[0-9]{1,18}", record_number
            ):
                raise InvalidFileError(
                    f"row {row_number} of the corrections has no valid {UPLOAD_COLUMN} or {RECORD_COLUMN}; "
                    f"only rows that "
                    "were rejected at the source can be corrected, and new rows belong in a separate file"
                )
            corrected_row = CorrectedRow(cells, rule, malformed_text)
            if patches[upload_id[:UPLOAD_ID_LENGTH]].setdefault(int(record_number), corrected_row).cells != cells:
                raise InvalidFileError(f"the corrections have two different rows for record {record_number}; keep one")
    if not patches:
        raise InvalidFileError("the corrections have no rows")
    return dict(patches)


def check_first_upload(upload_id: str, first_upload_id: str) -> None:
    """Raise `InvalidFileError` unless `upload_id` is the first upload of its content.

    Two uploads of one content have the same rejects, and correcting both would append those rows twice.
    """
    if upload_id != first_upload_id:
        raise InvalidFileError(
            f"upload {upload_id} repeats upload {first_upload_id}; correct the rejects of that upload"
        )


def apply_patches(
    original_batches: Iterable[pa.RecordBatch],
    patches: Sequence[Patch],
    *,
    layout: FileLayout,
    upload_id: str,
    record_numbers: Collection[int] | None = None,
) -> IngestedFile:
    """Return `original_batches` with `patches` applied in order, under `upload_id`.

    If `record_numbers` is set, return only those records.
    """
    hashed_values = [
        upload_id[:UPLOAD_ID_LENGTH],
        [sorted(patch.items()) for patch in patches],
        record_numbers and sorted(record_numbers),
    ]
    get_digest = hashlib.sha256(ascii(hashed_values).encode()).hexdigest
    return IngestedFile(
        _iter_patched_batches(original_batches, patches, layout, upload_id, record_numbers), layout, get_digest
    )


def _iter_patched_batches(
    original_batches: Iterable[pa.RecordBatch],
    patches: Sequence[Patch],
    layout: FileLayout,
    upload_id: str,
    record_numbers: Collection[int] | None,
) -> Iterator[pa.RecordBatch]:
    names = [field.name for field in remove_file_name_fields(layout).fields]
    unmatched_numbers = set().union(*patches)
    patched_numbers = pa.array(unmatched_numbers, pa.int64())
    selected_numbers = None if record_numbers is None else pa.array(set(record_numbers), pa.int64())
    for batch in original_batches:
        is_patched = pc.is_in(batch[RECORD_COLUMN], patched_numbers)
        rows = batch.filter(is_patched).to_pylist()
        for row in rows:
            unmatched_numbers.discard(row[RECORD_COLUMN])
            original_row = dict(row)
            for patch in patches:
                # One rejects file may be uploaded twice, with different rows corrected each time.
                if (corrected_row := patch.get(row[RECORD_COLUMN])) and _correct_row(
                    original_row, corrected_row, names
                ) != original_row:
                    row.update(_correct_row(row, corrected_row, names))
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns[UPLOAD_COLUMN] = pa.repeat(upload_id, len(batch))
        for name in [*names, MALFORMED_COLUMN] if rows else ():
            cells = pa.array([row[name] for row in rows], pa.string())
            columns[name] = pc.replace_with_mask(columns[name], is_patched, cells)
        patched_batch = pa.RecordBatch.from_pydict(columns)
        yield (
            patched_batch
            if selected_numbers is None
            else patched_batch.filter(pc.is_in(patched_batch[RECORD_COLUMN], selected_numbers))
        )
    if unmatched_numbers:
        raise InvalidFileError(
            f"the corrections name record {min(unmatched_numbers)}, which the original file does not have"
        )


def _correct_row(row: dict[str, Any], corrected_row: CorrectedRow, names: Sequence[str]) -> dict[str, Any]:
    row = dict(row)
    if any(corrected_row.cells):
        names_in_rule = set(re.findall(r"\w+", corrected_row.rule))
        for name, cell in zip(names, corrected_row.cells, strict=True):
            if not _is_unchanged(row[name], cell, name in names_in_rule):
                row[name] = cell
        row[MALFORMED_COLUMN] = None
    elif row[MALFORMED_COLUMN] and corrected_row.malformed_text not in ("", MASK, row[MALFORMED_COLUMN].strip()):
        raise InvalidFileError(
            f"record {row[RECORD_COLUMN]} was edited in {MALFORMED_COLUMN}; enter its cells in their own columns"
        )
    return row


def _is_unchanged(original_cell: str | None, new_cell: str | None, is_named_in_rule: bool) -> bool:
    """Return whether `new_cell` differs from `original_cell` only by masking or by a spreadsheet's formatting.

    In a column that the reject rule names, a new representation of the same value is the correction.
    """
    if original_cell is None or new_cell is None:
        return new_cell == MASK
    return (
        new_cell == MASK
        or is_rounded(original_cell, new_cell)
        or (not is_named_in_rule and is_reformatted(original_cell, new_cell))
    )
