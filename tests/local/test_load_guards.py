"""Guards against lost rows, duplicate rows and skipped actions in a local run."""

import pytest

from stack.compiler.stages.direct import MAX_MULTILINE_LENGTH
from tests.support.local_specs import build_orders_spec

ROWS_SQL = "SELECT * FROM shop.orders ORDER BY id"
DIRECT_SPEC = build_orders_spec("mode: append", "{id: long, note: string}").replace(
    "upload: orders/*.csv", "file: a/*\n    direct: true"
)


def build_csv(row_count):
    return "id,amount\n" + "".join(f"{number},1\n" for number in range(row_count))


def test_rerun_writes_missing_output_files_of_committed_run(fusion):
    fusion.write_spec(build_orders_spec("mode: append", extra_yaml="  - {files: out}\n"))
    blocking_path = fusion.write_file(".fusion/buckets/local-output", "")
    assert fusion.load(build_csv(2)).exit_code == 2
    blocking_path.unlink()

    assert "did not write its output files" in fusion.load(build_csv(1)).stdout
    assert "Completed the steps" in fusion.load(build_csv(2)).stdout
    assert "Completed the steps" not in fusion.load(build_csv(2)).stdout
    assert sorted(len(part.read_text().split()) for part in blocking_path.rglob("part*")) == [2, 3]
    assert len(fusion.query(ROWS_SQL)) == 3


def test_rerun_fails_until_action_succeeds(fusion):
    spec = build_orders_spec("mode: append", extra_yaml="actions: [{sql: 'SELECT 1 / 0'}]")
    fusion.write_spec(spec)
    assert [fusion.load(build_csv(1)).exit_code for _ in range(2)] == [1, 1]

    fusion.write_spec(spec.replace("/ 0", "/ 1"))
    assert fusion.load(build_csv(1)).exit_code == 0
    assert fusion.query(ROWS_SQL) == ["0,1.0"]


def test_truncated_file_needs_allow_shrink(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load(build_csv(100))

    blocked_result = fusion.load(build_csv(2))
    assert blocked_result.exit_code == 1
    assert "--allow-shrink" in blocked_result.stderr
    assert len(fusion.query(ROWS_SQL)) == 100
    allowed_result = fusion.load(build_csv(2), "--allow-shrink")
    assert allowed_result.exit_code == 0
    assert "had 100 rows" in allowed_result.stdout
    assert len(fusion.query(ROWS_SQL)) == 2


def test_sample_run_is_exempt_from_max_shrink(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.write_file("pipeline_specs/orders/samples/orders.csv", build_csv(1))
    fusion.load(build_csv(100))

    assert fusion("run", "orders").exit_code == 0
    assert fusion.query(ROWS_SQL) == ["0,1.0"]


def test_duplicate_detection_ignores_line_endings(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load(build_csv(1).replace("\n", "\r\n"))

    assert fusion.load(build_csv(1), "--json").json["outcome"] == "already_loaded"


def test_duplicate_replaces_and_reports_skipped_append(fusion):
    fusion.write_spec(build_orders_spec(extra_yaml="  - {table: shop.log, mode: append}\n"))
    *_, last_result = [fusion.load(build_csv(row_count)) for row_count in (1, 2, 1)]

    assert "is in shop.log already" in last_result.stdout
    assert "Loaded 1 row into shop.orders," in last_result.stdout
    assert len(fusion.query(ROWS_SQL)) == 1
    assert len(fusion.query("SELECT * FROM shop.log")) == 3


def test_correction_keeps_values_of_absent_column(fusion):
    fusion.write_spec(build_orders_spec("mode: upsert, key: id", "{id: long, amount: long, email: {optional: true}}"))
    fusion.load("id,amount,email\n1,1,a@example.com\n2,1,b@example.com\n")
    fusion.load("id,amount\n1,2\n2,x\n")
    fusion.load(fusion("rejects", "orders").stdout.replace("2,x", "2,3"))

    assert fusion.query(ROWS_SQL) == ["1,2,a@example.com", "2,3,b@example.com"]


def test_direct_file_is_appended_once_without_multiline_fragments(fusion):
    fusion.write_spec(DIRECT_SPEC)
    content = 'id,note\n1,a\n2,"one\n90,two\n91,three"\n3,5" nail\n4,"ends with a line break\n"\n5,e\n'

    assert [fusion.load(content, "--json").json["outcome"] for _ in range(2)] == ["loaded", "already_loaded"]
    assert fusion.query("SELECT id FROM shop.orders ORDER BY id") == ["1", "3", "5"]


def test_multiline_fragment_is_detected_across_blocks(fusion):
    fusion.write_spec(DIRECT_SPEC)
    fusion.load("id,note\n" + "1,padding\n" * 6500 + '2,"open\n' + "90,inside\n" * 200 + 'close"\n3,c\n')

    assert fusion.query("SELECT DISTINCT id FROM shop.orders ORDER BY id") == ["1", "3"]


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        ('2,"open\n' + "9,x\n" * MAX_MULTILINE_LENGTH, "quoted_cell_is_not_closed"),
        ('"\n9,x\n2",b\n', "first_cell_starts_with_line_break"),
    ],
    ids=["long", "ambiguous"],
)
def test_direct_run_fails_on_ambiguous_fragments(fusion, lines, expected_message):
    fusion.write_spec(DIRECT_SPEC)
    result = fusion.load(f"id,note\n1,a\n{lines}")

    assert result.exit_code == 1
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (DIRECT_SPEC + "  - {table: shop.last, mode: replace}\n", "reads only new objects"),
        (DIRECT_SPEC.replace("a/*", "'a/{x,y}.csv'"), "takes only '*', '?'"),
    ],
)
def test_check_rejects_direct_append_that_cannot_track_objects(fusion, spec, message):
    fusion.write_spec(spec)

    assert message in fusion("check").stderr


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("[{group_by: id, aggregate: {total: Sum(amount), code: Max(code)}}]", "1,5,7"),
        ("[{join: {type: left, keys: {orders: code, codes: code}}}]", "1,5,7,seven"),
    ],
)
def test_upsert_keeps_values_derived_from_absent_column(fusion, steps, expected):
    fusion.write_spec(f"""
sources:
  orders: {{upload: orders/*.csv, columns: {{id: long, amount: long, code: {{type: long, optional: true}}}}}}
  {"codes: {file: codes.csv, columns: {code: long, label: string}}" if "join" in steps else ""}
steps: {steps}
sinks: [{{table: shop.orders, mode: upsert, key: id}}]
""")
    fusion.write_file("pipeline_specs/orders/samples/codes.csv", "code,label\n7,seven\n")

    assert [fusion.load(text).exit_code for text in ("id,amount,code\n1,2,7\n", "id,amount\n1,5\n")] == [0, 0]
    assert fusion.query(ROWS_SQL) == [expected]


