"""The parser of recipes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from stack.wrangler import parser_cache
from stack.wrangler.errors import RecipeError
from stack.wrangler.legacy_syntax import migrate_line

MAX_CHARACTER_COUNT = 2_500_000
MAX_LINE_COUNT = 6_250
MAX_BRACE_DEPTH = 50

_KEYWORDS = ("if", "else", "for", "version", "load-directives")

# Wrangler's lexer takes the longest match. The priorities and look-aheads make the first match the longest.
_GRAMMAR = r"""
start: (directive | pragma)*
pragma: _PRAGMA (WORD | NUMBER | COMMA)* SEMICOLON
directive: WORD _argument* SEMICOLON
_argument: WORD | STRING | NUMBER | BOOL | COLUMN | columns | numbers | ranges | expression | properties
columns: COLUMN (COMMA COLUMN)+
numbers: NUMBER (COMMA NUMBER)+
ranges: range (COMMA range)*
range: NUMBER COLON NUMBER EQUALS (STRING | NUMBER | COLUMN | BOOL)
properties: PROP COLON OPEN (WORD EQUALS (STRING | NUMBER | BOOL) COMMA?)+ CLOSE
expression: EXP COLON block
block: OPEN (block | WORD | STRING | NUMBER | BOOL | COLUMN | EXP | PROP | SYMBOL | PAIR | COMMA | COLON | EQUALS
    | SEMICOLON)* CLOSE

