"""Checks the links, source paths and environment variables that the Markdown pages reference."""

import re

import pytest

from tests.support.corpus import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
CODE_BLOCK = re.compile(r"(?ms)^```.*?^```")
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")
SOURCE_PATH = re.compile(r"(?<![\w./-])(?:tests|stack|function_src|bench)/(?:[\w./*-]|\{[\w,]+\})*[\w/*]")
# `fusion init` writes this file into a user's project.
SCAFFOLDED_PATHS = {"tests/test_stack.py"}

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def expand_braces(path):
    """Expand `a_{b,c}.py` to `a_b.py` and `a_c.py`."""
    if match := re.search(r"\{(.*?)\}", path):
        return [path.replace(match[0], alternative) for alternative in match[1].split(",")]
    return [path]


@for_each_page
def test_relative_links_resolve(page):
    broken_links = []
    for path, anchor in RELATIVE_LINK.findall(read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")

    assert broken_links == []


@for_each_page
def test_source_paths_exist(page):
    patterns = SOURCE_PATH.findall(page.read_text(encoding="utf-8"))
    paths = {path for pattern in patterns for path in expand_braces(pattern)} - SCAFFOLDED_PATHS

    assert sorted(path for path in paths if not any(ROOT.glob(path))) == []


def test_environment_page_lists_exactly_the_fusion_variables():
    source_variables = {
        variable
        for directory in ("stack", "function_src", "bench", "tests")
        for path in (ROOT / directory).rglob("*.py")
        for variable in re.findall(r'"(FUSION_[A-Z_]+)"', path.read_text(encoding="utf-8"))
    }
    page_text = (ROOT / "docs/environment.md").read_text(encoding="utf-8")

    assert set(re.findall(r"(?m)^\| `(FUSION_[A-Z_]+)`", page_text)) == source_variables
