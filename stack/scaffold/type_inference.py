"""Inference of each column's type from its values.

The user is prompted for what neither the file nor an option determines.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from stack.compiler.recipes.directive_builders import BLANK_REGEX
from stack.compiler.recipes.numbers import FALSE_REGEX, TRUE_REGEX
from stack.scaffold.date_inference import check_precision, describe_century, infer_dates
from stack.scaffold.file_profile import NULL_MARKERS, ColumnProfile
from stack.scaffold.inferred_column import InferredColumn, PromptCallback, infer_as_string
from stack.scaffold.number_inference import DECIMAL_MARKS, find_decimal_mark, infer_number

_MAX_REJECTED_FRACTION = 0.02
_MAX_REPORTED_REJECTED_FRACTION = 0.2
_ASSUMED_POINT_NOTE = "is read with a decimal point; if its points group thousands, pass --decimal-mark comma"


def infer_columns(
    columns: Mapping[str, ColumnProfile], options: Mapping[str, str | None], prompt: PromptCallback, prefers_point: bool
) -> dict[str, InferredColumn]:
    """Infer the type of each column.

    With `prefers_point`, 1.234 has a decimal point unless the file or `options` indicate a comma.
    """
    cells = {name: _remove_null_markers(column.values) for name, column in columns.items()}
    untyped_names = [name for name, column in columns.items() if not column.declared_type and cells[name]]
    dates = {name: infer_dates(cells[name]) for name in untyped_names}
    dates = {
        name: candidates
        for name, candidates in dates.items()
        if _is_within_tolerance(candidates.values(), cells[name], _MAX_REPORTED_REJECTED_FRACTION)
    }
    decimal_marks = {
        name: find_decimal_mark(cells[name])
        for name in untyped_names
        if name not in dates and not columns[name].is_text
    }
    numbers = {
        name: infer_number(name, cells[name], DECIMAL_MARKS.get(decimal_mark or "", "."))
        for name, decimal_mark in decimal_marks.items()
    }

    # A file has one locale, so an unambiguous column determines it for the ambiguous ones.
    date_order = options.get("dates") or _get_single_value(
        next(iter(candidates)) for candidates in dates.values() if len(candidates) == 1
    )
    numeric_names = [
        name
        for name, inferred in numbers.items()
        if inferred.spec["type"] != "string" and _is_within_tolerance([inferred], cells[name])
    ]
    file_decimal_mark = options.get("decimal-mark") or _get_single_value(
        decimal_marks[name] for name in numeric_names if decimal_marks[name] in DECIMAL_MARKS
    )

    inferred_columns = {}
    for name, column in columns.items():
        values = cells[name]
        if column.declared_type:
            inferred = _check_declared_type(InferredColumn(column.declared_type), values)
        elif name in dates:
            inferred = _choose_date_order(name, dates[name], values, date_order, prompt)
        elif _is_boolean(values) and not column.is_text:
            inferred = InferredColumn({"type": "boolean"})
        elif name in numeric_names:
            decimal_mark = decimal_marks[name] if decimal_marks[name] in DECIMAL_MARKS else file_decimal_mark
            inferred = numbers[name]
            if not decimal_mark and decimal_marks[name] == "ambiguous":
                decimal_mark = _prompt_for_decimal_mark(name, values, prompt, prefers_point)
                inferred = inferred if decimal_mark else replace(inferred, notes=(_ASSUMED_POINT_NOTE,))
            if decimal_mark == "comma" != decimal_marks[name]:
                inferred = infer_number(name, values, ",")
            inferred = _omit_default_mark(inferred, values, is_requested=options.get("decimal-mark") == "point")
        else:
            inferred = numbers.get(name, InferredColumn({"type": "string"}))
        inferred_columns[name] = _add_null_values(_limit_rejected_cells(inferred, values), column.values)
    return inferred_columns


def _remove_null_markers(values: Counter[str]) -> Counter[str]:
    return Counter({value: count for value, count in values.items() if value not in NULL_MARKERS})


def _is_within_tolerance(
    candidates: Iterable[InferredColumn], values: Counter[str], max_fraction: float = _MAX_REJECTED_FRACTION
) -> bool:
    return any(candidate.rejected_cells.total() <= values.total() * max_fraction for candidate in candidates)


def _get_single_value(values: Iterable[str | None]) -> str | None:
    distinct_values = set(values) - {None}
    return distinct_values.pop() if len(distinct_values) == 1 else None


def _check_declared_type(inferred: InferredColumn, values: Counter[str]) -> InferredColumn:
    if inferred.spec["type"] in ("time", "datetime", "timestamp"):
        return check_precision(inferred, values)
    if inferred.spec["type"] == "double" and (count := values["Infinity"] + values["-Infinity"]):
        return replace(inferred, notes=(f"is inferred as double, which rejects {count} infinite values",))
    return inferred


def _choose_date_order(
    name: str,
    candidates_by_order: Mapping[str | None, InferredColumn],
    values: Counter[str],
    date_order: str | None,
    prompt: PromptCallback,
) -> InferredColumn:
    inferred = next(iter(candidates_by_order.values()))
    if len(candidates_by_order) > 1 and _is_within_tolerance([inferred], values):
        question = f"In column '{name}', is the day or the month first in {next(iter(values))}?"
        inferred = candidates_by_order[date_order or prompt("dates", question, ("day-first", "month-first"))]
    return replace(inferred, notes=inferred.notes + describe_century(inferred.spec))


def _is_boolean(values: Counter[str]) -> bool:
    """Return whether every value is a boolean word.

    A column of single letters is more often a code, and one that has only `NO` may be a country.
    """
    are_all_words = all(
        re.fullmatch(f"(?i){BLANK_REGEX}(?=\\w\\w)({TRUE_REGEX}|{FALSE_REGEX}){BLANK_REGEX}", value) for value in values
    )
    return are_all_words and bool(values.keys() - {"NO"})


def _prompt_for_decimal_mark(
    name: str, values: Counter[str], prompt: PromptCallback, prefers_point: bool
) -> str | None:
    """Prompt for the decimal mark. Return None without prompting if `prefers_point` resolves every ambiguous value."""
    separators = "," if prefers_point else ",."
    if example := next((value for value in values if re.search(f"[0-9][{separators}][0-9]{{3}}", value)), None):
        question = f"In column '{name}', is the decimal mark a point or a comma in {example}?"
        return prompt("decimal-mark", question, ("point", "comma"))
    return None


def _omit_default_mark(inferred: InferredColumn, values: Counter[str], is_requested: bool) -> InferredColumn:
    """Remove `decimal_mark: .` where it has no effect. It changes only how a fractional type parses 7,925."""
    is_needed = inferred.spec["type"] != "long" and (is_requested or any("," in value for value in values))
    if inferred.spec.get("decimal_mark") != "." or is_needed:
        return inferred
    return replace(inferred, spec={key: value for key, value in inferred.spec.items() if key != "decimal_mark"})


def _limit_rejected_cells(inferred: InferredColumn, values: Counter[str]) -> InferredColumn:
    type_name, rejected_count = inferred.spec["type"], inferred.rejected_cells.total()
    if not rejected_count:
        return inferred
    example = f"{rejected_count} of its cells, such as {next(iter(inferred.rejected_cells))[:40]!r}"
    if _is_within_tolerance([inferred], values):
        return replace(inferred, notes=(f"is inferred as {type_name}, which rejects {example}", *inferred.notes))
    if _is_within_tolerance([inferred], values, _MAX_REPORTED_REJECTED_FRACTION):
        return infer_as_string(f"and would be {type_name} except for {example}")
    return InferredColumn({"type": "string"})


def _add_null_values(inferred: InferredColumn, values: Counter[str]) -> InferredColumn:
    r"""Add the null markers among `values` as `null_values`.

    In a string column `NA` may be Namibia, so only a database's `\N` is null.
    """
    is_text = inferred.spec["type"] in ("string", "json")
    markers = sorted(values.keys() & ({"\\N"} if is_text else NULL_MARKERS))
    if not markers:
        return inferred
    note = f"reads {' and '.join(markers)} as null, in {sum(values[marker] for marker in markers)} of its cells"
    return InferredColumn(inferred.spec | {"null_values": markers}, inferred.rejected_cells, (*inferred.notes, note))