def test_upsert_keeps_value_whose_only_input_is_absent(fusion):
    steps = """steps: [{wrangle: ["fill-null-or-empty :note 'none'", "set-column :label exp:{note + amount}"]}]"""
    fusion.write_spec(
        build_orders_spec("mode: upsert, key: id", "{id: long, amount: long, note: {optional: true}}", extra_yaml=steps)
    )

    assert [fusion.load(text).exit_code for text in ("id,amount,note\n1,2,a\n", "id,amount\n1,5\n2,6\n")] == [0, 0]
    assert fusion.query("SELECT id, amount, note FROM shop.orders ORDER BY id") == ["1,5,a", "2,6,none"]


def test_max_shrink_applies_after_schema_change(fusion):
    fusion.write_spec(build_orders_spec("mode: replace"))
    fusion.load(build_csv(100))
    fusion.write_spec(build_orders_spec("mode: replace", "{id: string, amount: double}"))

    assert "max_shrink" in fusion.load(build_csv(2)).stderr
    assert fusion.query("SELECT COUNT(id) FROM shop.orders") == ["100"]
    assert fusion.load(build_csv(60)).exit_code == 0
    assert fusion.query("SELECT COUNT(*), MAX(id) FROM shop.orders") == ["60,9"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("{deduplicate: id}", [",7", "1,5"]),
        ("{group_by: id, aggregate: {a: First(amount), n: Sum(amount), z: last(amount)}}", [",7,15,8", "1,5,15,4"]),
    ],
)
def test_first_and_last_follow_record_number(fusion, step, expected):
    # The union reorders the rows, as Spark may.
    fusion.write_spec(f"""
sources:
  orders: {{upload: orders/*.csv, columns: {{id: long, amount: long}}}}
steps:
  - {{name: even, from: orders, filter: amount % 2 == 0}}
  - {{name: odd, from: orders, filter: amount % 2 == 1}}
  - {{union: [even, odd]}}
  - {step}
sinks: [{{table: shop.orders, mode: replace}}]
""")

    result = fusion.load("id,amount\n1,5\n,7\n1,6\n1,4\n,8\n")

    assert result.exit_code == 0, result.stdout + result.stderr
    assert fusion.query(ROWS_SQL) == expected