COMMENT.9: /\/\/[^\r\n]*|\/\*[\s\S]*?\*\/|--[^\r\n]*/
_PRAGMA.8: "#pragma"
STRING.8: /'(?:\\'|[^'])*'|"(?:[\\]["]|[^"])*"/
PAIR.7: /\|\||&&|[-=!<>+*\/%&|^]=|[=!][~^$]|\?:|\\(?:[btnfr"\\']|u[0-9a-fA-F]{4}|[0-3][0-7]{2}|[0-7]{1,2})/
NUMBER.6: /(?:[1-9][0-9]*L*|-[1-9][0-9]*L*(?![-\w])|0)(?:\.[0-9]*)?/
BOOL.5: /(?:true|false)(?![-\w])/
EXP.5: /exp(?![-\w])/
PROP.5: /prop(?![-\w])/
COLUMN.4: /:[a-zA-Z_-][:a-zA-Z_0-9-]*/
WORD.3: /[a-zA-Z_][a-zA-Z_0-9-]*|-[a-zA-Z_0-9-]+/
SYMBOL: /[-^!><+*\/%\[\]()?.@|\\$~]/
OPEN: "{"
CLOSE: "}"
COMMA: ","
COLON: ":"
EQUALS: "="
SEMICOLON: ";"
%ignore COMMENT
%ignore /[ \t\r\n\f]+/
"""


class DirectiveArgument(NamedTuple):
    kind: str
    value: Any


@dataclass(frozen=True)
class RecipeStatement:
    line: int
    name: str
    arguments: tuple[DirectiveArgument, ...]


@dataclass
class ParsedRecipe:
    lines: list[str] = field(default_factory=list)
    statements: list[RecipeStatement] = field(default_factory=list)
    errors: list[tuple[int, str]] = field(default_factory=list)
    unparsable_lines: dict[int, str] = field(default_factory=dict)  # the first word of each such line
    warnings: list[tuple[int, str]] = field(default_factory=list)  # text that Wrangler ignores silently
    user_directives: set[str] = field(default_factory=set)  # the names in `#pragma load-directives`


def parse_recipe(text: str) -> ParsedRecipe:
    lines = text.split("\n")
    if len(text) > MAX_CHARACTER_COUNT or len(lines) > MAX_LINE_COUNT:
        return ParsedRecipe(
            errors=[(1, f"a recipe may have {MAX_LINE_COUNT:,} lines and {MAX_CHARACTER_COUNT:,} characters")]
        )
    parsed_recipe = ParsedRecipe(lines)
    migrated_lines = [""] * len(lines)
    for index, line in enumerate(lines):
        try:
            migrated_lines[index], ignored_text = migrate_line(line)
        except RecipeError as migration_error:
            parsed_recipe.errors.append((index + 1, str(migration_error)))
        else:
            if ignored_text and not ignored_text.startswith(("//", "--", "#", "/*")):
                parsed_recipe.warnings.append(
                    (index + 1, f"Wrangler would ignore '{ignored_text[:60]}'; remove it, or the space")
                )
    try:
        parsed_recipe.statements = _parse_statements("\n".join(migrated_lines), 0, parsed_recipe)
    except _RecipeSyntaxError as first_error:
        # Parse each line, to find every error. A quote that continues on the next line fails only in the whole text.
        line_errors = []
        for index, line in enumerate(migrated_lines):
            try:
                parsed_recipe.statements += _parse_statements(line, index, parsed_recipe)
            except _RecipeSyntaxError as error:
                line_errors.append(error.args)
                parsed_recipe.unparsable_lines[index + 1] = line.split(" ")[0].rstrip(";")
        parsed_recipe.errors += line_errors or [first_error.args]
    return parsed_recipe


class _RecipeSyntaxError(Exception):
    """A syntax error, whose arguments are a line number and a message."""


@cache
def _get_parser() -> Lark:
    return parser_cache.load_parser("recipe", _GRAMMAR, lexer="basic")


def _parse_statements(text: str, line_offset: int, parsed_recipe: ParsedRecipe) -> list[RecipeStatement]:
    try:
        tree = _get_parser().parse(text)
    except UnexpectedInput as error:
        line = max(error.line, 1)
        if isinstance(error, UnexpectedToken) and "_PRAGMA" in error.expected and error.token != "$":
            parsed_recipe.warnings.append(
                (line_offset + line, f"Wrangler would ignore the recipe from {error.token[:30]!r} on")
            )
            return _parse_statements(text[: error.pos_in_stream], line_offset, parsed_recipe)
        token_text = error.char if isinstance(error, UnexpectedCharacters) else str(getattr(error, "token", ""))
        description = f"unexpected {token_text[:30]!r}" if token_text else "unexpected end"
        raise _RecipeSyntaxError(
            line_offset + line, f"{description} in: {text.split(chr(10))[line - 1][:120]}"
        ) from None
    statements = []
    nodes: list[Any] = tree.children
    for node in nodes:
        name, *arguments = _list_significant_children(node)
        line = line_offset + name.line
        if node.data == "pragma":
            parsed_recipe.user_directives.update(map(str, arguments if name == "load-directives" else ()))
            arguments, name = [], "#pragma"
        elif keyword := next((word for word in [name, *arguments] if word in _KEYWORDS), None):
            raise _RecipeSyntaxError(line, f"'{keyword}' is a reserved word in Wrangler")
        statements.append(RecipeStatement(line, str(name), tuple(_build_argument(part, line) for part in arguments)))
    return statements


def _list_significant_children(node: Any) -> list[Any]:
    punctuation = ("COMMA", "COLON", "EQUALS", "SEMICOLON", "OPEN", "CLOSE", "EXP", "PROP")
    return [part for part in node.children if isinstance(part, Tree) or part.type not in punctuation] or node.children


def _build_argument(node: Any, line: int) -> DirectiveArgument:
    if isinstance(node, Token):
        return DirectiveArgument(node.type.lower(), _parse_token(node))
    parts = _list_significant_children(node)
    if node.data == "expression":
        # Wrangler passes its own tokens to JEXL with a space after each, so `1e3` becomes `1 e3`.
        pieces = ("".join(_iter_tokens(part, line, 1)) for part in parts[0].children[1:-1])
        return DirectiveArgument("expression", "".join(f"{piece} " for piece in pieces))
    if node.data == "ranges":
        return DirectiveArgument("ranges", [_parse_range(*_list_significant_children(part)) for part in parts])
    if node.data == "properties":
        return DirectiveArgument(
            "properties", dict(zip(map(str, parts[::2]), map(_parse_token, parts[1::2]), strict=True))
        )
    return DirectiveArgument(str(node.data), [_parse_token(part) for part in parts])


def _iter_tokens(node: Any, line: int, depth: int) -> Iterator[str]:
    if depth > MAX_BRACE_DEPTH:
        raise _RecipeSyntaxError(line, f"braces may nest {MAX_BRACE_DEPTH} deep")
    if isinstance(node, Token):
        yield node
    else:
        for child in node.children:
            yield from _iter_tokens(child, line, depth + 1)


def _parse_range(low: Token, high: Token, label: Token) -> tuple[float, float, str]:
    return _parse_token(low), _parse_token(high), label[1:-1] if label.startswith("'") else str(label)


def _parse_token(token: Token) -> Any:
    if token.type == "NUMBER":
        return float(token.replace("L", ""))
    if token.type == "BOOL":
        return token == "true"
    return {"STRING": token[1:-1], "COLUMN": token[1:]}.get(token.type, str(token))
