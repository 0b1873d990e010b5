"""Benchmark of each directive that runs as SQL, against the real Wrangler's `transform` in a warm JVM."""

import os
import statistics
import time

import duckdb
import pyarrow as pa

from bench.measure import print_heading, print_row
from bench.runs import BenchmarkContext
from stack.schema.types import STRING, Column
from stack.wrangler.recipe import compile_recipe
from tests.support.real.wrangler import OracleCase, WranglerOracle

_DISTINCT_ROW_COUNT = 2000
_WORDS, _CSV, _NUMBER = " Alpha beta {n} ", '{n},plain,"a, b",x{n}', "{n}"
_TIMESTAMP = "2021-05-{day:02d} 10:{day:02d}:00"
_DATETIME = "parse-as-datetime :a 'yyyy-MM-dd HH:mm:ss'\n"
_DATE = "parse-as-simple-date :a 'yyyy-MM-dd HH:mm:ss'\n"
_JSON = '{{"id": {n}, "name": "x{n}", "tags": ["a", "b"]}}'

# Recipe -> template of column `a`. The last line is the timed directive; earlier lines prepare its input.
RECIPES = {
    **dict.fromkeys(
        (
            "drop :b", "keep :a", "rename :a :c", "swap :a :b", "copy :a :c", "merge :a :b :c '-'",
            "set-column :c a + '-' + b", "set-variable v exp:{a}", "increment-variable v 1 exp:{a == b}",
            "generate-uuid :c", "set-headers :c,:d", "change-column-case upper", "cleanse-column-names",
            "columns-replace s/a/c/g", "encode base64 a", "url-encode :a", "hash :a 'SHA-256' true",
            "send-to-error a =$ '7 '", "send-to-error-and-continue exp:{a =$ '7 '}", "fail exp:{a == b}",
            "filter-row exp:{a =$ '7 '} true", "filter-by-regex if-matched :a '.*7 '", "filter-empty-or-null :a",
            "text-distance 'levenshtein' :a :b :c", "text-metric 'levenshtein' :a :b :c", "split-to-columns :a 'e'",
            "split-to-rows :a 'e'", "set-record-delim :a 'e'", "split :a 'e' :c :d",
            "extract-regex-groups :a '([0-9]+)'",
            "parse-as-fixed-length :a 3,4", "indexsplit :a 1 4 :c", "current-datetime :c", "trim :a", "ltrim :a",
            "rtrim :a", "uppercase :a", "lowercase :a", "titlecase :a", "fill-null-or-empty :a 'none'",
            "find-and-replace :a s/beta/gamma/g", "cut-character :a :c '2-5'", "write-as-csv :c",
            "write-as-json-map :c", "write-as-json-object :c :a,:b",
        ),
        _WORDS,
    ),
    "set-type :a long": _NUMBER,
    "quantize :a :c 0:999='low',1000:9999='high'": _NUMBER,
    "parse-timestamp :a 'seconds'": _NUMBER,
    "mask-number :a 'xx##'": "{n}0000",
    "parse-as-currency :a :c": "${n}.50",
    "set-type :a double\nformat-as-currency :a :c": _NUMBER,
    "parse-as-csv :a ',' false": _CSV,
    "parse-as-json :a 1": _JSON,
    "parse-as-json :a 0\njson-path :a :c '$.name'": _JSON,
    "parse-as-json :a 1\nflatten :a_tags": _JSON,
    "decode hex a": "416c7068{day:02d}",
    "url-decode :a": "a%20b+{n}",
    "split-email :a": "user{n}@example.com",
    "split-url :a": "https://example.com:8080/p/{n}?q={n}",
    _DATETIME.strip(): _TIMESTAMP,
    _DATE.strip(): _TIMESTAMP,
    f"{_DATETIME}format-datetime :a 'dd/MM/yyyy'": _TIMESTAMP,
    f"{_DATE}format-date :a 'dd/MM/yyyy'": _TIMESTAMP,
    f"{_DATETIME}datetime-to-timestamp :a 'Europe/Paris'": _TIMESTAMP,
    f"{_DATE}timestamp-to-datetime :a": _TIMESTAMP,
    f"{_DATE}diff-date :a :a :c": _TIMESTAMP,
}  # fmt: skip


def benchmark_directives(bench: BenchmarkContext) -> None:
    # A million rows at the default size.
    repeat_count = max(bench.row_count // 5 // _DISTINCT_ROW_COUNT, 1)
    print_heading(
        f"Directives, {repeat_count * _DISTINCT_ROW_COUNT:,} rows", "Directive", "Ours", "Wrangler", "Wrangler ÷ ours"
    )
    ratios = []
    # the tests start the JVM with the C1 compiler only
    os.environ["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=4"
    with WranglerOracle() as oracle:
        for recipe, cell in RECIPES.items():
            name = recipe.rpartition("\n")[2].split()[0]
            if not bench.selected_names or name in bench.selected_names:
                engine_seconds, wrangler_seconds = _time_both_engines(oracle, recipe, cell, repeat_count)
                ratios.append(wrangler_seconds / engine_seconds)
                print_row(name, f"{engine_seconds:.3f} s", f"{wrangler_seconds:.2f} s", f"{ratios[-1]:.1f}")
    print_row("median", "", "", f"{statistics.median(ratios):.1f}")


def _time_both_engines(oracle: WranglerOracle, recipe: str, cell: str, repeat_count: int) -> tuple[float, float]:
    schema = (Column("a", STRING), Column("b", STRING))
    rows = [(cell.format(n=n, day=n % 28 + 1), f"other {n}") for n in range(_DISTINCT_ROW_COUNT)]
    with duckdb.connect() as db:
        db.register("cells", pa.table(list(zip(*rows * repeat_count, strict=True)), names=["a", "b"]))
        db.execute("CREATE TABLE input AS FROM cells")
        # A stage declares its output schema, so inference is timed on neither side.
        output_schema = compile_recipe(recipe, schema, strict=False).build_query(db, "(FROM input LIMIT 50)").schema
        start = time.perf_counter()
        query = compile_recipe(recipe, schema, output_schema, strict=False).build_query(db, "input")
        output_columns = ", ".join(f"o{index}" for index in range(len(output_schema)))
        db.execute(f"CREATE TABLE output AS SELECT {output_columns}, status, message FROM ({query.sql})")
        engine_seconds = time.perf_counter() - start
        [(valid_row_count,)] = db.sql("SELECT count(*) FROM output WHERE status = 0").fetchall()
    wrangler_seconds, emitted_row_count = oracle.time_recipe(
        OracleCase(recipe, schema, rows, output_schema), repeat_count
    )
    if valid_row_count != emitted_row_count or not valid_row_count:
        raise SystemExit(f"{recipe}: {valid_row_count} rows locally, {emitted_row_count} from Wrangler")
    return engine_seconds, wrangler_seconds
