"""The schema of a staged file."""

from fusion_runtime.contract.staged_schema import (
    FILE_COLUMN,
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    UPLOAD_COLUMN,
    FileLayout,
)
from stack.schema.types import LONG, STRING, Column, Schema


def build_staged_schema(file_schema: FileLayout) -> Schema:
    metadata_columns = (
        Column(UPLOAD_COLUMN, STRING),
        Column(FILE_COLUMN, STRING),
        Column(RECORD_COLUMN, LONG),
        Column(MALFORMED_COLUMN, STRING),
    )
    return (*(Column(field.name, STRING) for field in file_schema.fields), *metadata_columns)
