"""Validates the names and paths that are inserted into a recipe, a macro, a glob or SQL."""

import re
from collections.abc import Iterable

from fusion_runtime.contract import staged_schema
from stack.errors import FusionError

IDENTIFIER_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
PIPELINE_NAME_PATTERN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")

RESERVED_COLUMNS = {
    staged_schema.UPLOAD_COLUMN,
    staged_schema.FILE_COLUMN,
    staged_schema.RECORD_COLUMN,
    staged_schema.MALFORMED_COLUMN,
    staged_schema.RULE_COLUMN,
    staged_schema.STAGE_COLUMN,
}
_INTERNAL_COLUMN_PATTERN = re.compile(
    r"_(absent|non_finite|(min|max)_partition|cell|offset|utc|key|position|kept|winner|format\d+|line(_\d+)?)"
)
_BIGQUERY_RESERVED_PREFIXES = (
    *("_table_", "_file_", "_partition", "_row_timestamp", "__root__", "_colidentifier"),
    *("_change_type", "_change_timestamp", "_change_sequence_number"),
)
_GCS_URI_PATTERN = re.compile(r"gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/(.*))?")


def check_column_name(name: str, existing_names: Iterable[str] = ()) -> None:
    if not IDENTIFIER_PATTERN.fullmatch(name):
        suggestion = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        suggestion = suggestion if IDENTIFIER_PATTERN.fullmatch(suggestion) else f"column_{suggestion[:100]}"
        raise FusionError(
            f"column '{name}' needs a name of letters, digits and '_', such as '{suggestion}'; "
            "in a source, set 'header' to its name in the file"
        )
    if (
        name.lower() in RESERVED_COLUMNS
        or _INTERNAL_COLUMN_PATTERN.fullmatch(name.lower())
        or name.lower().startswith(_BIGQUERY_RESERVED_PREFIXES)
    ):
        raise FusionError(f"the column name '{name}' is reserved")
    for existing_name in existing_names:
        if existing_name.lower() == name.lower():
            raise FusionError(
                f"columns '{existing_name}' and '{name}' are the same column: Wrangler and BigQuery ignore case"
            )


def find_column_name_errors(columns: Iterable[str]) -> dict[str, str]:
    """Return the error message for each invalid name in `columns`."""
    errors: dict[str, str] = {}
    seen_names: dict[str, list[str]] = {}
    for name in columns:
        try:
            check_column_name(name, seen_names.get(name.lower(), ()))
        except FusionError as error:
            errors[name] = str(error)
        seen_names[name.lower()] = [name]
    return errors


def split_gcs_uri(location: str, default_bucket: str) -> tuple[str, str]:
    """Split a gs:// URI into its bucket and path. A bare path is in `default_bucket`."""
    match = _GCS_URI_PATTERN.fullmatch(location)
    if not match and "://" in location:
        raise FusionError(f"'{location}' is not a URI of the form gs://bucket/path")
    bucket, path = (match[1], match[2] or "") if match else (default_bucket, location)
    if not path.strip("/") or {"", ".", ".."} & set(path.removesuffix("/").split("/")):
        raise FusionError(f"'{location}' needs a path with no empty, '.' or '..' part")
    return bucket, path
