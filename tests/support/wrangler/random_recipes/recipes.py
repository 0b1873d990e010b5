"""A generator of multi-line recipes and their input rows. The same seed produces the same case."""

import csv
import io
from random import Random

from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.random_recipes.cells import DATE_PATTERNS, STRING_GENERATORS, TYPES, generate_cell
from tests.support.wrangler.random_recipes.expressions import REGEXES, ExpressionGenerator

ROW_COUNT = 10
_NUMBERS = ("int", "long", "double", "float", "decimal")
_TEXT = tuple(STRING_GENERATORS)
_ANY = (*_TEXT, *TYPES)
_OUTPUT_PATTERNS = ["yyyy-MM-dd", "dd/MM/yy HH:mm", "EEE, d MMM yyyy", "yyyyMMdd", "h:mm a", "MMMM"]
_SCRIPTS = ["s/a/b/g", "s/[^0-9]//g", "s/ +/ /", "s/^0+//", "s/(.)(.)/\\2\\1/", "s/,/./g", "s/\\s+$//g", "s/A/_/gi"]

# A directive, the kinds that its column {c} supports, and the columns that it creates, or removes (None). {n} is a new
# name, {o} is another column, and [a|b] is a random choice.
DIRECTIVE_TEMPLATES = [
    ("drop :{c}", _ANY, {"{c}": None}),
    ("drop {c}", _ANY, {"{c}": None}),
    ("keep :{c},:{o}", _ANY, "keep"),
    ("rename :{c} :{n}", _ANY, {"{c}": None, "{n}": "same"}),
    ("rename {c} {n}", _ANY, {"{c}": None, "{n}": "same"}),
    ("swap :{c} :{o}", _ANY, "swap"),
    ("copy :{c} :{n}[| true]", _ANY, {"{n}": "same"}),
    ("copy :{c} :{o} true", _ANY, {"{o}": "same"}),
    ("merge :{c} :{o} :{n} '[,| |-]'", _ANY, {"{n}": "words"}),
    ("change-column-case [lower|upper]", _ANY, {}),
    ("cleanse-column-names", _ANY, {}),
    ("columns-replace s/^{c}$/{n}/g", _ANY, {"{c}": None, "{n}": "same"}),
    *[(f"set-type :{{c}} {kind}", ("digits", *_NUMBERS), {"{c}": kind}) for kind in ("int", "long", "long")],
    *[(f"set-type :{{c}} {kind}", ("amount", "digits", *_NUMBERS), {"{c}": kind}) for kind in ("double", "float") * 2],
    ("set-type :{c} short", ("digits", "int"), {"{c}": "int"}),
    ("set-type :{c} decimal[| 2 'HALF_UP'| 1| 0 'FLOOR']", ("amount", *_NUMBERS), {"{c}": "decimal"}),
    ("set-type :{c} boolean", ("flag", "int"), {"{c}": "boolean"}),
    ("set-type :{c} string", _ANY, {"{c}": "words"}),
    ("parse-as-currency :{c} :{n}", ("money",), {"{n}": "double"}),
    ("format-as-currency :{c} :{n}", ("double",), {"{n}": "money"}),
    ("parse-as-csv :{c} '[,|;]' false", ("list",), {"{c}_1": "words", "{c}_2": "words"}),
    (
        "parse-as-json :{c}[| 1| 2]",
        ("json",),
        {"{c}": None, "{c}_id": "long", "{c}_name": "words", "{c}_price": "double"},
    ),
    ("parse-as-json :{c} 1\nflatten :{c}_tags", ("json",), {"{c}": None, "{c}_tags": "words", "{c}_id": "long"}),
    ("parse-xml-to-json :{c}[| 2]", ("xml",), {"{c}": None, "{c}_r_id": "long"}),
    ("json-path :{c} :{n} '$.[name|id|geo.lat]'", ("json",), {"{n}": "words"}),
    ("encode [base64|hex|base32] :{c}", _TEXT, {}),
    ("encode base64 :{c}\ndecode base64 :{c}_encode_base64", _TEXT, {}),
    ("set-column :{n} exp:{{toBytes({c})}}\nset-charset :{n} '[utf-8|iso-8859-1]'", _TEXT, {"{n}": "words"}),
    ("flatten-record :{c}", _ANY, {}),
    ("url-[en|de]code :{c}", ("url", "words"), {}),
    ("hash :{c} '[MD5|SHA-256|SHA]' true", _TEXT, {"{c}": "words"}),
    ("filter-rows-on regex-[|not-]match {c} {regex}", _TEXT, {}),
    ("filter-by-regex if-[|not-]matched :{c} '{regex}'", _TEXT, {}),
    ("filter-rows-on empty-or-null-columns {c},{o}", _ANY, {}),
    ("mask-number :{c} '[xxx-##|####xxxx|##]'", ("card", "digits"), {}),
    ("mask-shuffle :{c}", ("words", "card"), {}),
    ("text-[distance|metric] 'levenshtein' :{c} :{o} :{n}", ("words",), {"{n}": "float"}),
    ("split-to-columns :{c} '{regex}'", ("list", "words"), {"{c}_1": "words", "{c}_2": "words"}),
    ("split-to-rows :{c} '[,|;| ]'", ("list", "words"), {"{c}": "words"}),
    ("set-record-delim :{c} ','", ("list",), "only"),
    ("split :{c} '[,| ]' :{n} :{n}b", ("list", "words"), {"{n}": "words"}),
    ("extract-regex-groups :{c} '{regex}'", _TEXT, {}),
    ("parse-as-fixed-length :{c} 2,[1|3]", ("card", "words"), {"{c}_1": "words"}),
    ("indexsplit :{c} 1 3 :{n}", _TEXT, {"{n}": "words"}),
    ("split-email :{c}", ("email",), {"{c}_domain": "words"}),
    ("split-url :{c}", ("url",), {"{c}_host": "words", "{c}_port": "int"}),
    *[("parse-as-datetime :{c} '{kind}'", tuple(DATE_PATTERNS)[2:], {"{c}": "datetime"})] * 2,
    *[("parse-as-simple-date :{c} '{kind}'", tuple(DATE_PATTERNS), {"{c}": "timestamp"})] * 3,
    ("parse-timestamp :{c}[| 'seconds']", ("epoch",), {"{c}": "timestamp"}),
    ("format-datetime :{c} '{pattern}'", ("datetime",), {"{c}": "words"}),
    ("format-date :{c} '{pattern}'", ("timestamp", "date"), {"{c}": "words"}),
    ("datetime-to-timestamp :{c}[|| 'Europe/Paris']", ("datetime",), {"{c}": "timestamp"}),
    ("timestamp-to-datetime :{c}", ("timestamp",), {"{c}": "datetime"}),
    ("copy :{c} :{n}\ndiff-date :{c} :{n} :{n}b", ("timestamp",), {"{n}b": "long"}),
    ("current-datetime :{n}\ngenerate-uuid :{n}b\ndrop :{n},:{n}b", _ANY, {}),
    *[("[trim|ltrim|rtrim] :{c}", _TEXT, {}), ("[uppercase|lowercase|titlecase] :{c}", _TEXT, {})] * 2,
    *[("fill-null-or-empty :{c} '[0|N/A]'", _ANY, {}), ("find-and-replace :{c} '{script}'", _TEXT, {})] * 2,
    ("cut-character :{c} :{n} '[1-3|2|3-|-2]'", _TEXT, {"{n}": "words"}),
    ("quantize :{c} :{n} 0:10='low',11:1000='high'", ("digits", "amount", "double", "int"), {"{n}": "words"}),
    ("write-as-[csv|json-map] :{n}", _ANY, {"{n}": "words"}),
    ("write-as-json-object :{n} :{c},:{o}", _ANY, {}),
    ("set-variable {n} exp:{{{c}}}\nset-column :{n}b exp:{{{n}}}", _ANY, {"{n}b": "same"}),
    ("increment-variable {n} 1 exp:{{{test}}}\nset-column :{n}b exp:{{{n}}}", _ANY, {"{n}b": "long"}),
    *[("send-to-error exp:{{{test}}}[| 'why']", _ANY, {}), ("filter-rows-on condition-[true|false] {test}", _ANY, {})]
    * 2,
    ("send-to-error {test}", _ANY, {}),
    ("send-to-error-and-continue exp:{{{test}}}", _ANY, {}),
    ("filter-row exp:{{{test}}} [true|false]", _ANY, {}),
    ("fail exp:{{{test}}}", _ANY, {}),
]
_RESULT_KINDS = [
    "string",
    "string",
    "string",
    "int",
    "long",
    "double",
    "double",
    "boolean",
    "decimal",
    "date",
    "datetime",
]


