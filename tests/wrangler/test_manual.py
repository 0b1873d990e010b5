import ast
import re

from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.legacy_syntax import LEGACY_ALIASES
from tests.support.corpus import ROOT
from tests.support.snapshots import assert_current
from tests.support.wrangler.golden import preview_recipe
from tests.support.wrangler.jexl_library import build_function_catalog

MANUAL_PATH = ROOT / "docs" / "wrangler.md"
SOURCE_DIRECTORY = ROOT / "stack" / "wrangler"


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def iter_unsupported_messages():
    """Yield each module's name with the messages of its UnsupportedLocallyError and `abort_if` calls."""
    for path in sorted(SOURCE_DIRECTORY.rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        assignments = {
            ast.unparse(node.targets[0]): node.value for node in ast.walk(tree) if isinstance(node, ast.Assign)
        }
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        message_nodes = [
            call.args[-1]
            for call in calls
            if re.fullmatch(r"UnsupportedLocallyError|.*\.abort_if", ast.unparse(call.func))
        ]
        messages = sorted({message for node in message_nodes if (message := render_message(node, assignments))})
        if messages:
            yield (
                path.relative_to(SOURCE_DIRECTORY).with_suffix("").as_posix().removeprefix("directives/"),
                "; ".join(messages),
            )


def render_message(node, assignments):
    node = assignments.get(ast.unparse(node), node)
    if isinstance(node, ast.JoinedStr):
        return "".join(
            part.value if isinstance(part, ast.Constant) else render_placeholder(part.value, assignments)
            for part in node.values
        )
    return node.value if isinstance(node, ast.Constant) else ""


def render_placeholder(node, assignments):
    value = assignments.get(ast.unparse(node))
    return str(value.value) if isinstance(value, ast.Constant) and isinstance(value.value, int) else "…"


def render_reference():
    directives = sorted(DIRECTIVES.values(), key=lambda directive: directive.name)
    local_rows = [(f"`{directive.usage}`", directive.summary) for directive in directives if directive.action]
    unsupported_rows = [(f"`{directive.name}`", directive.summary) for directive in directives if not directive.action]
    alias_rows = [
        (f"`{name}`", f"`{template.split(' <')[0].split(' exp:')[0]}`") for name, template in LEGACY_ALIASES.items()
    ]
    functions = [
        (heading, ", ".join(f"`{name}`" for name in names)) for heading, names in build_function_catalog().items()
    ]
    return "\n".join(
        [
            f"## Directives\n\nThese {len(local_rows)} run locally.\n",
            format_table(["Directive", "Does"], local_rows),
            format_table(["Old spelling", "Is read as"], alias_rows),
            "## Functions\n",
            format_table(["Namespace or receiver", "Names"], functions),
            "## What does not run locally\n",
            format_table(["Directive", "Because"], unsupported_rows),
            "A local run also stops at these arguments and values, and at any function not listed above.\n",
            format_table(["In", "Refused"], iter_unsupported_messages()),
        ]
    )


def test_manual_is_current():
    assert_current(MANUAL_PATH, render_reference(), after="<!-- The rest is generated: make docs -->")


def test_manual_example_matches_documented_output():
    recipe, lines, rows = re.findall(r"```\w*\n(.*?)\n```", MANUAL_PATH.read_text(encoding="utf-8"), re.DOTALL)[:3]
    preview = preview_recipe(recipe, lines.split("\n"))
    assert preview.rows == [ast.literal_eval(row) for row in rows.split("\n")]
    assert [error["message"] for error in preview.errors] == ["no amount"]
