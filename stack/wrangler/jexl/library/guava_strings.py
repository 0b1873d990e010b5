"""The `strings:` namespace: Guava's `Strings`."""

from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java.strings import get_length
from stack.wrangler.jexl.library.signatures import FunctionTable
from stack.wrangler.jexl.library.string_helpers import repeat_string
from stack.wrangler.jexl.operands import Operand


def repeat(builder: RecipeBuilder, text: Operand, count: Operand) -> str:
    builder.fail_if(f"{count} < 0", "text is repeated a negative number of times")
    return repeat_string(builder, text, count)


def pad_start(builder: RecipeBuilder, text: Operand, size: Operand, pad: Operand) -> str:
    return f"{repeat_string(builder, pad, f'({size}::BIGINT - {get_length(text.sql)})')} || {text}"


def pad_end(builder: RecipeBuilder, text: Operand, size: Operand, pad: Operand) -> str:
    return f"{text} || {repeat_string(builder, pad, f'({size}::BIGINT - {get_length(text.sql)})')}"


FUNCTIONS: FunctionTable = {
    "nullToEmpty(string?) -> string": lambda builder, s: f"coalesce({s}, '')",
    "emptyToNull(string?) -> string?": lambda builder, s: f"nullif({s}, '')",
    "isNullOrEmpty(string?) -> boolean": lambda builder, s: f"coalesce({s} = '', TRUE)",
    "repeat(string, int) -> string": repeat,
    "padStart(string, int, char) -> string": pad_start,
    "padEnd(string, int, char) -> string": pad_end,
}
UNSUPPORTED_NAMES = "commonPrefix commonSuffix lenientFormat"
