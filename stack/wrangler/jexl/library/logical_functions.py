"""The `logical:` namespace: bitwise operations."""

from stack.wrangler.jexl.library.signatures import FunctionTable

FUNCTIONS: FunctionTable = {
    **{f"BitAnd({kind}, {kind}) -> same": lambda builder, a, b: f"{a} & {b}" for kind in ("int", "long")},
    **{f"BitOr({kind}, {kind}) -> same": lambda builder, a, b: f"{a} | {b}" for kind in ("int", "long")},
    **{f"BitXor({kind}, {kind}) -> same": lambda builder, a, b: f"xor({a}, {b})" for kind in ("int", "long")},
    "BitExpand(long) -> string": lambda builder, n: f"bin({n})",
    "Not(string?) -> count": lambda builder, s: f"coalesce({s} = '', TRUE)::INTEGER",
    "Not(short|int|long|float|double?) -> count": lambda builder, n: f"coalesce({n} = 0, TRUE)::INTEGER",
}
UNSUPPORTED_NAMES = "BitCompress SetBit"
