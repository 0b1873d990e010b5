"""The parser of JEXL."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from lark import Lark, UnexpectedInput

from stack.errors import UnsupportedLocallyError
from stack.wrangler import parser_cache
from stack.wrangler.errors import RecipeError

MAX_LENGTH = 100_000
MAX_DEPTH = 50
DECIMAL_CLASS = "java.math.BigDecimal"  # the one class whose constructor runs locally

# `_group_by_precedence` applies operator precedence, which halves the time to build the parser.
_GRAMMAR = r"""
block: statement*
?statement: ";" -> nothing
    | expression ";" | expression -> open
    | "if" "(" expression ")" statement ("else" statement)? -> if
    | "return" expression -> return
    | "var" NAME ("=" expression)? -> declare
?expression: operation | NAME "=" expression -> assign | NAME UPDATE expression -> update
    | operation "?" expression ":" expression -> choose | operation "?:" expression -> elvis
?operation: unary | unary (OPERATOR unary)+
!?unary: member | ("-" | "~" | NOT | "not" | "empty" | "size") unary -> prefix
?member: primary | member "." MEMBER arguments -> method | member "." MEMBER -> property
    | member "[" expression "]" -> index
?primary: NAME -> name | NUMBER -> number | STRING -> string | WORD -> word | "(" expression ")" -> group
    | (NAME | FUNCTION) arguments -> call | "[" (expression ("," expression)*)? "]" -> array
    | "{" block "}" -> braces | "{" expression ("," expression)+ "}" -> set
    | "{" expression ":" expression ("," expression ":" expression)* "}" -> map
arguments: "(" (expression ("," expression)*)? ")"

