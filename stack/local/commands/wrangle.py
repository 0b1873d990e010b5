"""`fusion wrangle`: previews a recipe on the lines of a file."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from stack.engine.database import Database
from stack.engine.plugins.line_reader import LINE_SCHEMA, read_lines
from stack.errors import Diagnostic, SpecValidationError
from stack.formatting import escape_unprintable, format_count, format_table
from stack.local.temporary_directories import create_temporary_directory
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.preview import RecipePreview


def print_recipe_preview(recipe_path: Path, file: Path, row_limit: int, as_json: bool) -> None:
    recipe_text = recipe_path.read_text(encoding="utf-8-sig", errors="replace")
    with (
        create_temporary_directory() as temporary_directory,
        closing(Database(scratch_directory=temporary_directory)) as db,
        db.translate_errors(),
    ):
        stream = db.register_stream(read_lines({file: ""}, "utf-8", skip_header=False), LINE_SCHEMA)
        lines = db.materialize(f"(SELECT body FROM {stream})", ())
        try:
            preview = RecipePreview(db.connection, recipe_text, lines.sql)
        except RecipeValidationError as errors:
            raise SpecValidationError(
                [Diagnostic(recipe_path, line, message) for line, message in errors.errors]
            ) from None
        if as_json:
            _print_json(preview)
        else:
            _print_table(preview, lines.row_count or 0, row_limit)


def _print_table(preview: RecipePreview, line_count: int, row_limit: int) -> None:
    rows = [[row.get(column.name) for column in preview.schema] for row in islice(preview.iter_rows(), row_limit)]
    if preview.schema:
        print(format_table([f"{column.name}: {column.type}" for column in preview.schema], rows), end="\n\n")
    for error in islice(preview.iter_errors(), row_limit):
        print(escape_unprintable(f"line {error['row']}: {error['message']}"))
    row_summary, error_summary = format_count(preview.row_count, "row"), format_count(preview.error_count, "error")
    print(f"{format_count(line_count, 'line')} produced {row_summary} and {error_summary}.")


def _print_json(preview: RecipePreview) -> None:
    """Stream the documented keys of `fusion wrangle --json` to stdout."""
    schema = {column.name: str(column.type) for column in preview.schema}
    for part in (
        '{"rows": [',
        _iter_json_chunks(preview.iter_rows()),
        '], "errors": [',
        _iter_json_chunks(preview.iter_errors()),
    ):
        sys.stdout.writelines(part)
    print(f'], "schema": {json.dumps(schema)}}}')


def _iter_json_chunks(objects: Iterator[object]) -> Iterator[str]:
    """Yield the comma-separated elements of a JSON array in chunks."""
    separator = ""
    while chunk := list(islice(objects, 1000)):
        yield separator + json.dumps(chunk)[1:-1]
        separator = ", "
