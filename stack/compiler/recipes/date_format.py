"""Declared date formats, each as a regex for exactly the valid dates and a Java pattern that parses them.

Java alone would turn 31 February into the 28th, and 24:00 into the next day.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from stack.compiler.recipes.directive_builders import escape_regex
from stack.errors import FusionError

_TOKEN_PATTERN = re.compile(r"'([^']+)'|(([A-Za-z])\3*)|([^A-Za-z'])")
_MONTH_NAMES = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER".split()  # noqa: SIM905
_WEEKDAY_REGEX = "(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]{0,6}"
_YEAR_REGEX = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_LEAP_YEAR_REGEX = "(0[48]|[2468][048]|[13579][26])"

# The valid widths of each pattern letter. In the regexes, `0?` marks an optional leading zero.
_WIDTHS_BY_LETTER = {"y": (1, 2, 4), "M": (1, 2, 3, 4), "E": (1, 2, 3, 4), "a": (1,), "S": range(1, 7)}
_WIDTHS_BY_LETTER |= dict.fromkeys("dHhms", (1, 2))
_TIME_REGEXES = {
    "H": "(0?[0-9]|1[0-9]|2[0-3])",
    "h": "(0?[1-9]|1[0-2])",
    "m": "[0-5][0-9]",
    "s": "[0-5][0-9]",
    "a": "[AP]M",
}
_DAY_MONTH_CASES = (
    ("(0?[1-9]|1[0-9]|2[0-8])", "(0?[1-9]|1[0-2])", range(1, 13)),
    ("(29|30)", "(0?[13-9]|1[0-2])", (1, *range(3, 13))),
    ("31", "(0?[13578]|1[02])", (1, 3, 5, 7, 8, 10, 12)),
    ("29", "0?2", (2,)),
)
_DEFAULT_FIELD_VALUES = {"y": "2000", "M": "01", "d": "01", "H": "00"}


@dataclass(frozen=True)
class DateFormatToken:
    letter: str  # empty for literal text
    text: str


@dataclass(frozen=True)
class DateFormat:
    tokens: tuple[DateFormatToken, ...]
    has_offset: bool

    @property
    def letters(self) -> str:
        return "".join(token.letter for token in self.tokens)

    @property
    def ambiguity_key(self) -> tuple[str, ...]:
        """A key that is equal for two formats that could parse one string as different dates."""
        return tuple(
            token.text if not token.letter else "n" if self._is_short_number(token) else token.letter
            for token in self.tokens
        )

    @property
    def regex(self) -> str:
        date_indexes = [index for index, token in enumerate(self.tokens) if token.letter in ("y", "M", "d")]
        start_index, end_index = (date_indexes[0], date_indexes[-1] + 1) if date_indexes else (0, 0)
        case_indexes = range(len(_DAY_MONTH_CASES)) if "d" in self.letters else [0]
        date_regex = "|".join(
            self._build_regex(self.tokens[start_index:end_index], case_index) for case_index in case_indexes
        )
        regex = f"{self._build_regex(self.tokens[:start_index], 0)}({date_regex})"
        regex += self._build_regex(self.tokens[end_index:], 0)
        regex += f"(:{_TIME_REGEXES['s']})?" if self._has_optional_seconds else ""
        # Adjacent numeric fields can be separated only by their widths.
        return ("(?i)" if self._has_words else "") + (regex.replace("0?", "0") if self._has_adjacent_numbers else regex)

    @property
    def name_replacements(self) -> list[tuple[str, str]]:
        """A regex for each month or weekday name that a value may contain, with its replacement."""
        replacements = [(_WEEKDAY_REGEX, "")] * ("E" in self.letters)
        if any(token.letter == "M" and len(token.text) > 2 for token in self.tokens):
            replacements += [(_build_month_regex(name), f"{number:02d}") for number, name in enumerate(_MONTH_NAMES, 1)]
        return replacements

    def build_parser_input(self, text: str) -> str:
        """Build JEXL that converts a matching `text` for `java_pattern`. Names become numbers, to avoid the locale."""
        if self._has_words:
            text += ".toUpperCase()"
        text += "".join(f".replaceAll('{name}', '{number}')" for name, number in self.name_replacements)
        default_suffix = "".join(f" {_DEFAULT_FIELD_VALUES[letter]}" for letter in self._missing_letters)
        return f"{text}.concat('{default_suffix}')" if default_suffix else text

    @property
    def java_pattern(self) -> str:
        parts = [self._to_java_pattern(token) for token in self.tokens] + ["[:ss]"] * self._has_optional_seconds
        return "".join(parts + [" yyyy" if letter == "y" else f" {letter * 2}" for letter in self._missing_letters])

    @property
    def _missing_letters(self) -> list[str]:
        return [letter for letter in _DEFAULT_FIELD_VALUES if letter not in self.letters.replace("h", "H")]

    @property
    def _has_optional_seconds(self) -> bool:
        """Whether seconds may follow the minutes. Spreadsheets add and remove them on saving."""
        return self.tokens[-2:] == (DateFormatToken("", ":"), DateFormatToken("m", "mm"))

    @property
    def _has_words(self) -> bool:
        text = "".join(token.text for token in self.tokens if not token.letter)
        return bool(self.name_replacements) or "a" in self.letters or text.lower() != text.upper()

    @property
    def _has_adjacent_numbers(self) -> bool:
        return any(
            token.letter not in ("", "a", "E") and next_token.letter not in ("", "a")
            for token, next_token in pairwise(self.tokens)
        )

    @staticmethod
    def _is_short_number(token: DateFormatToken) -> bool:
        return token.letter in ("d", "M", "y") and len(token.text) <= 2 and token.text != "y"

    def _build_regex(self, tokens: tuple[DateFormatToken, ...], case_index: int) -> str:
        day_regex, month_regex, month_numbers = _DAY_MONTH_CASES[case_index]
        is_leap_day = case_index == len(_DAY_MONTH_CASES) - 1
        parts = []
        for token in tokens:
            match token.letter, len(token.text):
                case "", _:
                    parts.append(escape_regex(token.text))
                case "y", 2:
                    parts.append(f"({_LEAP_YEAR_REGEX}|00)" if is_leap_day else "[0-9]{2}")
                case "y", _:
                    parts.append(f"([0-9]{{2}}{_LEAP_YEAR_REGEX}|{_LEAP_YEAR_REGEX}00)" if is_leap_day else _YEAR_REGEX)
                case "M", 1 | 2:
                    parts.append(month_regex)
                case "M", _:
                    parts.append(
                        f"({'|'.join(_build_month_regex(_MONTH_NAMES[number - 1]) for number in month_numbers)})"
                    )
                case "d", _:
                    parts.append(day_regex)
                case "E", _:
                    parts.append(_WEEKDAY_REGEX)
                case "S", digit_count:
                    parts.append(f"[0-9]{{{digit_count}}}")
                case "m" | "s", 1:
                    parts.append("(0?[0-9]|[1-5][0-9])")
                case letter, _:
                    parts.append(_TIME_REGEXES[letter])
        return "".join(parts)

    def _to_java_pattern(self, token: DateFormatToken) -> str:
        if not token.letter:
            return f"'{token.text.upper()}'" if re.search("[A-Za-z#]", token.text) else token.text.upper()
        if token.letter == "y":
            return "yy" if len(token.text) == 2 else "yyyy"
        if token.letter in "MdHh" or (token.letter in "ms" and self._has_adjacent_numbers):
            return token.letter * (2 if self._has_adjacent_numbers else 1)
        return "" if token.letter == "E" else token.text


def _build_month_regex(name: str) -> str:
    """Build a regex for the full or three-letter month name. British English abbreviates September to four letters."""
    if name == "SEPTEMBER":
        return "SEP(T(EMBER)?)?"
    return f"{name[:3]}({name[3:]})?".removesuffix("()?")


@cache
def parse_date_format(pattern: str) -> DateFormat:
    if len(pattern) > 80:
        raise FusionError(f"format has {len(pattern)} characters; the maximum is 80")
    if invalid_match := re.search(r"""[\x00-\x1f"\\$\[\]{}]|''""", pattern):
        raise FusionError(
            f"format '{pattern}' may not contain {invalid_match[0]!r}; for optional parts, give a list of formats"
        )
    if pattern.count("'") % 2:
        raise FusionError(f"format '{pattern}' has an unclosed quote")
    local_pattern = re.sub(r" ?(X{1,3}|x{1,3}|Z{1,3}|ZZZZZ)$", "", pattern)
    has_offset, local_pattern = local_pattern != pattern, re.sub(r"(?<=:mm):ss$", "", local_pattern)
    tokens: list[DateFormatToken] = []
    for quoted_text, letter_run, letter, character in _TOKEN_PATTERN.findall(local_pattern):
        if letter_run:
            tokens.append(
                DateFormatToken(
                    _validate_letter(pattern, "y" if letter == "u" else letter, letter_run),
                    letter_run.replace("u", "y"),
                )
            )
        else:
            preceding_text = tokens.pop().text if tokens and not tokens[-1].letter else ""
            tokens.append(DateFormatToken("", preceding_text + (quoted_text or character)))
    date_format = DateFormat(tuple(tokens), has_offset)
    _check_letters(pattern, date_format.letters)
    for token in tokens:
        if not token.letter and any(re.search(name, token.text.upper()) for name, _ in date_format.name_replacements):
            raise FusionError(f"format '{pattern}' has the name of a month or day in its text '{token.text}'")
    return date_format


