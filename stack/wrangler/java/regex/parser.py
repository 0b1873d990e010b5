"""The parser of Java's regular expressions."""

import re
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import and_

from stack.errors import UnsupportedLocallyError
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.regex.character_classes import (
    ANY,
    LINE_END,
    SHORTHANDS,
    CharacterSet,
    get_property_set,
    make_character_set,
    union_sets,
)

MAX_LENGTH = 10_000
MAX_DEPTH = 50
MAX_GROUP_COUNT = 250


@dataclass(frozen=True)
class RegexGroup:
    alternatives: tuple[tuple[RegexNode, ...], ...]
    number: int = 0  # 0 unless the group captures


@dataclass(frozen=True)
class Repetition:
    item: RegexNode
    min_count: int
    max_count: int | None
    lazy: bool


@dataclass(frozen=True)
class Assertion:
    """A zero-width assertion. `kind` is one of A, z, Z, b, B, ^ and $ (of a line), or a lookaround's =, !, <= or <!."""

    kind: str
    body: RegexGroup = RegexGroup(())


type RegexNode = CharacterSet | RegexGroup | Repetition | Assertion


@dataclass(frozen=True)
class ParsedRegex:
    tree: RegexGroup
    group_count: int
    group_numbers: dict[str, int] = field(hash=False)


_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_CODE_POINT_ESCAPE = re.compile(
    r"0(?P<octal>[0-3][0-7]{2}|[0-7]{1,2})|x([0-9a-f]{2})|x\{([0-9a-f]+)\}|u([0-9a-f]{4})".replace("a-f", "a-fA-F")
)
_QUOTATION = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)


@lru_cache(maxsize=1024)
def parse_regex(text: str) -> ParsedRegex:
    if len(text) > MAX_LENGTH:
        raise RecipeError(f"the regular expression is longer than {MAX_LENGTH:,} characters")
    if re.search("[\ud800-\udfff]", text):
        raise UnsupportedLocallyError("half of a surrogate pair in a regular expression")
    parser = _RegexParser(text)
    tree = RegexGroup(parser.parse_alternatives(0))
    if parser.accept_pattern(r"\)"):
        raise parser.make_error("an unmatched )")
    if parser.group_count > MAX_GROUP_COUNT:
        raise parser.make_error(f"more than {MAX_GROUP_COUNT} groups")
    return ParsedRegex(tree, parser.group_count, parser.group_numbers)


def _expand_quotation(match: re.Match[str]) -> str:
    return match[0] if match[1] is None else re.sub("[^A-Za-z]", lambda symbol: rf"\x{{{ord(symbol[0]):x}}}", match[1])


