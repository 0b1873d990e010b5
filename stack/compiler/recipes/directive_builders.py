"""Builders and constants that the generated directives share.

A typed cell is first normalized to one strict representation, or to `INVALID_LITERAL`, and only then converted, because
Wrangler's own conversions are lenient. Regexes here use the backslash only for hexadecimal escapes and for the anchors
at the start and the end: Wrangler, JEXL and Java each interpret other escapes differently.
"""

INVALID_LITERAL = "'?'"
SPACE_REGEX = "[ \t\u00a0\u202f\u3000]"
BLANK_REGEX = f"{SPACE_REGEX}*"
PADDING_REGEX = "[ \t]*"  # the part of `BLANK_REGEX` that `trim()` removes


def build_set_column(column: str, expression: str) -> str:
    return f"set-column :{column} exp:{{{expression}}}"


def build_reject(condition: str, rule: str) -> str:
    return f"send-to-error exp:{{{condition}}} '{rule}'"


def build_reject_invalid(column: str, rule: str) -> str:
    return build_reject(f"{column} == {INVALID_LITERAL}", rule)


def build_drop(*columns: str) -> str:
    return "drop " + ",".join(f":{column}" for column in columns)


def build_conditional(*branches: tuple[str, str], default: str) -> str:
    """Build an expression that returns the value of the first branch whose condition is true."""
    expression = default
    for index, (condition, value) in enumerate(reversed(branches)):
        expression = f"{condition} ? {value} : {f'({expression})' if index else expression}"
    return expression


def escape_regex(text: str) -> str:
    """Return a regex that matches `text` literally, and is safe between single quotes."""
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    if character in ".|*+?()$":
        return f"[{character}]"
    return f"\\x{ord(character):02x}" if character in "\\^[]{}'&" else character
