"""Compilation of a spec's condition, such as `filter`, to JEXL with no misleading implicit conversion."""

import re
from collections.abc import Mapping

from stack.cdap.macros import find_macro_spans
from stack.compiler.macros import expand_with_defaults
from stack.errors import FusionError, UnsupportedLocallyError
from stack.wrangler.errors import RecipeError
from stack.wrangler.jexl.syntax import parse_expression
from stack.wrangler.lint.recipe import RecipeLinter

# Matches a string literal or a word, in text whose macros are masked with NUL.
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[\w.\0]+""")


def compile_condition(condition: str, linter: RecipeLinter, arguments: Mapping[str, str]) -> str:
    """Return `condition` with the linter's fixes applied.

    It is returned unchanged if it has a syntax error, which the recipe's compiler reports.
    """
    source, literals = _extract_macro_literals(condition)
    try:
        defaults = {name: expand_with_defaults(literal, arguments) for name, literal in literals.items()}
        for text in (source, *defaults.values()):
            parse_expression(text)
    except RecipeError, UnsupportedLocallyError:
        return condition
    fixed_condition, findings = linter.lint_filter(source, defaults)

    def restore_macros(text: str) -> str:
        return re.sub(r"\w+", lambda word: literals.get(word[0], word[0]), text)

    if errors := [str(finding) for finding in findings if finding.fix.replacement is None]:
        raise FusionError(restore_macros("; ".join(errors)))
    return restore_macros(fixed_condition) if findings else condition


def _extract_macro_literals(condition: str) -> tuple[str, dict[str, str]]:
    """Replace each literal that contains a macro with an identifier.

    Return the new text, and the literals by identifier.
    """
    masked_characters, prefix = list(condition), "_macro"
    for start, end in find_macro_spans(condition):
        masked_characters[start:end] = "\0" * (end - start)
    while prefix in condition:
        prefix += "_"
    pieces, position = [], 0
    literals: dict[str, str] = {}
    for token in _TOKEN.finditer("".join(masked_characters)):
        if "\0" in token[0]:
            name = f"{prefix}{len(literals)}"
            literals[name] = condition[token.start() : token.end()]
            pieces += [condition[position : token.start()], name]
            position = token.end()
    return "".join([*pieces, condition[position:]]), literals
