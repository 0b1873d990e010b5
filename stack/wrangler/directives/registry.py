"""The registry of directives, and the binding of a statement's arguments to a directive's parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stack.errors import UnsupportedLocallyError
from stack.wrangler.errors import RecipeError
from stack.wrangler.syntax import DirectiveArgument

_USAGE_TEMPLATES = {
    "column": ":{}",
    "columns": ":{},...",
    "string": "'{}'",
    "word": "{}",
    "number": "{}",
    "numbers": "{},...",
    "bool": "{}",
    "expression": "exp:{{{}}}",
    "properties": "prop:{{{}=n}}",
    "ranges": "low:high={},...",
}
_MAX_NUMBER = 2**31 - 1

type DirectiveAction = Callable[..., None]


class DirectiveParameter(NamedTuple):
    name: str
    kind: str
    is_optional: bool


@dataclass(frozen=True)
class Directive:
    name: str
    parameters: tuple[DirectiveParameter, ...]
    summary: str
    action: DirectiveAction | None  # None if it runs only in Wrangler

    @property
    def usage(self) -> str:
        usages = ((_USAGE_TEMPLATES[p.kind].format(p.name), p.is_optional) for p in self.parameters)
        return " ".join([self.name, *(f"[{text}]" if is_optional else text for text, is_optional in usages)])

    def bind_arguments(self, arguments: Sequence[DirectiveArgument]) -> tuple[dict[str, Any], bool]:
        """Return `arguments` by parameter name, and whether all were used.

        Wrangler drops one that matches no optional parameter.
        """
        if not sum(not p.is_optional for p in self.parameters) <= len(arguments) <= len(self.parameters):
            raise RecipeError(f"wrong number of arguments; write: {self.usage}")
        values_by_name = {}
        remaining_parameters = iter(self.parameters)
        for kind, value in arguments:
            for parameter in remaining_parameters:
                if parameter.kind == kind:
                    values_by_name[parameter.name] = _to_integer(value) if kind in ("number", "numbers") else value
                elif parameter.is_optional:
                    continue
                elif parameter.kind == f"{kind}s":
                    values_by_name[parameter.name] = _to_integer([value]) if kind == "number" else [value]
                else:
                    raise RecipeError(f"invalid syntax for the argument '{parameter.name}'; write: {self.usage}")
                break
        return values_by_name, len(values_by_name) == len(arguments)


DIRECTIVES: dict[str, Directive] = {}


def register_directive(name: str, /, **kinds: str) -> Callable[[DirectiveAction], DirectiveAction]:
    """Return a decorator that registers the directive `name`, with the parameters `kinds`.

    A kind that ends in `?` is optional. The first line of the function's docstring goes into the manual.
    """

    def register_action(action: DirectiveAction) -> DirectiveAction:
        DIRECTIVES[name] = Directive(name, _build_parameters(kinds), (action.__doc__ or "").split("\n")[0], action)
        return action

    return register_action


def register_remote_directive(name: str, reason: str, **kinds: str) -> None:
    """Register a directive that deploys, but cannot run locally because of `reason`."""
    DIRECTIVES[name] = Directive(name, _build_parameters(kinds), reason, None)


def _build_parameters(kinds: dict[str, str]) -> tuple[DirectiveParameter, ...]:
    return tuple(DirectiveParameter(name, kind.rstrip("?"), kind.endswith("?")) for name, kind in kinds.items())


def _to_integer(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_integer(number) for number in value]
    if abs(value) > _MAX_NUMBER:
        raise UnsupportedLocallyError(f"a number beyond {_MAX_NUMBER}")
    return int(value)
