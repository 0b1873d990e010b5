"""Lists of the functions and methods that an expression can call."""

from stack.wrangler.jexl.library.registry import METHODS, NAMESPACES, get_method_overloads, load_module


def get_overloads():
    """Return the overloads of every function and method, by `namespace:name`, `name` or `.method`."""
    overloads_by_name = {
        f".{name}": get_method_overloads(name) for module in METHODS.values() for name in load_module(module)[0]
    }
    for namespace, module in NAMESPACES.items():
        overloads_by_name |= {
            f"{namespace}:{name}".lstrip(":"): overloads for name, overloads in load_module(module)[0].items()
        }
    return overloads_by_name


def build_function_catalog():
    """Return the names that run locally, grouped by namespace or receiver type."""
    functions = {f"{namespace}:" if namespace else "global": module for namespace, module in NAMESPACES.items()}
    methods = {f"methods of {receiver}": module for receiver, module in METHODS.items()}
    return {
        heading: sorted(filter(str.isidentifier, load_module(module)[0]), key=str.lower)
        for heading, module in (functions | methods).items()
    }
