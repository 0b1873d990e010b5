"""Lark parsers whose tables are cached beside the bytecode, because building them takes a tenth of a small run."""

from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from lark import Lark


def load_parser(name: str, grammar: str, **options: Any) -> Lark:
    """Return the LALR parser for `grammar`. Lark rebuilds the tables if the cache is stale, corrupt or not writable."""
    # Lark's default cache is a pickle in the temporary directory, which any user can write to.
    cache_path = Path(cache_from_source(__file__)).with_name(f"{name}.lark")
    return Lark(grammar, parser="lalr", cache=str(cache_path), **options)