def generate_recipe_case(seed):
    rng = Random(seed)
    kinds = [rng.choice(["words", "digits", "amount"]), *rng.sample(_TEXT, 2)]
    as_csv = rng.random() < 0.4
    kinds += [rng.choice(["digits", "amount"])] if as_csv else rng.sample(list(TYPES), 2)
    columns = dict(zip("abcde", kinds, strict=False))
    rows = [tuple(generate_cell(rng, kind) for kind in kinds) for _ in range(ROW_COUNT)]
    input_columns = {name: TYPES.get(kind, "string") for name, kind in columns.items()}
    lines = []
    if as_csv:
        lines = ["parse-as-csv :body ',' false", "drop :body", "set-headers :a,:b,:c,:d"]
        rows, input_columns = [_format_csv_line(rng, row) for row in rows], {"body": "string"}
    for index in range(rng.randint(2, 5)):
        if columns:
            lines.append(
                (_generate_set_column if rng.random() < 0.35 else _generate_directive)(rng, columns, f"n{index}")
            )
    output = None
    if columns and rng.random() < 0.25:
        output = {name: TYPES.get(kind, "string") for name, kind in columns.items()}
    return RecipeCase("\n".join(lines), rows, input_columns, output)


def _format_csv_line(rng, row):
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(row[: -1 if rng.random() < 0.05 else None])
    return line.getvalue()


