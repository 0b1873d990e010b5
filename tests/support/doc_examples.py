"""Finds the examples in docs/ by fence label and content, so that tests do not depend on headings or order."""

import re

from tests.support.corpus import ROOT


def list_code_blocks(label, *page_names):
    """Return the content of each block that is fenced with `label` in the pages `page_names`."""
    text = "\n".join((ROOT / "docs" / name).read_text() for name in page_names)
    return re.findall(rf"```{label}\n(.*?)```", text, re.DOTALL)


def find_code_block(label, *page_names, containing=""):
    """Return the only block that is fenced with `label` and contains the substring `containing`."""
    blocks = [block for block in list_code_blocks(label, *page_names) if containing in block]
    assert len(blocks) == 1, f"expected one {label!r} block with {containing!r} in {page_names}, found {len(blocks)}"
    return blocks[0]
