"""Cached transpilation of BigQuery SQL to DuckDB SQL.

Importing sqlglot takes an eighth of a small run, so only a cache miss imports it.
"""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from stack.errors import FusionError
from stack.sql.script import split_statements
lazy from stack.sql.duckdb_generator import Fragment, TableResolver, transpile_to_fragments

# The values that differ between runs of one script: an attempt id, a literal of upload ids, and the epoch.
_RUN_VALUE_PATTERN = re.compile(
    r"\d{8}_\d{6}_\d{6}|(?<=')\d{16}-[0-9a-z:,.-]+(?=')|(?<=CAST\(')\d+(?=' AS INT64\))", re.ASCII
)


def transpile_sql(text: str, resolve_table: TableResolver, cache_directory: Path | None = None) -> list[str]:
    """Transpile each statement of `text`. Results are cached in memory, and in `cache_directory` if it is set."""
    placeholders: dict[str, str] = {}
    # Each placeholder matches the pattern itself, so it cannot collide with other text.
    text = _RUN_VALUE_PATTERN.sub(
        lambda match: placeholders.setdefault(match[0], f"{len(placeholders):08d}{'_000000' * 2}"), text
    )
    values = {placeholder: value for value, placeholder in placeholders.items()}

    def restore_values(sql: str) -> str:
        return _RUN_VALUE_PATTERN.sub(lambda match: values.get(match[0], match[0]), sql)

    def render_fragment(fragment: Fragment) -> str:
        return restore_values(fragment) if isinstance(fragment, str) else resolve_table(*map(restore_values, fragment))

    statements = [*_load_fragments(statement, cache_directory) for statement in split_statements(text)]
    if not statements:
        raise FusionError("the SQL contains no statement")
    return ["".join(map(render_fragment, fragments)) for fragments in statements]


@lru_cache(maxsize=512)
def _load_fragments(text: str, cache_directory: Path | None) -> list[list[Fragment]]:
    if cache_directory is None:
        return transpile_to_fragments(text)
    key = hashlib.sha256(f"{_get_transpiler_version()} {text!a}".encode()).hexdigest()
    path = cache_directory / f"{key}.json"
    with suppress(OSError, ValueError):  # a missing or corrupt entry is a cache miss
        return list(json.loads(path.read_bytes()))
    statements = transpile_to_fragments(text)
    with suppress(OSError):
        cache_directory.mkdir(parents=True, exist_ok=True)
        # Not atomic: a partial entry is invalid JSON, and concurrent writers write the same bytes.
        path.write_text(json.dumps(statements), encoding="ascii")
    return statements


@cache
def _get_transpiler_version() -> str:
    """Return the modification times of sqlglot and of this package, which is faster than reading their metadata."""
    sqlglot = find_spec("sqlglot")
    assert sqlglot and sqlglot.origin
    return str(
        [path.stat().st_mtime_ns for path in (Path(sqlglot.origin), *sorted(Path(__file__).parent.glob("*.py")))]
    )