def _generate_set_column(rng, columns, new_name):
    kind, name = rng.choice(_RESULT_KINDS), rng.choice([new_name, new_name, rng.choice(list(columns))])
    script = ExpressionGenerator(rng, dict(columns)).generate_script(kind)
    columns[name] = "words" if kind == "string" else kind
    return rng.choice([f"set-column :{name} exp:{{{script}}}"] * 3 + [f"set-column {name} {script}"])


def _generate_directive(rng, columns, new_name):
    while True:
        template, supported_kinds, effect = rng.choice(DIRECTIVE_TEMPLATES)
        candidates = [name for name, kind in columns.items() if kind in supported_kinds or rng.random() < 0.02]
        if candidates:
            break
    while "[" in template:
        before, _, remainder = template.partition("[")
        choices, _, after = remainder.partition("]")
        template = before + rng.choice(choices.split("|")) + after
    column = rng.choice(candidates)
    other = rng.choice([name for name in columns if name != column] or [column])
    placeholders = {
        "c": column,
        "o": other,
        "n": new_name,
        "kind": columns[column] if columns[column] in DATE_PATTERNS else "yyyy-MM-dd HH:mm:ss",
        "regex": rng.choice(REGEXES).replace("\\\\", "\\"),
        "script": rng.choice(_SCRIPTS),
        "pattern": rng.choice(_OUTPUT_PATTERNS),
        "test": ExpressionGenerator(rng, dict(columns)).generate_script("boolean") if "{test}" in template else "",
    }
    _update_columns(columns, effect, placeholders)
    return template.format(**placeholders)


def _update_columns(columns, effect, placeholders):
    column, other, kind = placeholders["c"], placeholders["o"], columns[placeholders["c"]]
    if effect == "swap":
        effect = {column: columns[other], other: kind}
    elif effect in ("keep", "only"):
        effect = dict.fromkeys(name for name in columns if name != column and (effect == "only" or name != other))
    for template, new_kind in effect.items():
        if new_kind is None:
            del columns[template.format(**placeholders)]
        else:
            columns[template.format(**placeholders)] = kind if new_kind == "same" else new_kind
