"""Checks that committed files match the code that generates them."""

import os


def assert_current(path, text, after=None):
    """Assert that `text` is the content of `path`, or all of it that follows the line `after`."""
    actual = path.read_text(encoding="utf-8") if path.exists() else ""
    expected = text if after is None else f"{actual.partition(after)[0]}{after}\n\n{text}"
    if os.environ.get("FUSION_REGENERATE"):
        path.write_text(expected, encoding="utf-8")
    else:
        assert actual == expected, f"{path.name} is stale; run `make docs`"