class _RegexParser:
    def __init__(self, text: str) -> None:
        self.source, self.text, self.position = text, _QUOTATION.sub(_expand_quotation, text), 0
        self.flags: frozenset[str] = frozenset()
        self.group_count = 0
        self.group_numbers: dict[str, int] = {}

    def make_error(self, description: str) -> RecipeError:
        return RecipeError(f"the regular expression '{self.source[:80]}' has {description}")

    def accept_pattern(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if match := re.compile(pattern).match(self.text, self.position):
            self.position = match.end()
        return match

    def consume_character(self, eof_description: str) -> str:
        if self.position == len(self.text):
            raise self.make_error(eof_description)
        self.position += 1
        return self.text[self.position - 1]

    def parse_alternatives(self, depth: int) -> tuple[tuple[RegexNode, ...], ...]:
        alternatives: list[list[RegexNode]] = [[]]
        while not self.accept_pattern(r"(?=\)|\Z)"):
            if self.accept_pattern(r"\|"):
                alternatives.append([])
            elif (item := self.parse_atom(depth)) is not None:
                alternatives[-1].append(self.parse_quantifier(item))
        return tuple(map(tuple, alternatives))

    def parse_atom(self, depth: int) -> RegexNode | None:
        if self.accept_pattern(r"(?=\{[0-9])"):
            return RegexGroup(((),))  # A count with nothing before it repeats the empty string in Java.
        if anchor := self.accept_pattern(r"\\([AzZbB])"):
            return Assertion(anchor[1])
        if self.accept_pattern(r"\\R"):
            raise UnsupportedLocallyError(r"\R in a regular expression")
        if self.accept_pattern(r"\\[1-9kG]"):
            raise UnsupportedLocallyError("a back reference in a regular expression")
        match character := self.consume_character(""):
            case "(":
                return self.parse_group(depth + 1)
            case "[":
                return self.parse_character_class(depth + 1)
            case ".":
                return ANY if "s" in self.flags else ~LINE_END
            case "^" | "$":
                return Assertion(character if "m" in self.flags else {"^": "A", "$": "Z"}[character])
            case "*" | "+" | "?" | "{":
                raise self.make_error(f"a {character} with nothing to repeat; write \\{character} for the character")
        atom = self.parse_escape() if character == "\\" else character
        return self.apply_case_flag(make_character_set(atom)) if isinstance(atom, str) else atom

    def apply_case_flag(self, characters: CharacterSet) -> CharacterSet:
        return characters.fold_case() if "i" in self.flags else characters

    def parse_quantifier(self, item: RegexNode) -> RegexNode:
        if quantifier := self.accept_pattern(r"[*+?]"):
            min_count, max_count = {"*": (0, None), "+": (1, None), "?": (0, 1)}[quantifier[0]]
        elif count := self.accept_pattern(r"\{([0-9]{1,9})(,([0-9]{1,9})?)?\}"):
            min_count = int(count[1])
            max_count = int(count[3]) if count[3] else None if count[2] else min_count
            if max_count is not None and max_count < min_count:
                raise self.make_error(f"the count {count[0]}, whose maximum is below its minimum")
        else:
            return self.check_no_brace(item)
        if self.accept_pattern(r"\+"):
            raise UnsupportedLocallyError("a possessive repetition in a regular expression")
        return Repetition(item, min_count, max_count, lazy=bool(self.accept_pattern(r"\?")))

    def check_no_brace(self, item: RegexNode) -> RegexNode:
        if self.accept_pattern(r"\{"):
            raise self.make_error("a { that starts no count; write \\{ for the character")
        return item

    def parse_group(self, depth: int) -> RegexNode | None:
        self.check_depth(depth)
        outer_flags, number = self.flags, 0
        if lookaround := self.accept_pattern(r"\?(<?[=!])"):
            pass
        elif flags := self.accept_pattern(r"\?([idmsuxUc]*)(?:-([idmsuxUc]*))?([:)])"):
            if unsupported_flags := set(flags[1]) - set("ims"):
                raise UnsupportedLocallyError(f"the flag (?{min(unsupported_flags)}) in a regular expression")
            self.flags = (self.flags | set(flags[1])) - set(flags[2] or "")
            if flags[3] == ")":
                return None
        elif self.accept_pattern(r"\?>"):
            raise UnsupportedLocallyError("an atomic group in a regular expression")
        else:
            number = self.group_count = self.group_count + 1
            if name := self.accept_pattern(r"\?<([A-Za-z][A-Za-z0-9]*)>"):
                if self.group_numbers.setdefault(name[1], number) != number:
                    raise self.make_error(f"two groups named {name[1]}")
            elif self.accept_pattern(r"\?"):
                raise self.make_error("a kind of group that Java does not know")
        group = RegexGroup(self.parse_alternatives(depth), number)
        self.consume_character("a ( that is never closed")
        self.flags = outer_flags
        return Assertion(lookaround[1], group) if lookaround else group

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.make_error(f"more than {MAX_DEPTH} levels of nesting")

    def parse_character_class(self, depth: int) -> CharacterSet:
        self.check_depth(depth)
        is_negated = self.accept_pattern(r"\^")
        operands: list[list[CharacterSet]] = [[]]
        while not (operands[0] and self.accept_pattern(r"\]")):
            if operator := self.accept_pattern(r"&&|\["):
                if operator[0] == "[":
                    operands[-1].append(self.parse_character_class(depth + 1))
                elif not operands[-1] or self.accept_pattern(r"[\]&]"):
                    raise UnsupportedLocallyError("&& with an empty side in a regular expression")
                else:
                    operands.append([])
            else:
                operands[-1].append(self.parse_range())
        character_set = reduce(and_, map(union_sets, operands))
        return ~character_set if is_negated else character_set

    def parse_range(self) -> CharacterSet:
        first = self.parse_class_member()
        if not isinstance(first, str):
            return first
        last = self.parse_class_member() if self.accept_pattern(r"-(?![\[\]])") else first
        if not isinstance(last, str) or last < first:
            raise self.make_error(f"a range from {first} that has no end after it")
        return self.apply_case_flag(make_character_set(first + last))

    def parse_class_member(self) -> str | CharacterSet:
        character = self.consume_character("a [ that is never closed")
        return self.parse_escape() if character == "\\" else character

    def parse_escape(self) -> str | CharacterSet:
        if pair := self.accept_pattern(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"):
            return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be")
        if code_match := self.accept_pattern(_CODE_POINT_ESCAPE):
            code = int(code_match[code_match.lastindex or 0], 8 if code_match["octal"] else 16)
            if code > 0x10FFFF:
                raise self.make_error(f"\\{code_match[0][:12]}, which is not a valid code point")
            if 0xD800 <= code <= 0xDFFF:
                raise UnsupportedLocallyError("half of a surrogate pair in a regular expression")
            return chr(code)
        if control := self.accept_pattern(r"c([ -~])"):
            return chr(ord(control[1]) ^ 64)
        if property_match := self.accept_pattern(r"([pP])(?:\{([^}]+)\}|([A-Z]))"):
            name = property_match[2] or property_match[3]
            return get_property_set(name) if property_match[1] == "p" else ~get_property_set(name)
        character = self.consume_character("a \\ at its end")
        if character.isascii() and character.lower() in SHORTHANDS:
            return SHORTHANDS[character] if character.islower() else ~SHORTHANDS[character.lower()]
        if character.isascii() and character.isalnum() and character not in _CONTROLS:
            raise self.make_error(f"\\{character}, which is not a valid escape there")
        return _CONTROLS.get(character, character)
