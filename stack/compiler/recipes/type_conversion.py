"""Directives that convert a string column to its declared type, or reject the row with the violated rule."""

from stack.compiler.recipes.dates import build_date_directives
from stack.compiler.recipes.directive_builders import build_reject, build_set_column
from stack.compiler.recipes.numbers import build_boolean_directives, build_number_directives
from stack.spec.columns import ColumnSpec

# Names that an expression would not resolve to a column.
_JEXL_RESERVED_WORDS = frozenset(
    "and break continue ctx div do else empty eq false for function ge gt if in le lt mod NaN ne new not null or "  # noqa: SIM905
    "return size this true var while".split()
)


def get_safe_identifier(name: str) -> str:
    """Return the identifier by which an expression refers to column `name`, within `wrap_with_safe_identifier`."""
    return "_cell" if name in _JEXL_RESERVED_WORDS else name


def wrap_with_safe_identifier(name: str, directives: list[str]) -> list[str]:
    """Surround `directives` with renames to and from the safe identifier, if `name` is a reserved word."""
    if not directives or get_safe_identifier(name) == name:
        return directives
    return [f"rename :{name} :{get_safe_identifier(name)}", *directives, f"rename :{get_safe_identifier(name)} :{name}"]


def build_conversion_directives(name: str, column: ColumnSpec) -> list[str]:
    """Build the directives that convert column `name`. Raise `FusionError` for an invalid format or time zone."""
    cell = get_safe_identifier(name)
    directives = []
    if column.value_type.is_number:
        directives = build_number_directives(cell, name, column)
    elif column.value_type.is_temporal:
        directives = build_date_directives(cell, name, column)
    elif column.type == "boolean":
        directives = build_boolean_directives(cell, name)
    elif column.type == "string" and column.trim:
        # Untrimmed, ` Web` would form its own group, and would not match its join or upsert key.
        is_blank = f"{cell} < '!' && {cell}.trim() == ''"  # the first test short-circuits for most cells
        directives = [build_set_column(cell, f"{cell} == null || {is_blank} ? null : {cell}.trim()")]
    if column.required:
        directives.append(build_reject(f"{cell} == null", f"{name} is required, and is empty"))
    return wrap_with_safe_identifier(name, directives)
