import json
import subprocess
import sys

import duckdb
import pyarrow
import pytest

from stack.errors import UnsupportedLocallyError
from stack.schema.cdap import from_cdap
from stack.schema.types import DOUBLE, LONG, STRING, TIMESTAMP, Column, create_decimal_type, get_column_names
from stack.wrangler.codegen.recipe_builder import RowStatus
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.recipe import compile_recipe
from tests.support.corpus import CORPUS, requires_corpus

SCHEMA = (Column("a", STRING), Column("b", STRING, nullable=False, description="Kept."))


def get_errors(text, declared_schema=None, **options):
    with pytest.raises(RecipeValidationError) as error_info:
        compile_recipe(text, SCHEMA, declared_schema, **options)
    return error_info.value.errors


def run_recipe(text, rows, schema=SCHEMA, select="COLUMNS('^o'), status", where="TRUE", **options):
    with duckdb.connect() as connection:
        connection.register("given", pyarrow.table(list(zip(*rows, strict=True)), get_column_names(schema)))
        query = compile_recipe(text, schema, strict=False, **options).build_query(connection, "given")
        return connection.execute(f"SELECT {select} FROM ({query.sql}) WHERE {where}").fetchall()


def test_schema_is_inferred_from_directives():
    text = (
        "set-type a decimal 2\ncopy b c\nparse-as-simple-date c yyyy\nset-column n a == null ? 1 : 0.5\nrename b kept"
    )
    assert compile_recipe(text, SCHEMA).schema == (
        Column("a", create_decimal_type(38, 2)),
        Column("kept", STRING, nullable=False, description="Kept."),
        Column("c", TIMESTAMP),
        Column("n", DOUBLE),
    )


def test_column_lineage():
    recipe = compile_recipe(
        "merge a b both -\nset-variable v a\nset-column c v\nmask-shuffle a\nset-column b 1", SCHEMA
    )
    assert recipe.column_lineage == {"a": {"a"}, "b": set(), "both": {"a", "b"}, "c": {"a"}}


def test_errors_have_line_numbers_and_suggestions():
    result = dict(
        get_errors("// note\nuppercse a\n\nrename aa c\nset-type b lng\nparse-timestamp :b 'second'\nrename b")
    )
    assert list(result) == [2, 4, 5, 6, 7]
    assert [result[line].split("did you mean ")[1] for line in (2, 4, 5, 6)] == [
        "'uppercase'?",
        "'a'?",
        "'long'?",
        "'seconds'?",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "drop a, b",
        "drop a;;\ndrop b",
        "keep A",
        "set-type a decimal 2 HALF_UP",
        "find-and-replace a s/x/y/i",
        "find-and-replace a,b s/x/y/",
        "parse-as-datetime :a 'yyyy-MM-dd'",
        "split-to-rows a (",
    ],
)
def test_strict_mode_rejects_directive_that_wrangler_misreads(text):
    assert [line for line, _ in get_errors(text)] == [1]
    assert compile_recipe(text, SCHEMA, strict=False).unsupported_lines == ()


def test_missing_declared_column_is_error():
    assert "'c'" in get_errors("trim a", (Column("c", LONG),))[0][1]


def test_data_dependent_schema_is_unknown():
    text = "parse-as-json a\ndrop b"
    recipe = compile_recipe(text, SCHEMA)
    assert recipe.schema is None
    assert recipe.needs_data is True
    assert recipe.unsupported_lines == ()
    assert "line 1" in recipe.unknown_schema_reason


def test_declared_schema_resolves_data_dependent_columns():
    declared_schema = (Column("a_id", LONG),)
    text = "parse-as-json a\ndrop b"
    assert compile_recipe(text, SCHEMA, declared_schema).column_lineage == {"a_id": {"a", "b"}}
    assert run_recipe(text, [('{"id":"7"}', "")], declared_schema=declared_schema) == [(7, RowStatus.VALID)]


def test_unsupported_directive_compiles_but_fails_locally():
    recipe = compile_recipe("trim a\nparse-as-log a combined\ndrop whatever", SCHEMA, SCHEMA)
    assert recipe.schema == SCHEMA
    with pytest.raises(UnsupportedLocallyError, match="line 2: parse-as-log"):
        recipe.build_query(duckdb.connect(), "given")


def test_query_returns_input_status_and_message_in_row_order():
    text = "filter-row exp:{a == 'f'}\nsend-to-error exp:{a == 'r'} \"it's bad\"\nset-type a long"
    assert run_recipe(text, [(a, "") for a in "1frx"], select="o0, i0, status, message") == [
        (1, "1", RowStatus.VALID, None),
        (None, "f", RowStatus.FILTERED, None),
        (None, "r", RowStatus.REJECTED, "it's bad"),
        (None, "x", RowStatus.FAILED, "column 'a' cannot be converted to long"),
    ]


