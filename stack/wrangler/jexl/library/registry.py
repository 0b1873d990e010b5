"""The lookup of functions and methods by name. A namespace's module is imported when an expression first uses it."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from stack.errors import UnsupportedLocallyError, format_unknown_name
from stack.wrangler.errors import RecipeError
from stack.wrangler.jexl.library.signatures import Overload, parse_overloads

# Each module has FUNCTIONS, and UNSUPPORTED_NAMES: the other names that Wrangler knows there.
NAMESPACES = {
    "": "global_functions",
    "string": "string_utils",
    "strings": "guava_strings",
    "math": "math_functions",
    "dq": "data_quality",
    "date": "timestamp_functions",
    "datetime": "datetime_functions",
    "number": "number_functions",
    "logical": "logical_functions",
    "arithmetic": "arithmetic_functions",
    "decimal": "decimal_functions",
}
_UNSUPPORTED_NAMESPACES = ("json", "escape", "bytes", "arrays", "ddl", "geo")
METHODS = {"text": "string_methods", "dates and times": "temporal_methods", "other values": "object_methods"}


@cache
def load_module(module_name: str) -> tuple[dict[str, list[Overload]], list[str]]:
    module = import_module(f"{__package__}.{module_name}")
    return parse_overloads(module.FUNCTIONS), module.UNSUPPORTED_NAMES.split()


def get_function_overloads(qualified_name: str) -> list[Overload]:
    namespace, _, name = qualified_name.rpartition(":")
    if namespace in _UNSUPPORTED_NAMESPACES:
        raise UnsupportedLocallyError(f"the function {qualified_name}")
    if namespace not in NAMESPACES:
        known_name = [*filter(None, NAMESPACES), *_UNSUPPORTED_NAMESPACES]
        raise RecipeError(f"{format_unknown_name('namespace', namespace, known_name)} (in `a ? b : f(x)`, write `(b)`)")
    supported_overloads, unsupported_names = load_module(NAMESPACES[namespace])
    if name in supported_overloads:
        return supported_overloads[name]
    if name in unsupported_names:
        raise UnsupportedLocallyError(f"the function {qualified_name}")
    all_names = [
        f"{namespace_name}:{known_name}".lstrip(":")
        for namespace_name, module_name in NAMESPACES.items()
        for names in load_module(module_name)
        for known_name in names
    ]
    # The same name in another namespace, or a name with this prefix, is a better suggestion than a similar spelling.
    if prefix_matches := [
        known_name for known_name in all_names if known_name.rpartition(":")[2].lower().startswith(name.lower())
    ]:
        closest_name = min(prefix_matches, key=lambda known_name: len(known_name.rpartition(":")[2]))
        raise RecipeError(f"unknown function '{qualified_name}'; did you mean '{closest_name}'?")
    raise RecipeError(format_unknown_name("function", qualified_name, all_names))


def get_method_overloads(name: str) -> list[Overload]:
    tables = [load_module(module_name) for module_name in METHODS.values()]
    if method_overloads := [
        overload for supported_overloads, _ in tables for overload in supported_overloads.get(name, ())
    ]:
        return method_overloads
    if any(name in unsupported_names for _, unsupported_names in tables):
        raise UnsupportedLocallyError(f"the method {name}")
    raise RecipeError(
        format_unknown_name("method", name, (known_name for table in tables for names in table for known_name in names))
    )


def format_usage(candidates: Sequence[Overload]) -> str:
    signatures = (
        ", ".join(parameter.signature.rstrip("?") for parameter in overload.parameters) for overload in candidates
    )
    return "it takes " + " or ".join(dict.fromkeys(f"({signature})" for signature in signatures))
