"""`writers.json`, the workspace's record of how each pipeline last wrote each table."""

import sys
from pathlib import Path
from typing import TypedDict

from pydantic import TypeAdapter

from stack.compiler.project import compile_pipeline, get_workspace_directory
from stack.compiler.sink_changes import TableWriter
from stack.errors import FusionError
from stack.sql.table_keys import TableKey, parse_table_key

WRITERS_FILE_NAME = "writers.json"


class WriterRecord(TypedDict):
    """How a pipeline last wrote a local table. The keys are a stored format."""

    writer: TableWriter
    columns: list[str]
    sensitive_columns: list[str]  # in lower case; includes those that the table keeps from earlier specs
    samples_only: bool  # every row that the pipeline has in the table came from samples


type WriterRecords = dict[str, WriterRecord]  # by pipeline


def read_writer_index(workspace_directory: Path) -> dict[str, WriterRecords]:
    """Return the records by lowercase `dataset.table`, or none if the file is missing or corrupt."""
    path = workspace_directory / WRITERS_FILE_NAME
    try:
        content = path.read_bytes()
        return TypeAdapter(dict[str, WriterRecords]).validate_json(content)
    except FileNotFoundError:
        return {}
    except ValueError:
        print(f"{path} is corrupt, so the next run rebuilds it from the run history.", file=sys.stderr)
        return {}


def find_dropped_sensitive_columns(root: Path, table: TableKey, masked_columns: frozenset[str]) -> frozenset[str]:
    """Return the columns of `table`, other than `masked_columns`, that were sensitive and that no spec now writes.

    Their values stay in the table after the column, the sink or the pipeline is removed.
    """
    records = read_writer_index(get_workspace_directory(root)).get(".".join(table), {})
    columns = {*record["sensitive_columns"] for record in records.values()} - masked_columns
    for name in records if columns else ():
        try:
            requirements = compile_pipeline(root, name).tables
        except FusionError:  # the spec is deleted or invalid
            continue
        for requirement in requirements:
            if requirement.role == "sink" and parse_table_key(str(requirement.name)) == table:
                columns -= {column.name.lower() for column in requirement.schema}
    return frozenset(columns)