def _validate_letter(pattern: str, letter: str, letter_run: str) -> str:
    if len(letter_run) not in _WIDTHS_BY_LETTER.get(letter, ()):
        hint = {"Y": "write yyyy for the year", "D": "write dd for the day of the month"}.get(
            letter, "use y, M, d, E, H, h, m, s, up to six S, a and a final X, and put other letters in quotes"
        )
        raise FusionError(f"format '{pattern}' cannot use '{letter_run}'; {hint}")
    return letter


def _check_letters(pattern: str, letters: str) -> None:
    folded_letters = letters.replace("h", "H")
    checks = (
        ("m" in letters and "H" not in folded_letters, "has minutes but no hour; mm is the minute and MM the month"),
        (len(set(folded_letters)) < len(folded_letters), "has a field twice; MM is the month and mm the minute"),
        (("h" in letters) != ("a" in letters), "needs both h and a for a 12-hour clock, or H for a 24-hour one"),
        ("s" in letters and "m" not in letters, "has seconds but no minutes"),
        ("S" in letters and "s" not in letters, "has a fraction but no seconds; ss is the second"),
        ("d" in letters and "M" not in letters, "has a day but no month"),
    )
    for is_invalid, message in checks:
        if is_invalid:
            raise FusionError(f"format '{pattern}' {message}")
