"""Formatting of a syntax tree as JEXL source that Wrangler's lexer leaves unchanged."""

from collections.abc import Sequence

from stack.wrangler.jexl.syntax import SyntaxNode


def format_node(node: SyntaxNode, children: Sequence[str]) -> str:
    """Format `node`, given the source of each of its `children`. The caller formats chains of binary operators."""
    word, items = "".join(node.tokens[0].split()) if node.tokens else "", ", ".join(children)
    match node.kind:
        case "group":
            return f"({items})"
        case "array":
            return f"[{items}]"
        case "set" | "braces":
            return f"{{{items}}}"
        case "map":
            return "{" + ", ".join(map(" : ".join, zip(children[::2], children[1::2], strict=True))) + "}"
        case "prefix" if is_split_by_lexer(node):
            return f"-({items})"
        case "prefix":
            is_separated = (word.isalpha() and not items.startswith("(")) or node.children[0].kind == "prefix"
            return f"{word}{' ' * is_separated}{items}"
        case "call":
            return f"{word}({items})"
        case "method":
            return f"{children[0]}.{word}({', '.join(children[1:])})"
        case "property":
            return f"{items}.{word}"
        case "index":
            return f"{children[0]}[{children[1]}]"
        case "elvis":
            return " ?: ".join(children)
        case "choose":
            # Without the parentheses, `a : f(x)` would be a function in the namespace `a`.
            pairs = list(zip(children[::2], children[1::2], strict=False))
            return "".join(f"{test} ? {value} : (" for test, value in pairs) + children[-1] + ")" * len(pairs)
        case "if":
            branches = [
                f"if ({test}) {_terminate_statement(body)}"
                for test, body in zip(children[::2], children[1::2], strict=False)
            ]
            return " else ".join([*branches, *map(_terminate_statement, children[2 * len(branches) :])])
        case "block":
            is_open = len(children) == 1 and node.children[0].kind == "open"
            return items if is_open else " ".join(_terminate_statement(child) for child in children if child)
        case "declare":
            return f"var {word} = {items}" if children else f"var {word}"
        case "assign" | "update":
            return f"{word} {node.tokens[1] if node.kind == 'update' else '='} {items}"
        case "return":
            return f"return {items}"
    return node.tokens[0] if node.tokens else items


def is_split_by_lexer(node: SyntaxNode) -> bool:
    """Return whether `node` is a number such as `-0.5`, which Wrangler reads as the tokens `-0`, `.` and `5`."""
    is_negative_number = node.kind == "prefix" and node.tokens == ("-",) and node.children[0].kind == "number"
    return is_negative_number and node.children[0].tokens[0].startswith("0.")


def _terminate_statement(statement: str) -> str:
    return statement if statement.endswith(("}", ";")) else f"{statement};"
