"""A generator of mostly well-typed JEXL. Calls are drawn from the function registry, so every function is covered."""

from collections import defaultdict
from functools import cache

from stack.wrangler.jexl.library.signatures import UnsupportedOverload
from tests.support.wrangler.jexl_library import get_overloads
from tests.support.wrangler.random_recipes.cells import STRING_GENERATORS

REGEXES = [
    *["[0-9]+", "[^0-9.]", "^[A-Z].*", ".*a.*", "(?i)new.*|na", ",", "[,;|]", " +", "^0+(?!$)", "^ *| *$", "-", "a*"],
    *["([a-z]+) ([a-z]+)", "([0-9]{4})-([0-9]{2}).*", "[a-z]$", "(?=[A-Z])", ".{3}", "é|ß", "^-?[0-9]+([.][0-9]+)?$"],
    *[r"\\s+", r"\\d+", r"\\W", r"\\bA", r"\\p{L}+", r"\\.", r"(\\w+)@(\\w+)"],
]
_LITERALS = {
    "string": ["''", "' '", "'a'", "'-'", "','", "'0'", "'12'", "'1.5'", "'NA'", "'apple'", '"é"', "'true'", "'mon'"],
    "int": ["0", "1", "2", "3", "5", "10", "100", "-1", "2021"],
    "long": ["1000L", "86400000000", "7"],
    "double": ["0.5", "1.1", "2.0", "100.0", "-1.25", "0.25"],
    "boolean": ["true", "false"],
}
_NUMBERS = ["int", "int", "long", "double", "double", "float", "decimal"]
_ANY = ["string", "string", "boolean", "datetime", "timestamp", "date", *_NUMBERS]
_LITERAL_ARGUMENTS = {
    ".matches": [REGEXES],
    ".split": [REGEXES, ["-1", "2"]],
    ".replaceAll": [REGEXES, ["", "_", "<$0>", "$1"]],
    ".replaceFirst": [REGEXES, ["", "$2 $1"]],
}
_EMPTY_LITERALS = ["null", "null", "0", "''"]
_FORMATS = {"string": "%s-%5s", "int": "%05d %,d", "double": "%.2f|%,10.1f"}


@cache
def _get_calls_by_result_type():
    by_result = defaultdict(list)
    for name, overloads in get_overloads().items():
        # Functions that read the clock are nondeterministic.
        if not any(word in name for word in ("Current", "NOW", "EpochSeconds", "FromDaysSince", "[]", "format")):
            for overload in overloads:
                if not isinstance(overload.implementation, UnsupportedOverload) and all(
                    p.kinds != ["Row"] for p in overload.parameters
                ):
                    results = (
                        [overload.result_type.kind]
                        if overload.result_signature and overload.result_type
                        else overload.parameters[0].kinds
                    )
                    for kind in _ANY if results == ["any"] else results:
                        by_result[kind].append((name, overload))
    return by_result


