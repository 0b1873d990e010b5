"""CDAP's macros, `${name}` and `${function(arguments)}`. They nest, and their values are expanded recursively."""

import re
from collections.abc import Mapping

from stack.cdap.start_time import format_logical_start_time
from stack.errors import FusionError

MAX_DEPTH = 10  # the same as in CDAP
MAX_EXPANSION_COUNT = 100_000
MAX_EXPANDED_LENGTH = 10_000_000

_DELIMITER_PATTERN = re.compile(r"\$\{|\}")
_SECRET_FUNCTION_PATTERN = re.compile(r"\$\{(secure|conn|oauth|oauthAccessToken)\(")
_INNERMOST_MACRO_PATTERN = re.compile(r"\$\{([^${}()]*)\}")


def list_macro_names(text: str) -> list[str]:
    """List the argument names that appear literally in the macros of `text`."""
    return list(dict.fromkeys(_INNERMOST_MACRO_PATTERN.findall(text)))


def find_macro_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end index of each outermost macro."""
    spans, starts = [], []
    for delimiter in _DELIMITER_PATTERN.finditer(text):
        if delimiter[0] == "${":
            starts.append(delimiter.start())
        elif starts:
            start = starts.pop()
            if not starts:
                spans.append((start, delimiter.end()))
    return spans


def check_secret_nesting(text: str) -> None:
    """Raise `FusionError` if a macro that can return a secret is nested in another, which fails a CDAP run."""
    for start, end in find_macro_spans(text):
        if match := _SECRET_FUNCTION_PATTERN.search(text, start + 2, end):
            raise FusionError(f"CDAP does not allow ${{{match[1]}(...)}} inside another macro")


def expand_macros(text: str, arguments: Mapping[str, str]) -> str:
    return _MacroExpander(arguments).expand(text, 0) if "${" in text else text


class _MacroExpander:
    def __init__(self, arguments: Mapping[str, str]) -> None:
        self.arguments = arguments
        self.expansion_count = 0
        self.expanded_length = 0

    def expand(self, text: str, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise FusionError(f"macros refer to one another more than {MAX_DEPTH} levels deep")
        # A stack of output parts: one level for the text, and one for each open macro.
        levels: list[list[str]] = [[]]
        position = 0
        for delimiter in _DELIMITER_PATTERN.finditer(text):
            levels[-1].append(text[position : delimiter.start()])
            position = delimiter.end()
            if delimiter[0] == "${":
                levels.append([])
            elif len(levels) == 1:
                levels[0].append("}")
            else:
                value = self.resolve_macro("".join(levels.pop()))
                levels[-1].append(self.expand(value, depth + 1))
        if len(levels) > 1:
            raise FusionError("a macro opens with '${' and is never closed")
        return "".join(levels[0]) + text[position:]

    def resolve_macro(self, macro: str) -> str:
        value = self.call_function(macro) if "(" in macro else self.arguments.get(macro)
        if value is None:
            raise FusionError(
                f"the runtime argument '{macro[:100]}' has no value; set it with --arg {macro[:100]}=VALUE"
            )
        self.expansion_count += 1
        self.expanded_length += len(value)
        if self.expansion_count > MAX_EXPANSION_COUNT or self.expanded_length > MAX_EXPANDED_LENGTH:
            raise FusionError(
                f"macros expand over {MAX_EXPANSION_COUNT:,} times or to over {MAX_EXPANDED_LENGTH:,} characters"
            )
        return value

    def call_function(self, macro: str) -> str:
        function, _, argument_text = macro.partition("(")
        if not argument_text.endswith(")"):
            raise FusionError(f"the macro function '{function[:100]}' does not end with ')'")
        if function != "logicalStartTime":
            raise FusionError(f"${{{function[:100]}(...)}} cannot be expanded locally; only logicalStartTime can")
        return format_logical_start_time(self.arguments, *argument_text[:-1].split(","))