NAME: /[A-Za-z_$@][A-Za-z0-9_$@]*/
NOT: /!(?![~=^$])/
MEMBER: /[A-Za-z0-9_$@]+/
FUNCTION.1: /(?!(true|false|null)\b)[A-Za-z_$@][A-Za-z0-9_$@]*\s*:\s*(?!(empty|size|not)\b)[A-Za-z_]\w*(?=\s*\()/
WORD.1: /(true|false|null|NaN)(?![\w$@])/
NUMBER: /[0-9]+\.[0-9]+([eE][+-]?[0-9]+)?[dDfFbB]?|0[xX][0-9a-fA-F]+[lLhH]?/
    | /[0-9]+\.?([eE][+-]?[0-9]+)?[dDfFbB]/ | /(0[0-7]*|[1-9][0-9]*)[lLhH]?/
STRING: /"([^"\\\n\r]|\\.)*"|'([^'\\\n\r]|\\.)*'/
UPDATE.2: /[-+*\/%&|^]=/
OPERATOR.1: /\|\||&&|[=!][=~^$]|[<>]=?|\.\.|[-+*\/%&|^]|(or|and|eq|ne|[gl][te]|div|mod)(?![\w$@])/
SPACE.3: /[ \t\n\r\f]+|(##|\/\/)[^\n\r]*|\/\*[\s\S]*?\*\//
%ignore SPACE
"""
_OPERATOR_ALIASES = {
    "or": "||", "and": "&&", "eq": "==", "ne": "!=",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "div": "/", "mod": "%",
}  # fmt: skip
_EQUALITY, _RELATION = "== != ..", "< <= > >= =~ !~ =^ !^ =$ !$"
_PRECEDENCE_LEVELS = ("||", "&&", "|", "^", "&", _EQUALITY, _RELATION, "+ -", "* / %")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
_UNSUPPORTED_SYNTAX = re.compile(r"\b(?:for|while|new|function)(?=\s*\()|->|`|\.\.\.|#pragma")
_RESERVED = {"if", "else", "for", "while", "new", "var", "return", "function", "break", "continue", *_OPERATOR_ALIASES}
_RESERVED |= {"empty", "size", "not"}


@dataclass(frozen=True)
class SyntaxNode:
    """A node of the syntax tree.

    `kind` is a grammar rule, and `tokens` are its names, operators or literal text, in order.
    """

    kind: str
    tokens: tuple[str, ...]
    children: tuple[SyntaxNode, ...]
    depth: int


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> SyntaxNode:
    if len(text) > MAX_LENGTH:
        raise RecipeError(f"the expression is longer than {MAX_LENGTH:,} characters")
    try:
        tree: Any = _get_parser().parse(text)
    except UnexpectedInput as error:
        if construct := _UNSUPPORTED_SYNTAX.search(_QUOTED.sub("''", text)):
            raise UnsupportedLocallyError(f"JEXL's '{construct[0]}'") from None
        is_at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        raise RecipeError(_describe_syntax_error(text, None if is_at_end else error.pos_in_stream)) from None
    assert isinstance(tree, SyntaxNode)
    return tree


def is_variable_name(name: str) -> bool:
    """Return whether an expression reads `name` as a column or a variable."""
    is_keyword = name in _RESERVED or name in ("true", "false", "null", "NaN", "this", "ctx", "do", "in")
    return name.isascii() and name.isidentifier() and not is_keyword


def _describe_syntax_error(text: str, position: int | None) -> str:
    detail = "it ends too early" if position is None else f"unexpected '{text[position : position + 20].strip()}'"
    message = f"cannot read the expression: {detail}"
    if namespace_match := re.search(r"\?[^:]*?(\w+) *: *(\w+) *\(", _QUOTED.sub("''", text[:2000])):
        message += (
            f"; JEXL takes '{namespace_match[1]} : {namespace_match[2]}(' for a function in a namespace, "
            f"so write ({namespace_match[1]})"
        )
    return message


class _NodeFactory:
    """A Lark transformer. Lark calls the attribute with the name of the rule that it has just matched."""

    def __getattr__(self, kind: str) -> Callable[[list[Any]], Any]:
        if kind.startswith("_") or kind.isupper():
            raise AttributeError(kind)
        return lambda parts: _build_node(kind, parts)


def _build_node(kind: str, parts: list[Any]) -> SyntaxNode:
    tokens = tuple(str(part) for part in parts if isinstance(part, str))
    children = tuple(part for part in parts if isinstance(part, SyntaxNode))
    if kind == "operation":
        return _group_by_precedence([_OPERATOR_ALIASES.get(token, token) for token in tokens], children)
    if kind == "call" and tokens[0] in _RESERVED and not _is_decimal_constructor(tokens[0], children[0].children):
        raise UnsupportedLocallyError(f"JEXL's '{tokens[0]}'")
    if kind == "choose" and children[2].kind == "group":
        children = children[:2] + children[2].children
    if kind in ("call", "method"):
        children = children[:-1] + children[-1].children
    elif kind in ("choose", "if") and len(children) == 3 and children[2].kind == kind:
        children = children[:2] + children[2].children
    elif kind in ("name", "declare", "assign", "update", "property") and tokens[0] in _RESERVED:
        raise RecipeError(f"'{tokens[0]}' is a reserved word in JEXL, and cannot name a column in an expression")
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > MAX_DEPTH:
        raise RecipeError(f"the expression is nested more than {MAX_DEPTH} deep")
    return SyntaxNode(kind, tokens, children, depth)


def _is_decimal_constructor(function: str, arguments: tuple[SyntaxNode, ...]) -> bool:
    is_class_first = len(arguments) == 2 and arguments[0].kind == "string"
    return function == "new" and is_class_first and arguments[0].tokens[0][1:-1] == DECIMAL_CLASS


def _group_by_precedence(operators: list[str], operands: tuple[SyntaxNode, ...]) -> SyntaxNode:
    """Group `operands` by the precedence of `operators`.

    A chain at one level is one node, so a long sum is not deep.
    """
    for level in _PRECEDENCE_LEVELS:
        if split_indexes := [index for index, operator in enumerate(operators) if operator in level.split()]:
            if len(split_indexes) > 1 and level in (_EQUALITY, _RELATION):
                raise RecipeError(
                    f"cannot read the expression: {operators[split_indexes[1]]} follows a comparison; use && or ()"
                )
            spans = pairwise([-1, *split_indexes, len(operators)])
            parts = [
                _group_by_precedence(operators[start + 1 : end], operands[start + 1 : end + 1]) for start, end in spans
            ]
            return _build_node("chain", [*(operators[index] for index in split_indexes), *parts])
    return operands[0]


@cache
def _get_parser() -> Lark:
    return parser_cache.load_parser(
        "jexl", _GRAMMAR, start="block", transformer=_NodeFactory(), maybe_placeholders=False
    )
