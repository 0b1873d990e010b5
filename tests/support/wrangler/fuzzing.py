"""Seeded generators of mostly invalid directives, regexes and date patterns, and of dates that nearly match a
pattern.
"""

import datetime as dt
import random
import re
from string import ascii_letters

from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.legacy_syntax import LEGACY_ALIASES
from tests.support.wrangler.golden import RecipeCase

ARGUMENT_TOKENS = [
    *("a", "b", ":a", ":b", ":c", "a,b", ":a,:b", "A", "1", "0", "-1", "2.5", "1,2", "99999999999", "true", "false"),
    *("'x'", '"y"', "','", "''", "'", '"', ";", ",", ":", "é", "\\", "'\\'", "'\\u12'", "(", "[", "{", "}", "$", "//"),
    *("--", "exp:{a}", "exp:{a == null}", "exp:{", "prop:{precision=3}", "prop:{x='y'}", "1:2=3", "s/a/b/g", "s/(/"),
    *("y/a/b/", "long", "decimal", "'yyyy'", "hex", "MD5", "if-matched", "'UTC'", "$.a", "'\0'", "\t", "😀", "_v0"),
    "'); DROP TABLE x; --'",
]
ROWS = [(None, "1"), ("", None), ("a,b", "é"), ('{"a":[1]}', "<a>1</a>"), ("12", "x y")]

JEXL_TOKENS = """
    s n x s n x 0 1 2.5 1L 1.5f 2b 0x1F 07 'a' '' '[' '\\u00e9' "$1"
    null true NaN ( ) ( ) [ ] { } , ; . : ? ?: + - * / % ! ~ & | ^ == != < >= =~ !~ =^ && || = += .. ->
    if else var return empty size new this .trim() .length()
    .substring( .split( .replaceAll( toLong( math:abs( string:left( format( coalesce( ' \\ é \0
""".split()  # noqa: SIM905
REGEX_TOKENS = r"""
    a b 1 é . ^ $ | ( ( ) ) (?: (?i) (?m) (?= (?! (?<= (?<! (?<n> (?> [ [^ ] - && * + ? { } {2} {1,} {0,999} {3,1} \
    \d \W \b \B \z \Z \1 \Q \E \p{L} \P{Lu} \p{ \x4 \x{110000} \u00e9 \ud83d \0 \c ' {} {pattern} _v0 😀
""".split()  # noqa: SIM905
REGEX_TEMPLATES = [
    *("columns-replace 's/@/x$0/g'", "columns-replace 's/@/$1/I'", "find-and-replace a 's/@/<$1>/g'"),
    *("split-to-rows a '@'", "split-to-columns a '@'", "split a '@' c d", "extract-regex-groups a '@'"),
    *("filter-by-regex if-matched :a '@'", "parse-as-fixed-length a 1,1 '@'"),
]

DATE_PATTERNS = [
    *("yyyy-MM-dd", "dd/MM/yyyy", "M/d/yy", "yyyyMMdd", "d MMM yyyy", "MMMM d, y", "EEE dd.MM.yyyy", "yyyy-DDD"),
    "ddMMMyy",
]
TIME_PATTERNS = [
    *("", "HH:mm", "H:m:s", "hh:mm a", "HHmmss", "HH:mm:ss.SSS", "kk", "K:mma", "HH:mm[:ss]", "HH:mmXXX", "HH:mm Z"),
    "h",
]
# The strftime code that formats a value for each pattern field.
STRFTIME_CODES = {
    "yyyy": "%Y",
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
}
STRFTIME_CODES |= {
    "DDD": "%j",
    "EEE": "%a",
    "HH": "%H",
    "H": "%H",
    "kk": "%H",
    "hh": "%I",
    "h": "%I",
    "K": "%I",
    "mm": "%M",
}
STRFTIME_CODES |= {"m": "%M", "ss": "%S", "s": "%S", "SSS": "120", "a": "%p", "XXX": "+05:30", "Z": "-0800", "'T'": "T"}
STRFTIME_CODES |= {"[": "", "]": ""}
DATE_TEMPLATES = [
    *('parse-as-datetime :body "{}"', 'parse-as-simple-date :body "{}"'),
    "parse-as-simple-date :body 'y'\nformat-date :body \"{}\"",
]


def generate_directive_case(seed):
    rng = random.Random(seed)
    names = sorted([*DIRECTIVES.keys() - {"generate-uuid", "current-datetime"}, *LEGACY_ALIASES])
    name = rng.choice(names)
    parameter_count = len(DIRECTIVES[name].parameters) if name in DIRECTIVES else 2
    words = [
        rng.choice(ARGUMENT_TOKENS[:8] if rng.random() < 0.55 else ARGUMENT_TOKENS)
        for _ in range(parameter_count + rng.choice([-1, 0, 0, 0, 1]))
    ]
    return RecipeCase(" ".join([name, *words]), ROWS, {"a": "string", "b": "string"})


def generate_regex_case(seed):
    rng = random.Random(seed)
    regex = "".join(rng.choices(REGEX_TOKENS, k=rng.randint(1, 4)))
    return RecipeCase(rng.choice(REGEX_TEMPLATES).replace("@", regex), ROWS, {"a": "string", "b": "string"})


def generate_date_case(seed):
    rng = random.Random(seed)
    pattern = rng.choice(DATE_PATTERNS) + rng.choice([" ", " ", "'T'", ""]) + rng.choice(TIME_PATTERNS)
    codes = re.sub("|".join(map(re.escape, STRFTIME_CODES)), lambda part: STRFTIME_CODES[part[0]], pattern)
    timestamps = [dt.datetime(1990, 1, 1) + dt.timedelta(seconds=rng.randrange(12 * 10**8)) for _ in range(30)]
    values = [_mutate_text(rng, timestamp.strftime(codes), "0123999-: /xP") for timestamp in timestamps]
    if rng.random() < 0.5:
        pattern = _mutate_text(rng, pattern, "yMdHhmsSaEuYDzXQwbT'[]{ -1")
    return RecipeCase(rng.choices(DATE_TEMPLATES, [3, 3, 1])[0].format(pattern), values)


def generate_pattern_letter_case(seed):
    """Generate a date pattern from runs of any letter. `generate_date_case` rarely produces an undefined letter."""
    rng = random.Random(seed)
    runs = [symbol * rng.choice([1, 1, 2, 3, 4, 5, 20]) for symbol in rng.choices(ascii_letters + "'[]{#- ", k=3)]
    pattern = "".join(runs[: rng.randint(1, 3)])
    template = rng.choice([*DATE_TEMPLATES, "parse-as-datetime :body 'y-M-d H'\nformat-datetime :body \"{}\""])
    return RecipeCase(template.format(pattern), [None, "", "12", "2021", "Mar", "2021-3-4 5"])


def _mutate_text(rng, text, alphabet):
    for _ in range(rng.choice([0, 1, 1, 2])):
        index = rng.randrange(len(text) + 1)
        text = text[:index] + rng.choice(["", rng.choice(alphabet)]) + text[index + rng.randrange(2) :]
    return text
