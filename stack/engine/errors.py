"""The engine's errors, and their translation from DuckDB's."""

import errno
import os
import re

import duckdb

from fusion_runtime.ingest.rejects_csv import MASK
from stack.errors import DataError, FusionError
from stack.sql.duckdb import quote_literal
from stack.wrangler.errors import decode_unsupported_error

_ERROR_MARKER = "fusion: "


class SqlExecutionError(DataError):
    """A failed DuckDB statement. Its message may quote a cell value unless `is_safe_to_display` is true."""

    def __init__(self, message: str, is_safe_to_display: bool = False) -> None:
        super().__init__(message)
        self.is_safe_to_display = is_safe_to_display
        self.stage_name = ""  # set by the executor
        self._duckdb_message = message

    def format_masked_message(self) -> str:
        """Return the message with every string and number masked that DuckDB may have quoted from a row."""
        if self.is_safe_to_display:
            return str(self)
        message = re.sub(r"""(?s)['"].*['"]|(?<!\w)\d[\d.]*""", MASK, self._duckdb_message)
        return format_stage_error(self.stage_name, message) if self.stage_name else message


class MissingTableError(FusionError):
    """A source's table that does not exist, or whose snapshot query is invalid."""


def format_stage_error(stage_name: str, message: str) -> str:
    return f"stage '{stage_name}': {message}"


def build_error_sql(message: str) -> str:
    """Return a SQL expression that fails the run with `message`."""
    return f"error({quote_literal(_ERROR_MARKER + message)})"


def translate_duckdb_error(error: Exception, catalog: str) -> BaseException:
    # The first paragraph is the cause. The rest quotes generated SQL.
    message = re.sub(r"^[\w ]+ Error: ", "", str(error).split("\n\n")[0]).replace(f'"{catalog}".', "")
    if isinstance(error, duckdb.InterruptException) or message == "Query interrupted":
        return KeyboardInterrupt()
    if (disk_full_message := os.strerror(errno.ENOSPC)) in message and not isinstance(error, duckdb.DataError):
        return FusionError(
            f"{disk_full_message}; free some disk space, or set FUSION_WORKSPACE to a directory on another disk"
        )
    if isinstance(error, duckdb.OutOfMemoryException):
        return FusionError(f"{message.splitlines()[0]}; free some disk space, or set a higher FUSION_MEMORY_LIMIT")
    if isinstance(error, duckdb.IOException | duckdb.FatalException) or message.startswith("Failed to commit"):
        return FusionError(message)
    if unsupported_error := decode_unsupported_error(message):
        return unsupported_error
    is_planning_error = isinstance(error, duckdb.BinderException | duckdb.CatalogException | duckdb.ParserException)
    return SqlExecutionError(
        message.removeprefix(_ERROR_MARKER), is_planning_error or message.startswith(_ERROR_MARKER)
    )
