"""Input on which a quadratic algorithm would time out.

Each case returns its result or raises an error that names the limit.
"""

import pytest

from stack.errors import FusionError, UnsupportedLocallyError
from stack.local.commands.wrangle import print_recipe_preview
from tests.support.wrangler.golden import preview_recipe

INPUT_SIZE = 500_000
LETTERS = "".join(chr(0x4E00 + 2 * index) for index in range(9900))
SUPPORTED_CASES = {
    "names": (f"set-column {'a' * 60} 1\ncolumns-replace s/(a|a)*c|body/x/", "kept", "kept"),
    "sed": (f"rename body x\nfind-and-replace x {'/x' * (INPUT_SIZE // 2)}", "kept", "kept"),
    "xml": ("parse-xml-to-json body\nset-column x size(body_a)", f"<a>{'1' * INPUT_SIZE}x</a>", INPUT_SIZE + 1),
    "header": ("parse-as-csv body , true\nset-column x size(body)", f"Jan {'1 ' * INPUT_SIZE}\na", 1),
    "class": (f"set-column x body =~ '[{LETTERS}]'", LETTERS[-1], True),
    "spread": ("set-column x size(body.replace('', '-'))", "a" * INPUT_SIZE, 2 * INPUT_SIZE + 1),
    "join": ("set-column x size(string:join(body.split(','), '--'))", "a," * INPUT_SIZE, 3 * INPUT_SIZE - 2),
    "order": ("set-column x body.compareTo(body + 'zz')", "é" * INPUT_SIZE, -2),
    "positions": (f"cut-character body x {','.join(map(str, range(1, 4000, 2)))}", "abc", "ac"),
    "missing": (f"filter-empty-or-null :body{',:c' * 1500}\nrename body x", "kept", "kept"),
}
UNSUPPORTED_CASES = {
    "date": (f"set-column x dq:isDate(body, '{'y' * 39}x')", "1", "dq:isDate with a pattern"),
    "names": ("columns-replace s/./$0$0$0$0/g\n" * 15, "1", "name of more than 1000"),
    "json": ("parse-as-json body 1", '{"a":[],"b":' * 50_000 + "1" + "}" * 50_000, "32 deep"),
    **{
        method: (f"text-distance {method} body body x", "a " * INPUT_SIZE, "5000 characters")
        for method in ("levenshtein", "damerau-levenshtein", "jaro", "cosine")
    },
    **{
        call: (f"set-column x {call}", "a," * INPUT_SIZE, "adds more than")
        for call in ("body.replace('a', body)", "string:replace(body, 'a', body)", "string:join(body.split(','), body)")
    },
}


@pytest.mark.parametrize(("recipe", "text", "expected"), SUPPORTED_CASES.values(), ids=SUPPORTED_CASES)
def test_huge_input_returns_result(recipe, text, expected):
    assert preview_recipe(recipe, text.split("\n")).rows[0]["x"] == expected


@pytest.mark.parametrize(("recipe", "line", "limit"), UNSUPPORTED_CASES.values(), ids=UNSUPPORTED_CASES)
def test_huge_input_error_names_limit(recipe, line, limit):
    with pytest.raises(UnsupportedLocallyError, match=limit):
        preview_recipe(recipe, [line])


def test_preview_fails_at_memory_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSION_MEMORY_LIMIT", "50MB")
    (tmp_path / "recipe").write_text("set-column body body + body\n" * 28)
    (tmp_path / "lines").write_text("a\n")
    with pytest.raises(FusionError, match="FUSION_MEMORY_LIMIT"):
        print_recipe_preview(tmp_path / "recipe", tmp_path / "lines", 1, as_json=False)
