"""Java's trimming and unescaping, for the strings in a recipe's source."""

import re

from stack.wrangler.errors import RecipeError

_TRIMMED_CHARACTERS = "".join(map(chr, range(33)))
_CONTROL_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def trim_java_string(text: str) -> str:
    return text.strip(_TRIMMED_CHARACTERS)


def unescape_java_string(text: str) -> str:
    """Unescape `text` as `StringEscapeUtils.unescapeJava` does."""

    def decode_escape(escape: re.Match[str]) -> str:
        if escape[1] == "u":
            raise RecipeError(f"\\u must be followed by four hexadecimal digits in '{text}'")
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _CONTROL_ESCAPES.get(escape[1], escape[1])

    return join_surrogates(re.sub(r"\\(u[0-9a-fA-F]{4}|.?)", decode_escape, text, flags=re.DOTALL))


def join_surrogates(text: str) -> str:
    """Combine surrogate pairs into characters. A lone surrogate becomes `?`, as in Java's encoders."""
    combined_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return combined_text.encode(errors="replace").decode()