def test_field_and_precondition_apply_before_recipe():
    result = run_recipe("uppercase a", [("x", ""), ("y", "")], field="a", precondition="a == 'x'")
    assert [row for row in result if row[-1] == RowStatus.VALID] == [("Y", RowStatus.VALID)]


def test_stream_is_read_once():
    batches = pyarrow.table({"a": ["1,2", "x"], "b": ["", ""]}).to_reader()
    recipe = compile_recipe("split-to-rows a ,\nset-type a long", SCHEMA)
    with duckdb.connect() as connection:
        connection.register("stream", batches)
        result = connection.execute(
            f"SELECT o0, status FROM ({recipe.build_query(connection, 'stream').sql})"
        ).fetchall()
    assert not recipe.needs_data
    assert result == [(1, RowStatus.VALID), (2, RowStatus.VALID), (None, RowStatus.FAILED)]


def test_python_fallback_preserves_row_order():
    rows = [(str(number), str(number)) for number in range(5000)]
    assert run_recipe("encode base32 a", rows, select="o1") == [(b,) for _, b in rows]


def test_sql_in_names_cells_and_arguments_is_escaped():
    payload = "\"; DROP TABLE given; -- ' _v0 ${x}"
    schema = (Column(payload, STRING), Column("_v1", STRING))
    result = run_recipe(
        "fill-null-or-empty _v1 '); SELECT _v0 --'\nwrite-as-json-map j", [(payload, None), ("", "")], schema
    )
    assert result[0][:2] == (payload, "); SELECT _v0 --")
    assert json.loads(result[0][2]) == {payload: payload, "_v1": "); SELECT _v0 --"}


def test_query_size_is_linear_in_recipe_length():
    text = "trim a\nfind-and-replace a s/x/y/\nsend-to-error a == 'z'\n"
    short_length, long_length = (
        len(compile_recipe(text * n, SCHEMA).build_query(duckdb.connect(), "given").sql) for n in (40, 160)
    )
    assert long_length < 5 * short_length


def test_filter_on_long_recipe_query_completes():
    text = "trim a\nfind-and-replace a s/x/y/\nsend-to-error a == 'z'\n"
    assert run_recipe(text * 40, [(" x", "")], select="o0", where="status = 0") == [("y",)]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("trim a\n" * 6251, "6,250 lines"),
        ("#" * 2_500_001, "2,500,000 characters"),
        ("fail exp:" + "{" * 9999 + "}" * 9999, "50 deep"),
    ],
    ids=["lines", "characters", "braces"],
)
def test_recipe_over_limit_fails_compilation(text, limit):
    assert limit in get_errors(text)[0][1]


@pytest.mark.parametrize(
    ("text", "value", "limit"),
    [
        ("trim a\n" * 1000, "x", "operations"),
        ("parse-as-csv a ,", "," * 6000, "5,000 columns"),
        ("parse-as-json a", "[" * 5000 + "]" * 5000, "32 deep"),
        ("parse-as-json a", '{"a":' * 5000 + "1" + "}" * 5000, "32 deep"),
        ("parse-xml-to-json a", "<a>" * 5000, "32 deep"),
        (f"parse-as-simple-date a {'y' * 201}", "1", "200 characters"),
    ],
    ids=["chain", "columns", "arrays", "objects", "xml", "pattern"],
)
def test_run_over_limit_is_unsupported(text, value, limit):
    with pytest.raises(UnsupportedLocallyError, match=limit):
        run_recipe(text, [(value, "")])


def test_schema_inference_imports_no_engine():
    script = (
        "import sys; from stack.schema.types import *; from stack.wrangler.recipe import compile_recipe;"
        "compile_recipe('set-type a long\\nhash a SHA-512', (Column('a', STRING),)).schema;"
        "sys.exit('duckdb' in sys.modules or 'pyarrow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def iter_corpus_recipes():
    for path in sorted((CORPUS / "pipelines").glob("*.json")):
        export = json.loads(path.read_text(encoding="utf-8"))
        for stage in export.get("config", export)["stages"]:
            if stage["plugin"]["name"] == "Wrangler":
                yield path.stem, stage["plugin"]["properties"]


@requires_corpus
def test_exported_recipes_compile_except_removed_directives():
    unknown_directives = {}
    for name, properties in iter_corpus_recipes():
        try:
            compile_recipe(properties.get("directives", ""), SCHEMA, from_cdap(properties["schema"]), strict=False)
        except RecipeValidationError as errors:
            unknown_directives[name] = {message.split("'")[1] for _, message in errors.errors}
    assert unknown_directives == {"wrangler__parse-hl7-ccda-xml": {"parse-as-xml", "xpath"}}


def test_query_is_independent_of_earlier_queries():
    text = "set-type :a long\nsend-to-error exp:{a < 0} 'negative'"
    recipe = compile_recipe(text, SCHEMA)
    with duckdb.connect() as connection:
        recipe.build_query(connection, "other_relation", passthrough_columns=["record"])

        assert recipe.build_query(connection, "given") == compile_recipe(text, SCHEMA).build_query(connection, "given")
