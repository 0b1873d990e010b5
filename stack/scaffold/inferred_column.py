"""The types that the modules for type inference share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

type PromptOption = Literal["first-row", "dates", "decimal-mark"]
# Takes the option's name, the question and the choices, and returns the selected choice.
type PromptCallback = Callable[[PromptOption, str, tuple[str, str]], str]


@dataclass(frozen=True)
class InferredColumn:
    spec: dict[str, Any]  # the keys of a `ColumnSpec`
    # the cells that the type rejects, with their counts
    rejected_cells: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()  # each continues a sentence that starts with the column's name


def infer_as_string(reason: str) -> InferredColumn:
    return InferredColumn({"type": "string"}, notes=(f"is inferred as string, {reason}",))
