"""Parses the properties of GroupByAggregate and Deduplicate."""

import re
from dataclasses import astuple, dataclass

from stack.cdap.properties import Properties, get_column, get_required_property, parse_pairs, split_list
from stack.errors import FusionError, format_unknown_name
from stack.schema.types import BOOLEAN, DOUBLE, INT, LONG, Column, Schema, Type, create_array_type

# CDAP stores dates and times as integers, so its numeric functions accept them.
_NUMERIC_KINDS = ("int", "long", "float", "double", "date", "time", "timestamp")


@dataclass(frozen=True)
class _AggregateSignature:
    input_kinds: tuple[str, ...] = ()  # any kind, if empty
    output_type: Type | None = None  # the input's type, if None
    is_never_null: bool = False


_SIGNATURES = {
    "Count": _AggregateSignature(output_type=LONG, is_never_null=True),
    "CountNulls": _AggregateSignature(output_type=LONG, is_never_null=True),
    "CountDistinct": _AggregateSignature(
        ("string", "int", "long", "boolean", "date", "time", "datetime", "timestamp"), INT, True
    ),
    **dict.fromkeys(("Sum", "Min", "Max"), _AggregateSignature(_NUMERIC_KINDS)),
    **dict.fromkeys(
        ("Avg", "Variance", "Stddev", "SumOfSquares", "CorrectedSumOfSquares"),
        _AggregateSignature(_NUMERIC_KINDS, DOUBLE),
    ),
    **dict.fromkeys(("First", "Last", "Any"), _AggregateSignature()),
    **dict.fromkeys(("CollectList", "CollectSet"), _AggregateSignature(is_never_null=True)),
    **dict.fromkeys(("Concat", "ConcatDistinct", "LongestString", "ShortestString"), _AggregateSignature(("string",))),
    **dict.fromkeys(("LogicalAnd", "LogicalOr"), _AggregateSignature(("boolean",), BOOLEAN, True)),
}
AGGREGATE_FUNCTIONS = (
    *(name for name in _SIGNATURES if name != "Any"),
    *(f"{name}If" for name in _SIGNATURES if name not in ("CountNulls", "First", "Last")),
)
# CDAP subtracts the square of the mean from the mean of the squares, which cancels most digits of large values.
VARIANCE_FUNCTIONS = ("Variance", "Stddev", "CorrectedSumOfSquares")
_CANONICAL_NAMES = {name.lower(): name for name in AGGREGATE_FUNCTIONS}
_SELECTION_FUNCTIONS = ("max", "min", "any", "first", "last")
_CALL_PATTERN = re.compile(r"([^:]+):([^(]+)\(([^()]*)\)(?::condition\((.+)\))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class AggregateCall:
    """One unresolved item of the `aggregates` property."""

    output_name: str
    function: str
    field: str
    condition: str = ""

    def __str__(self) -> str:
        condition = f":condition({self.condition})" if self.condition else ""
        return f"{self.output_name}:{self.function}({self.field}){condition}"


@dataclass(frozen=True)
class Aggregate:
    """An aggregate call that is resolved against its input schema."""

    output: Column
    function: str  # without its `If`
    input: Column | None  # None for `*`
    condition: str  # JEXL; empty for none


def read_aggregates(properties: Properties, schema: Schema) -> list[Aggregate]:
    return [_resolve_aggregate(text, schema) for text in split_list(get_required_property(properties, "aggregates"))]


def parse_call(text: str) -> AggregateCall:
    match = _CALL_PATTERN.fullmatch(text)
    if not match:
        raise FusionError(
            f"'{text}' is not of the form name:Function(column) or name:FunctionIf(column):condition(expression),  "
            "where the expression contains no comma"
        )
    return AggregateCall(*((part or "").strip() for part in match.groups()))


def _resolve_aggregate(text: str, schema: Schema) -> Aggregate:
    name, raw_function, field, condition = astuple(parse_call(text))
    if raw_function.lower() not in _CANONICAL_NAMES:
        raise FusionError(format_unknown_name("aggregate function", raw_function, AGGREGATE_FUNCTIONS))
    canonical_name = _CANONICAL_NAMES[raw_function.lower()]
    function = canonical_name.removesuffix("If")
    if function != canonical_name and not condition:
        raise FusionError(
            f"{canonical_name} needs a condition, as in {canonical_name}({field}):condition({field} != null)"
        )
    # CDAP ignores a condition on a function without `If`.
    condition = condition if function != canonical_name else ""
    if field == "*" and function == "Count":
        return Aggregate(Column(name, LONG, nullable=False), function, None, condition)
    input_column, signature = get_column(schema, field), _SIGNATURES[function]
    if signature.input_kinds and input_column.type.kind not in signature.input_kinds:
        raise FusionError(
            f"{canonical_name} does not accept '{field}' of type {input_column.type}; "
            f"expected {', '.join(signature.input_kinds)}"
        )
    type_ = (
        create_array_type(input_column.type)
        if function.startswith("Collect")
        else signature.output_type or input_column.type
    )
    return Aggregate(
        Column(name, type_, input_column.nullable and not signature.is_never_null), function, input_column, condition
    )


def list_aggregate_defects(aggregates: str, schema: Schema) -> list[str]:
    """Describe each call in `aggregates` for which the plugin can silently return a wrong result."""
    kinds = {field.name: field.type.kind for field in schema}
    defects = []
    for call in map(parse_call, filter(_CALL_PATTERN.fullmatch, split_list(aggregates))):
        name = _CANONICAL_NAMES.get(call.function.lower(), "")
        function, label = name.removesuffix("If"), f"{name}({call.field})"
        if function == "Sum" and kinds.get(call.field) == "float":
            defects.append(f"{label} keeps about 7 digits")
        elif function == "Sum" and kinds.get(call.field) != "double":
            defects.append(f"{label} wraps around if an integer overflows")
        elif function in VARIANCE_FUNCTIONS:
            defects.append(f"{label} loses precision where the values are large and close together")
        elif function in ("First", "Last"):
            defects.append(f"{label} chooses an arbitrary row")
        elif label == "CountIf(*)":
            defects.append(f"{label} always returns 0")
    return defects


def read_selection(properties: Properties, schema: Schema) -> tuple[Column, str] | None:
    """Return the column by which Deduplicate selects a row, and the function: max, min, any, first or last."""
    selections = parse_pairs(properties, "filterOperation")
    if not selections:
        return None
    if len(selections) > 1:
        raise FusionError("'filterOperation' must name exactly one column")
    [(name, raw_function)] = selections.items()
    input_column, function = get_column(schema, name), raw_function.split()[0].lower()
    if function not in _SELECTION_FUNCTIONS:
        raise FusionError(format_unknown_name("function", raw_function, _SELECTION_FUNCTIONS))
    if function in ("max", "min") and not (input_column.type.is_number or input_column.type.is_temporal):
        raise FusionError(
            f"{function} does not accept '{name}' of type {input_column.type}; expected a number, date or time"
        )
    return input_column, function
