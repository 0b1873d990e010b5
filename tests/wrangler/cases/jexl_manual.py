"""The examples of docs/expressions.md."""

import re

from tests.support.corpus import ROOT
from tests.support.wrangler.golden import RecipeCase

PAGE = (ROOT / "docs" / "expressions.md").read_text(encoding="utf-8")
EDGE_CASES = re.findall(r"(?m)^\| `([^`]+)` \| `?([^`|]+?)`? \|", PAGE.partition("## Nulls and literals")[2])
COLUMNS = {"n": "int", "s": "string", "z": "string"}

CASES = [
    *(RecipeCase(f"set-column :out exp:{{{text}}}\nkeep :out", [(7, "7", None)], COLUMNS) for text, _ in EDGE_CASES),
    RecipeCase(
        PAGE.partition("```text\n")[2].partition("```")[0],
        [(2.5, 50, " 42 ", "ann@example.com"), (1.0, 1, "7", "ann")],
        {"price": "double", "quantity": "int", "code": "string", "email": "string"},
    ),
]
