"""The schema of a staged file, which ingestion writes and a pipeline's source reads."""

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Literal

# The metadata columns. They follow the declared columns, which are nullable strings with null for an empty cell.
UPLOAD_COLUMN = "_upload"  # string: the upload's id
FILE_COLUMN = "_file"  # string: the name of the uploaded file
RECORD_COLUMN = "_record"  # long: 1 for the first record under the header
MALFORMED_COLUMN = "_malformed"  # string: the raw record if it does not match the header, else null

# The additional columns of a rejected row.
RULE_COLUMN = "_rule"
STAGE_COLUMN = "_stage"

# A cell that matches only the alternative format is a typo if this many cells match only the declared one.
CONFIRMATIONS_PER_TYPO = 3
UPLOAD_ID_LENGTH = 25

# The maximums of `header_row` and `skip_footer`.
MAX_HEADER_ROW = 1000
MAX_FOOTER_ROWS = 100

FileFormat = Literal["delimited", "jsonl", "json", "parquet", "avro", "text"]


@dataclass(frozen=True)
class FormatCheck:
    """The RE2 patterns of a column's declared format and of the format that it can be mistaken for."""

    subject: Literal["date order", "decimal mark"]
    alternative: str  # for the message, such as `a decimal comma`
    declared_regex: str
    alternative_regex: str


@dataclass(frozen=True)
class FileField:
    """A declared column and its alternative headers."""

    name: str
    aliases: tuple[str, ...] = ()
    optional: bool = False  # the file may omit the column
    decimal_mark: str = "."  # for formatting a typed number (.xlsx, Parquet, JSON)
    null_values: tuple[str, ...] = ()  # cell texts that are staged as null
    # If set, the value is what this regex captures in the file's name, and no column of the file is read.
    file_name_pattern: str = ""
    path: str = ""  # of a nested value, as in the spec: `user.geo.country`
    is_json: bool = False  # the column has `type: json`
    # Changes no staged cell, so neither equality nor the fingerprint depends on it.
    format_check: FormatCheck | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True)
class FileLayout:
    """The format, columns and parsing options of a source's files."""

    fields: tuple[FileField, ...]
    format: FileFormat = "delimited"
    delimiter: str = ","
    encoding: str = "utf-8"
    tab: str = ""  # a workbook's sheet name, or `*` for all sheets
    header_row: int | None = None  # 1-based; detected if None
    skip_footer: int | None = None  # a row count; detected if None

    @property
    def fingerprint(self) -> str:
        """A hash that changes whenever the same file would be staged differently."""
        return hashlib.sha256(_serialize_layout(self).encode()).hexdigest()[:8]


def _serialize_layout(layout: FileLayout) -> str:
    """Return the text that the fingerprint hashes. The names in it are constants, not Python identifiers.

    Deployed pipelines and staged files store the fingerprint, so this text must stay the same in every release. A new
    attribute goes at the end of its list in `options`, where it is hashed only if it is set.
    """
    fields = ", ".join(
        f"Field(name={field.name!r}, aliases={field.aliases!r}, optional={field.optional!r}, "
        f"decimal_mark={field.decimal_mark!r})"
        for field in layout.fields
    )
    options: list[tuple[int, str, object]] = [
        (0, "tab", layout.tab or None),
        (0, "header_row", layout.header_row),
        (0, "skip_footer", layout.skip_footer),
    ]
    for position, field in enumerate(layout.fields, 1):
        options += [
            (position, "null_values", field.null_values or None),
            (position, "file_name_pattern", field.file_name_pattern or None),
            (position, "path", field.path or None),
            (position, "is_json", field.is_json or None),
        ]
    return (
        f"Layout(fields=({fields}{',' if len(layout.fields) == 1 else ''}), format={layout.format!r}, "
        f"delimiter={layout.delimiter!r}, encoding={layout.encoding!r})"
        f"{[option for option in options if option[2] is not None] or ''}"
    )


def build_upload_id(created_micros: int, identity: str) -> str:
    """Return an id that sorts by creation time, and is safe in a macro, a glob and SQL for any file name."""
    return f"{created_micros:016d}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"


def build_revision_id(upload_id: str, revision: int) -> str:
    """Return the id of a patched upload, which sorts after `upload_id` and before any newer upload."""
    return f"{upload_id[:UPLOAD_ID_LENGTH]}-r{revision:03d}"


def get_staged_argument_name(source_name: str, layout: FileLayout) -> str:
    """Return the name of the runtime argument that holds a source's staged path.

    The name contains the fingerprint, so that a pipeline fails instead of loading nulls when its files were staged for
    another version of its spec.
    """
    return f"staged.{source_name}.{layout.fingerprint}"
