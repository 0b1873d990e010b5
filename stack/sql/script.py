"""Splitting of a BigQuery script into statements, and interpretation of its IF statements and BEGIN blocks."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from stack.errors import FusionError

MAX_BLOCK_DEPTH = 50

_QUOTED_REGEX = r"""(?P<quote>'''|"{3}|['"`])(?:\\.|[^\\])*?(?P=quote)"""
_COMMENT_REGEX = r"(?:--|#)[^\n]*|/\*.*?\*/"
_SEPARATOR_PATTERN = re.compile(rf"{_QUOTED_REGEX}|{_COMMENT_REGEX}|(?P<end>;)", re.DOTALL)
_CONDITION_KEYWORD_PATTERN = re.compile(
    rf"{_QUOTED_REGEX}|{_COMMENT_REGEX}|(?<!\.)\b(?P<word>CASE|END|THEN)\b", re.DOTALL | re.IGNORECASE
)
_WHITESPACE_REGEX = rf"(?:\s|{_COMMENT_REGEX})*+"
_BLANK_PATTERN = re.compile(_WHITESPACE_REGEX, re.DOTALL)
_CONTROL_KEYWORD_PATTERN = re.compile(
    rf"{_WHITESPACE_REGEX}(IF|ELSEIF|ELSE|END(?:\s+IF)?(?={_WHITESPACE_REGEX}\Z)|BEGIN(?!{_WHITESPACE_REGEX}(?:TRANSACTION\b|\Z)))\b",
    re.DOTALL | re.IGNORECASE,
)
# The only variables that run locally. Their names are reserved, so no column can shadow one.
_DECLARATION_PATTERN = re.compile(r"\s*DECLARE (_m(?:in|ax)_partition) DEFAULT (.+)", re.DOTALL)


class ScriptBranch(NamedTuple):
    condition: str  # empty for ELSE, and for a BEGIN block
    body: list[ScriptNode]


type ScriptNode = str | list[ScriptBranch]


@lru_cache(maxsize=32)
def parse_script(text: str) -> list[ScriptNode]:
    root: list[ScriptNode] = []
    open_blocks = [[ScriptBranch("", root)]]
    for keyword, content in _scan_script(text):
        if keyword in ("IF", "BEGIN"):
            open_blocks[-1][-1].body.append(block := [ScriptBranch(content, [])])
            open_blocks.append(block)
        elif not keyword:
            open_blocks[-1][-1].body.append(content)
        elif len(open_blocks) == 1:
            raise FusionError(f"the SQL has {keyword} with no IF or BEGIN before it")
        elif keyword == "END":
            open_blocks.pop()
        else:
            open_blocks[-1].append(ScriptBranch(content, []))
        if len(open_blocks) > MAX_BLOCK_DEPTH:
            raise FusionError(f"the SQL nests IF and BEGIN more than {MAX_BLOCK_DEPTH} levels deep")
    if len(open_blocks) > 1:
        raise FusionError("the SQL has an IF or BEGIN with no END")
    if not root:
        raise FusionError("the SQL contains no statement")
    return root


def iter_statements(nodes: list[ScriptNode], evaluate: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Yield the statements to execute, lazily. Without `evaluate`, yield those of every branch."""
    for node in nodes:
        if isinstance(node, str):
            yield node
            continue
        for condition, body in node:
            if not (condition and evaluate) or evaluate(condition):
                yield from iter_statements(body, evaluate)
                if evaluate:
                    break


def split_statements(text: str) -> list[str]:
    separator_indexes = [-1, *(match.start() for match in _SEPARATOR_PATTERN.finditer(text) if match["end"]), len(text)]
    return [text[start + 1 : end] for start, end in pairwise(separator_indexes)]


def _scan_script(text: str) -> Iterator[tuple[str, str]]:
    """Yield (keyword, condition) for each control keyword, and ("", statement) for each other statement."""
    variables: set[str] = set()
    for statement in split_statements(text):
        position = 0
        while match := _CONTROL_KEYWORD_PATTERN.match(statement, position):
            keyword, condition, position = match[1].split()[0].upper(), "", match.end()
            if keyword in ("IF", "ELSEIF"):
                then_match = _find_then_keyword(statement, position)
                condition, position = statement[position : then_match.start()], then_match.end()
            yield keyword, condition
        statement = statement[position:]
        if declaration := _DECLARATION_PATTERN.fullmatch(statement):
            variables.add(declaration[1])
            yield "", f"CREATE OR REPLACE TEMP TABLE {declaration[1]} AS SELECT {declaration[2]} AS value"
        elif not _BLANK_PATTERN.fullmatch(statement):
            for name in variables:
                statement = re.sub(rf"(?<= ){name}\b", f"(SELECT value FROM {name})", statement)
            yield "", statement


def _find_then_keyword(statement: str, position: int) -> re.Match[str]:
    case_depth = 0
    for match in _CONDITION_KEYWORD_PATTERN.finditer(statement, position):
        word = (match["word"] or "").upper()
        if word == "THEN" and not case_depth:
            return match
        case_depth += (word == "CASE") - (word == "END")
    raise FusionError("the SQL has an IF with no THEN")
