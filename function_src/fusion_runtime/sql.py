"""Quoting of BigQuery literals and identifiers, and rendering of SQL t-strings."""

from collections.abc import Callable, Iterable, Set
from pathlib import PurePath
from string.templatelib import Template

type QuoteFunction = Callable[[str], str]

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_LITERAL_ESCAPES = str.maketrans(_ESCAPES | {"'": "\\'"})
_IDENTIFIER_ESCAPES = str.maketrans(_ESCAPES | {"`": "\\`"})


def quote_bigquery_literal(text: str) -> str:
    return f"'{text.translate(_LITERAL_ESCAPES)}'"


def quote_bigquery_identifier(name: str) -> str:
    return f"`{name.translate(_IDENTIFIER_ESCAPES)}`"


def render_bigquery(template: Template) -> str:
    """Render `template` as BigQuery SQL. See `render_template` for the interpolation rules."""
    return render_template(template, quote_bigquery_literal, quote_bigquery_identifier)


def render_template(template: Template, quote_literal: QuoteFunction, quote_identifier: QuoteFunction) -> str:
    """Render `template` as SQL, quoting each interpolated string as a literal by default.

    The format spec `:id` quotes a string as an identifier, and `:sql` inserts it unchanged. A nested template, or an
    object with an `sql` attribute, is inserted as SQL. The items of an iterable are separated by commas.
    """
    string_formatters: dict[str, QuoteFunction] = {"": quote_literal, "id": quote_identifier, "sql": str}

    def render_value(value: object, format_spec: str) -> str:
        match value:
            case Template():
                return render_parts(value)
            case str() | PurePath():
                return string_formatters[format_spec](str(value))
            case None:
                return "NULL"
            case bool():
                return "TRUE" if value else "FALSE"
            case int():
                # `1-{value}` with a negative value would otherwise start a comment.
                return f"({value:d})" if value < 0 else f"{value:d}"
            case object(sql=str(sql)):
                return sql
            case Iterable() if not isinstance(value, bytes):
                items = [render_value(item, format_spec) for item in value]
                return ", ".join(sorted(items) if isinstance(value, Set) else items)
        raise TypeError(f"cannot interpolate a value of type {type(value).__name__} into SQL")

    def render_parts(parts: Template) -> str:
        pieces = []
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
            elif part.conversion or part.format_spec not in string_formatters:
                raise ValueError(f"invalid format of SQL interpolation {part.expression!r}: expected none, :id or :sql")
            else:
                pieces.append(render_value(part.value, part.format_spec))
        return "".join(pieces)

    return render_parts(template)


def join_templates(separator: str, templates: Iterable[Template]) -> Template:
    """Concatenate `templates`, with the SQL text `separator` between them."""
    return Template(*[*(separator, *template) for template in templates][1:])
