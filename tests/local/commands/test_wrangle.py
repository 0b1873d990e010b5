RECIPE = """parse-as-csv :body ',' true
drop :body
set-type :id long
parse-as-datetime :at "dd-MM-yyyy H:mm"
"""
INPUT_CSV = "\ufeffid,at\r\n2,01-02-2026 3:04\r\nx,\r\n1,02-02-2026 0:00"


def test_json_output_has_ordered_rows_errors_and_schema(fusion):
    file = fusion.write_file("a.csv", INPUT_CSV)
    result = fusion("wrangle", fusion.write_file("recipe.txt", RECIPE), file, "--json")
    assert result.exit_code == 0
    assert [(row["id"], row["at"][:16]) for row in result.json["rows"]] == [
        (2, "2026-02-01T03:04"),
        (1, "2026-02-02T00:00"),
    ]
    assert len(result.json["errors"]) == 1
    assert result.json["schema"] == {"id": "long", "at": "datetime"}


def test_summary_counts_lines_rows_and_errors(fusion):
    file = fusion.write_file("a.csv", INPUT_CSV)
    fusion.write_file("recipe.txt", RECIPE)

    assert "4 lines produced 2 rows and 1 error." in fusion("wrangle", "recipe.txt", file).stdout


def test_invalid_or_unsupported_recipe_exits_2_with_line(fusion):
    file = fusion.write_file("a.txt", "a\n")
    for recipe, message in (("trim :body\nuppercas :body", "recipe.txt:2: "), ("parse-as-hl7 :body", "line 1")):
        result = fusion("wrangle", fusion.write_file("recipe.txt", recipe), file, "--json")
        assert result.exit_code == 2, result.stderr
        assert result.stdout == "", result.stderr
        assert message in result.stderr, result.stderr
