"""The parser of Java date patterns."""

import re
from dataclasses import dataclass

from stack.errors import UnsupportedLocallyError
from stack.wrangler.errors import RecipeError

MAX_LENGTH = 200
MAX_OPTIONAL_DEPTH = 10

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]

# The counts that DateTimeFormatter allows for each letter.
_ANY_COUNT = range(1, 20)
_VALID_COUNTS = {
    **dict.fromkeys("GMLQqEeZXx", range(1, 6)),
    **dict.fromkeys("dhHkKmsw", (1, 2)),
    **dict.fromkeys("aFW", (1,)),
    **dict.fromkeys("uyYnNApg", _ANY_COUNT),
    "D": (1, 2, 3),
    "S": range(1, 10),
    "V": (2,),
    "z": (1, 2, 3, 4),
    **dict.fromkeys("Ov", (1, 4)),
    "c": (1, 3, 4, 5),
}
_SIMPLE_LETTERS = "GyMdkHmsSEDFwWahKzZYuXL"
_TOKEN = re.compile(r"'((?:[^']|'')*+)'|([A-Za-z])\2*|.", re.DOTALL)


@dataclass(frozen=True)
class PatternField:
    letter: str
    count: int

    def __str__(self) -> str:
        return self.letter * self.count

    @property
    def is_number(self) -> bool:
        """Whether the field is numeric and can be parsed locally."""
        return self.letter in "yuYdDHkhKmsS" or (self.letter in "ML" and self.count < 3)


@dataclass(frozen=True)
class OptionalSection:
    elements: tuple[PatternElement, ...]


type PatternElement = str | PatternField | OptionalSection


def parse_date_pattern(pattern: str, *, simple: bool = False) -> tuple[PatternElement, ...]:
    """Parse `pattern` as DateTimeFormatter does or, if `simple`, as SimpleDateFormat does."""
    if len(pattern) > MAX_LENGTH:
        raise UnsupportedLocallyError(f"a date pattern may have {MAX_LENGTH} characters")
    levels: list[list[PatternElement]] = [[]]
    for token in _TOKEN.finditer(pattern):
        token_text = token[0]
        if token[1] is not None:
            # Only SimpleDateFormat reads '''' as two quotes.
            is_only_quotes = simple and not token_text.strip("'")
            levels[-1].extend(token_text[::2] if is_only_quotes else token[1].replace("''", "'") or "'")
        elif token[2] == "Y" and len(token_text) not in _ANY_COUNT and not simple:
            raise make_unsupported_field_error(
                PatternField("Y", len(token_text))
            )  # Java reports this for each row, not for the pattern
        elif token[2]:
            is_valid = (
                token_text[0] in _SIMPLE_LETTERS if simple else len(token_text) in _VALID_COUNTS.get(token_text[0], ())
            )
            if not is_valid or (simple and token_text.startswith("XXXX")):
                raise RecipeError(
                    f"'{token_text}' has no meaning in the date pattern '{pattern}'; put text in single quotes"
                )
            levels[-1].append(PatternField(token_text[0], len(token_text)))
        elif token_text == "'" or (not simple and (token_text in "{}#" or (token_text == "]" and len(levels) == 1))):
            raise RecipeError(f"unexpected {token_text} in the date pattern '{pattern}'")
        elif simple or token_text not in "[]":
            levels[-1].append(token_text)
        elif token_text == "]":
            _close_section(levels)
        elif len(levels) > MAX_OPTIONAL_DEPTH:
            raise UnsupportedLocallyError(f"optional parts of a date pattern may nest {MAX_OPTIONAL_DEPTH} deep")
        else:
            levels.append([])
    while len(levels) > 1:
        _close_section(levels)
    return tuple(levels[0])


def _close_section(levels: list[list[PatternElement]]) -> None:
    elements = levels.pop()
    levels[-1].append(OptionalSection(tuple(elements)))


def make_unsupported_field_error(field: PatternField) -> UnsupportedLocallyError:
    return UnsupportedLocallyError(f"'{field}' in this date pattern")
