"""Compile-time checks and expansion of runtime arguments."""

import re
from collections.abc import Iterable, Mapping

from fusion_runtime.contract.batch import ARGUMENT_PREFIX, BatchArgument
from fusion_runtime.contract.runtime_arguments import is_number
from stack.cdap.macros import check_secret_nesting, expand_macros, list_macro_names
from stack.errors import FusionError, format_unknown_name

STAGED_PREFIX = "staged."
DISPATCH_PREFIXES = (ARGUMENT_PREFIX, STAGED_PREFIX)  # of the arguments that only dispatch sets
ARGUMENT_NAME_PATTERN = re.compile(rf"(?!{'|'.join(map(re.escape, DISPATCH_PREFIXES))})[A-Za-z_][A-Za-z0-9_.-]*")
_SECRET_MACRO_PATTERN = re.compile(r"\$\{(secure|conn)\([^${}()]*\)\}")
_STRING_LITERAL_PATTERN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""")
_DISPATCH_PLACEHOLDERS = {
    BatchArgument.BATCH.value: "batch",
    BatchArgument.ATTEMPT.value: "attempt",
    BatchArgument.DAY.value: "2000-01-01",
}


def list_user_arguments(texts: Iterable[str]) -> list[str]:
    """List the user-defined arguments that `texts` refer to."""
    return sorted({name for text in texts for name in list_macro_names(text) if ARGUMENT_NAME_PATTERN.fullmatch(name)})


def mask_string_literals(code: str) -> str:
    return _STRING_LITERAL_PATTERN.sub("text", code)


def check_quoting(code: str, arguments: Mapping[str, str]) -> None:
    """Raise `FusionError` if a non-numeric argument is unquoted in `code`.

    The caller of a run chooses the values, so an unquoted string could inject SQL or directives.
    """
    for name in list_macro_names(mask_string_literals(code)) if "${" in code else ():
        if name in arguments and not is_number(arguments[name]):
            raise FusionError(
                f"put quotes around ${{{name}}}: only an argument whose default is a number may be unquoted"
            )


def expand_with_defaults(text: str, arguments: Mapping[str, str]) -> str:
    """Expand the macros of `text` with the default values of `arguments`."""
    if "${" not in text:
        return text
    check_secret_nesting(text)
    defaults = {**_DISPATCH_PLACEHOLDERS, **arguments}
    for name in list_macro_names(text):
        if name not in defaults:
            raise FusionError(
                f"{format_unknown_name('argument', name, defaults)} (declare it, with a default, under 'arguments')"
            )
    return expand_macros(_SECRET_MACRO_PATTERN.sub("secret", text), {"logical.start.time": "0", **defaults})
