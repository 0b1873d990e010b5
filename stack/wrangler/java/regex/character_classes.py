"""Java's character classes, as sets that can be formatted for RE2."""

from collections.abc import Sequence
from dataclasses import dataclass

from stack.errors import UnsupportedLocallyError

_MAX_CODE_POINT = 0x10FFFF


@dataclass(frozen=True)
class CharacterSet:
    """A set of code point ranges and Unicode properties or, if `is_negated`, its complement."""

    ranges: tuple[tuple[int, int], ...] = ()
    properties: tuple[str, ...] = ()
    is_negated: bool = False

    def __or__(self, other: CharacterSet) -> CharacterSet:
        return union_sets([self, other])

    def __invert__(self) -> CharacterSet:
        if len(self.properties) == 1 and not self.ranges:
            (property_name,) = self.properties
            return CharacterSet((), (property_name[:2].swapcase() + property_name[2:],))
        if self.properties:
            return CharacterSet(self.ranges, self.properties, not self.is_negated)
        starts = [0, *(high + 1 for _, high in self.ranges)]
        ends = [*(low - 1 for low, _ in self.ranges), _MAX_CODE_POINT]
        return CharacterSet(tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high))

    def __and__(self, other: CharacterSet) -> CharacterSet:
        return ~(~self | ~other)

    def fold_case(self) -> CharacterSet:
        """Add the other case of each letter. Java's `(?i)` applies only to ASCII."""
        letters = [code for code in range(65, 123) if chr(code).isalpha()]
        swapped_codes = [code ^ 32 for code in letters if any(low <= code <= high for low, high in self.ranges)]
        return self | CharacterSet(tuple((code, code) for code in swapped_codes))

    def may_contain(self, character: str) -> bool:
        return bool(self.properties) or any(low <= ord(character) <= high for low, high in self.ranges)

    @property
    def single_character(self) -> str | None:
        if not self.properties and len(self.ranges) == 1 and self.ranges[0][0] == self.ranges[0][1]:
            return chr(self.ranges[0][0])
        return None

    def __str__(self) -> str:
        if self.single_character is not None:
            return escape_character(self.single_character)
        spans = (
            escape_character(chr(low)) + (f"-{escape_character(chr(high))}" if high > low else "")
            for low, high in self.ranges
        )
        body = "".join([*spans, *self.properties])
        if len(self.ranges) == 2 and all(low == high for low, high in self.ranges):
            # RE2 would simplify [Kk] to a case-insensitive k, which matches the kelvin sign. No string contains this
            # third member.
            body += r"\x{D800}"
        return f"[{'^' * self.is_negated}{body}]" if body else r"[^\x00-\x{10FFFF}]"


def union_sets(sets: Sequence[CharacterSet]) -> CharacterSet:
    if len(sets) > 1 and any(characters.is_negated for characters in sets):
        raise UnsupportedLocallyError("a negated class of Unicode properties inside another class")
    merged_ranges: list[tuple[int, int]] = []
    for low, high in sorted(span for characters in sets for span in characters.ranges):
        if merged_ranges and low <= merged_ranges[-1][1] + 1:
            merged_ranges[-1] = (merged_ranges[-1][0], max(high, merged_ranges[-1][1]))
        else:
            merged_ranges.append((low, high))
    properties = tuple(name for characters in sets for name in characters.properties)
    return CharacterSet(tuple(merged_ranges), properties, sets[0].is_negated)


def escape_character(character: str) -> str:
    """Escape `character` for a regex, inside or outside a character class."""
    return character if character.isascii() and character.isalnum() else rf"\x{{{ord(character):X}}}"


def make_character_set(*spans: str) -> CharacterSet:
    """Return the set of `spans`, each of which is one character, or the first and last characters of a range."""
    return CharacterSet() | CharacterSet(tuple((ord(span[0]), ord(span[-1])) for span in spans))


ANY = ~CharacterSet()
LINE_END = make_character_set("\n", "\r", "\x85", "\u2028\u2029")
SHORTHANDS = {
    "d": make_character_set("09"),
    "w": make_character_set("09", "AZ", "az", "_"),
    "s": make_character_set("\t\r", " "),
    "h": make_character_set("\t", " ", "\xa0", "\u1680", "\u180e", "\u2000\u200a", "\u202f", "\u205f", "\u3000"),
    "v": make_character_set("\n\r", "\x85", "\u2028\u2029"),
}
_NAMED_CLASSES = {
    "Lower": make_character_set("az"),
    "Upper": make_character_set("AZ"),
    "ASCII": make_character_set("\x00\x7f"),
    "Alpha": make_character_set("az", "AZ"),
    "Digit": SHORTHANDS["d"],
    "Alnum": make_character_set("az", "AZ", "09"),
    "Punct": make_character_set("!/", ":@", "[`", "{~"),
    "Graph": make_character_set("!~"),
    "Print": make_character_set(" ~"),
    "Blank": make_character_set(" ", "\t"),
    "Cntrl": make_character_set("\x00\x1f", "\x7f"),
    "XDigit": make_character_set("09", "af", "AF"),
    "Space": SHORTHANDS["s"],
    "InBasicLatin": make_character_set("\x00\x7f"),
    "InCombiningDiacriticalMarks": make_character_set("\u0300\u036f"),
}
_CATEGORIES = "L Lu Ll Lt Lm Lo M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po S Sm Sc Sk So Z Zs Zl Zp Cc Cf Co"
_SCRIPTS = "Latin Greek Cyrillic Arabic Hebrew Han Hiragana Katakana Hangul Thai Devanagari"


def get_property_set(name: str) -> CharacterSet:
    if name in _NAMED_CLASSES:
        return _NAMED_CLASSES[name]
    base_name = "L" if name == "IsLetter" else name.removeprefix("Is")
    if base_name in _CATEGORIES.split() or (base_name != name and base_name in _SCRIPTS.split()):
        return CharacterSet((), (rf"\p{{{base_name}}}",))
    raise UnsupportedLocallyError(rf"the class \p{{{name}}} in a regular expression")
