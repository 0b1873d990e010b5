"""Wrangler's migration of the legacy syntax (`drop a`) to the current one (`drop :a;`), including its defects."""

import re

from stack.errors import format_unknown_name
from stack.wrangler.errors import RecipeError
from stack.wrangler.escapes import trim_java_string

# A slot consumes the next word or, in uppercase, the remainder of the line. It is formatted unchanged (w), as a column
# (c), as a column list (l) or quoted (q). `?` marks it optional.
_SLOT = re.compile(r"<([wclqWCLQ])(\??)>")
_DIRECTIVES_BY_SLOTS = {
    "<c>": "generate-uuid lowercase ltrim mask-shuffle parse-as-avro-file parse-as-xml rtrim split-email split-url "
    "stemming titlecase trim uppercase url-decode url-encode write-as-csv write-as-json-map",
    "<l>": "drop flatten keep",
    "<c> <c>": "rename swap",
    "<c> <q>": "extract-regex-groups mask-number split-to-columns split-to-rows table-lookup",
    "<c> <Q>": "fill-null-or-empty format-date format-unix-timestamp parse-as-log parse-as-simple-date",
    "<c> <W?>": "parse-as-hl7 parse-as-json parse-xml-to-json set-charset",
    "<c> <q> <W?>": "hash parse-as-csv set-record-delim",
    "<c> <c> <Q>": "json-path xpath xpath-array",
    "<q> <c>": "catalog-lookup decode encode",
    "<q> <c> <c> <c>": "text-distance text-metric",
    "exp:{<W>}": "fail send-to-error",
    "": "cleanse-column-names",
    "<w>": "change-column-case",
    "<q>": "columns-replace",
    "<c> <c> <W?>": "copy",
    "<c> <c> <q>": "cut-character",
    "<c> <c> <C>": "diff-date",
    "<l> <Q>": "find-and-replace",
    "<w> <w> exp:{<W>}": "increment-variable",
    "<c> <w> <w> <c>": "indexsplit",
    "<q> <l> <Q?>": "invoke-http",
    "<c> <c> <c> <Q>": "merge",
    "<c> <w> <w> <W?>": "parse-as-avro",
    "<c> <Q?>": "parse-as-date",
    "<c> <w> <Q?>": "parse-as-fixed-length",
    "<c> <w> <q> <W?>": "parse-as-protobuf",
    "<c> <c> <W>": "quantize",
    "<c> exp:{<W>}": "set-column",
    "<c> <w> <w?> <w?> <w?>": "set-type",
    "<w> exp:{<W>}": "set-variable",
    "<c> <q> <c> <c>": "split",
    "<c> <L>": "write-as-json-object",
}
LEGACY_ALIASES = {
    "set column": "set-column <c> exp:{<W>}",
    "set columns": "set-headers <L>",
    "filter-row-if-matched": "filter-by-regex if-matched <c> <Q>",
    "filter-row-if-not-matched": "filter-by-regex if-not-matched <c> <Q>",
    "filter-row-if-true": "filter-row exp:{<W>} true",
    "filter-row-if-false": "filter-row exp:{<W>} false",
    "filter-rows-on condition-true": "filter-row exp:{<W>} true",
    "filter-rows-on condition-false": "filter-row exp:{<W>} false",
    "filter-rows-on empty-or-null-columns": "filter-empty-or-null <L>",
    "filter-rows-on regex-match": "filter-by-regex if-matched <c> <Q>",
    "filter-rows-on regex-not-match": "filter-by-regex if-not-matched <c> <Q>",
}
_TEMPLATES = LEGACY_ALIASES | {
    name: f"{name} {slots}" for slots, names in _DIRECTIVES_BY_SLOTS.items() for name in names.split()
}


def migrate_line(line: str) -> tuple[str, str]:
    """Return `line` in the current syntax (empty for a comment), and the part of it that Wrangler ignores."""
    line = trim_java_string(line)
    if line.startswith("#pragma"):
        return line, ""
    if not line or line.startswith(("//", "#")):
        return "", ""
    line = line.removesuffix(";")
    if "exp:" in line or "prop:" in line:
        return line + ";", ""
    command, remainder = _split_first_word(line)
    if command in ("set", "filter-rows-on"):
        mode, remainder = _split_first_word(remainder)
        if command == "set" and mode and f"set {mode}" not in _TEMPLATES:
            return "", line
        command = f"{command} {mode.lower()}"
        if command not in _TEMPLATES:
            raise RecipeError(format_unknown_name("directive", command, LEGACY_ALIASES))
    if command not in _TEMPLATES:
        return line.removesuffix(";") + ";", ""

    def fill_slot(slot: re.Match[str]) -> str:
        nonlocal remainder
        kind, is_optional = slot.groups()
        if not remainder.strip(" "):
            if is_optional:
                return ""
            raise RecipeError(f"'{command}' is missing an argument")
        word, remainder = (trim_java_string(remainder), "") if kind.isupper() else _split_first_word(remainder)
        return _format_argument(kind.lower(), word.removesuffix(";") if command == "parse-as-csv" else word)

    return _SLOT.sub(fill_slot, _TEMPLATES[command]) + ";", remainder.strip()


def _split_first_word(text: str) -> tuple[str, str]:
    word, _, remainder = text.lstrip(" ").partition(" ")
    return trim_java_string(word), remainder


def _format_argument(kind: str, word: str) -> str:
    if kind == "c":
        return ":" + word.removeprefix(":")
    if kind == "l":
        return ",".join(_format_argument("c", name.strip()) for name in word.rstrip(",").split(","))
    if kind == "w" or (word[:1] == word[-1:] and word[:1] in ("'", '"')):
        return word
    return f'"{word}"' if "'" in word else f"'{word}'"
