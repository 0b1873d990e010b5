"""Directives that mask a value."""

from collections.abc import Iterator
from itertools import groupby

from stack.errors import UnsupportedLocallyError
from stack.schema.types import BYTES, DOUBLE, FLOAT, INT, LONG, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.python_fallback import compute_in_python
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import SHORT, Value, make_string, negate
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.conversion import convert_value
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.java.strings import from_code_units, to_code_units

_MAX_MASK_LENGTH = 200
_CHARACTER_CLASSES = {letter: group for group in ("bcdfghjklmnpqrstvwxz", "aeiouy", "0123456789") for letter in group}
_CHARACTER_CLASSES |= {letter.upper(): group.upper() for letter, group in _CHARACTER_CLASSES.items()}
_CHARACTER_CLASSES |= {"İ": _CHARACTER_CLASSES["I"], "\N{KELVIN SIGN}": _CHARACTER_CLASSES["K"]}


@register_directive("mask-number", column="column", mask="string")
def mask_number(builder: RecipeBuilder, column: str, mask: str) -> None:
    """Show a character for each `#` in the mask, and hide one for each `x`."""
    if len(mask) > _MAX_MASK_LENGTH or max(mask, default="") > "\uffff":
        raise UnsupportedLocallyError(f"a mask may have {_MAX_MASK_LENGTH} characters, and no emoji")
    cell = column_operations.read_column(builder, column)
    types = (STRING, SHORT, INT, LONG, FLOAT, DOUBLE, BYTES)
    builder.fail_if(
        column_operations.has_other_type(cell.value, *types), f"column '{column}' is neither text nor a plain number"
    )
    text_sql = builder.bind_sql(
        builder.dispatch_by_type(cell.value, lambda variant: Value(convert_value(builder, variant, STRING), STRING)).sql
    )
    remainder = builder.bind_sql(to_code_units(text_sql))
    pieces = [f"left({text_sql}, 0)"]
    for symbol, run in groupby(mask.replace("X", "x")):
        size = len(list(run))
        pieces.append(f"left({remainder}, {size})" if symbol == "#" else quote_literal(symbol * size))
        for _ in range(size if symbol not in "#x" else 0):
            remainder = builder.bind_sql(
                f"CASE WHEN {remainder} ^@ {quote_literal(symbol)} THEN {remainder}[2:] ELSE {remainder} END"
            )
        if symbol in "#x":
            remainder = builder.bind_sql(f"{remainder}[{size + 1}:]")
    masked_value = Value(from_code_units(builder, " || ".join(pieces)), STRING)
    column_operations.set_column(
        builder, column, builder.choose_value([(negate(cell.presence), make_string(""))], masked_value)
    )


@register_directive("mask-shuffle", column="column")
def mask_shuffle(builder: RecipeBuilder, column: str) -> None:
    """Replace each consonant, vowel and digit with another. The result depends only on their positions."""
    column_operations.materialize_copies(builder)
    column_operations.set_column(
        builder,
        column,
        Value(compute_in_python(builder, column_operations.read_string(builder, column), _shuffle_characters), STRING),
    )


def _shuffle_characters(value: str) -> str:
    random_numbers = _iter_java_random()

    def choose_character(group: str) -> str:
        limit = 2**31 - 2**31 % len(group)
        return group[next(number for number in random_numbers if number < limit) % len(group)]

    return "".join(
        choose_character(_CHARACTER_CLASSES[letter]) if letter in _CHARACTER_CLASSES else letter for letter in value
    )


def _iter_java_random() -> Iterator[int]:
    """Yield the 31-bit values of `java.util.Random` with seed 0."""
    seed = multiplier = 0x5DEECE66D
    while True:
        seed = (seed * multiplier + 11) % 2**48
        yield seed >> 17