class ExpressionGenerator:
    def __init__(self, random, columns):
        self.random, self.columns = random, columns

    def generate_expression(self, kind, depth=2):
        random = self.random
        if random.random() < 0.02:
            return random.choice(["null", self.generate_leaf(random.choice(_ANY)) or "null"])
        if (depth <= 0 or random.random() < 0.25) and (leaf := self.generate_leaf(kind)):
            return leaf
        roll = random.random()
        if depth > 0 and roll < 0.15 and kind in _ANY:
            other = self.generate_expression(random.choice([kind, kind, kind, random.choice(_ANY)]), depth - 1)
            condition = self.generate_expression("boolean", depth - 1)
            return f"({condition} ? ({self.generate_expression(kind, depth - 1)}) : {other})"
        if depth > 0 and roll < 0.65 and (expression := self.generate_operation(kind, depth - 1)):
            return f"({expression})"
        return (
            self.generate_call(kind, depth - 1)
            if depth > -2 and _get_calls_by_result_type()[kind]
            else self.generate_leaf(kind) or "null"
        )

    def pick_column(self, kind):
        names = [
            name
            for name, column_kind in self.columns.items()
            if column_kind == kind or (kind == "string" and column_kind in STRING_GENERATORS)
        ]
        return self.random.choice(names) if names else None

    def generate_leaf(self, kind):
        name = self.pick_column(kind)
        if not name and kind in ("float", "decimal"):
            return self.generate_leaf("double")
        return name if kind not in _LITERALS or (name and self.random.random() < 0.75) else self.pick(_LITERALS[kind])

    def pick(self, options):
        return self.random.choice(options)

    def generate_number(self, kind, depth):
        """Generate a numeric operand. Recipes often use a string column of digits as one."""
        text = self.pick_column(self.pick(["digits", "amount"]))
        return text if text and self.random.random() < 0.3 else self.generate_expression(kind, depth)

    def generate_operation(self, kind, depth):
        generate, pick = self.generate_expression, self.pick
        if kind == "string":
            return pick(
                [
                    lambda: f"{generate('string', depth)} + {generate(pick(_ANY), depth)}",
                    lambda: f"{generate('string', depth)} + ' ' + {generate('string', depth)}",
                    lambda: f"{generate('string', depth)} ?: {generate('string', depth)}",
                    lambda: f"{self.generate_receiver('string', depth)}.split('{pick(REGEXES)}')[{pick('0012')}]",
                    lambda: (
                        f"format('{_FORMATS[(k := pick(list(_FORMATS)))]}', {generate(k, depth)}, {generate(k, depth)})"
                    ),
                ]
            )()
        if kind in _NUMBERS:
            if self.random.random() < 0.1:
                return pick([f"-({generate(kind, depth)})", f"size({generate('string', depth)})"])
            return f"{self.generate_number(kind, depth)} {pick('++--**//%')} {generate(pick([kind, 'int']), depth)}"
        if kind != "boolean":
            return None
        operator, operand_kind = pick(["==", "==", "!=", "<", "<=", ">", ">="]), pick(_ANY)
        return pick(
            [
                lambda: (
                    f"{self.generate_number(pick(_NUMBERS), depth)} {operator} "
                    f"{generate(pick(['int', 'double']), depth)}"
                ),
                lambda: f"{generate(operand_kind, depth)} {operator} {generate(operand_kind, depth)}",
                lambda: f"{pick(list(self.columns))} {pick(['==', '!='])} {pick(_EMPTY_LITERALS)}",
                lambda: f"{generate('boolean', depth)} {pick(['&&', '||', 'and', 'or'])} {generate('boolean', depth)}",
                lambda: f"!{generate('boolean', depth)}",
                lambda: f"{pick(['', '!'])}empty({generate(operand_kind, depth)})",
                lambda: f"{generate('string', depth)} {pick(['=~', '!~'])} '{pick(REGEXES)}'",
                lambda: f"{generate('string', depth)} {pick(['=^', '=$', '!^', '!$'])} {generate('string', 0)}",
                lambda: (
                    f"{generate(operand_kind, depth)} {pick(['=~', '!~'])} "
                    f"[{generate(operand_kind, 0)}, {generate(operand_kind, 0)}]"
                ),
            ]
        )()

    def generate_receiver(self, kind, depth):
        expression = self.generate_expression(kind, depth)
        return expression if expression[0].isalpha() and expression != "null" else f"({expression})"

    def generate_call(self, kind, depth):
        name, overload = self.pick(_get_calls_by_result_type()[kind])
        parameters = overload.parameters + overload.parameters[-1:] * overload.is_variadic
        kinds = [self.pick(_ANY if p.type is None else [k for k in p.kinds if k != "short"]) for p in parameters]
        arguments = [self.generate_expression(kind, depth) for kind in kinds]
        has_size_argument = any(
            word in name.lower() for word in ("pad", "repeat", "center", "plus", "minus", "offset", "nth")
        )
        if has_size_argument and arguments[1:]:
            # A large count exhausts the real Wrangler's memory, or overflows the year of a date.
            arguments[2 if "Nth" in name else 1] = self.pick("01259")
        for index, choices in enumerate(_LITERAL_ARGUMENTS.get(name, [])[: len(arguments) - 1], 1):
            arguments[index] = self.pick(choices) if kinds[index] == "int" else f"'{self.pick(choices)}'"
        if name.startswith("."):
            return f"{self.generate_receiver(kinds[0], depth)}{name}({', '.join(arguments[1:])})"
        return f"{name}({', '.join(arguments)})"

    def generate_script(self, kind):
        """Generate a top-level script: without enclosing parentheses, and sometimes with statements."""
        roll, generate = self.random.random(), self.generate_expression
        if roll < 0.04:
            return f"if ({generate('boolean', 1)}) {{ {generate(kind, 1)} }} else {{ {generate(kind, 1)} }}"
        if roll < 0.05:
            condition = generate("boolean", 1)
            return f"var v = 0; if ({condition}) return {generate(kind, 1)} else {{ v = {generate(kind, 1)} }} v"
        if roll < 0.07:
            return f"var v = {generate(kind, 1)}; if ({generate('boolean', 1)}) {{ v = {generate(kind, 0)}; }} return v"
        return (
            self.generate_operation(kind, self.pick([0, 1, 1])) or generate(kind)
            if roll < 0.5
            else generate(kind, self.pick([1, 2]))
        )
