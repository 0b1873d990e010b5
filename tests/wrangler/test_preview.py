import json

import pytest

from stack.errors import UnsupportedLocallyError
from stack.schema.types import LONG, STRING, Column
from tests.support.wrangler.golden import preview_recipe


@pytest.fixture(scope="module")
def preview():
    return preview_recipe("parse-as-csv body , true\ndrop body\nset-type id long", ["id,name", "1,é", ",b", "x,c", "4"])


def test_rows_keep_their_own_types_and_columns(preview):
    assert preview.rows == [{"id": 1, "name": "é"}, {"id": "", "name": "b"}, {"id": 4}]


def test_error_has_row_number_and_input(preview):
    assert preview.errors == [{"row": 4, "message": "column 'id' cannot be converted to long", "input": "x,c"}]


def test_schema_is_inferred_from_rows(preview):
    assert preview.schema == (Column("id", LONG), Column("name", STRING))


def test_values_serialize_to_json_with_iso_dates():
    text = """
        copy body utc
        parse-as-simple-date utc yyyy-MM-dd HH
        parse-as-datetime :body 'yyyy-MM-dd HH'
        copy body paris
        datetime-to-timestamp :paris 'Europe/Paris'
        set-column n 'NaN'
        copy n digest
        hash digest MD5
        set-type n double
    """
    [row] = json.loads(json.dumps(preview_recipe(text, ["2021-03-04 05"]).rows, allow_nan=False))
    assert len(row.pop("digest")) == 24
    assert row == {
        "body": "2021-03-04T05:00:00",
        "utc": "2021-03-04T05:00:00Z",
        "paris": "2021-03-04T05:00:00+01:00",
        "n": "NaN",
    }


@pytest.mark.parametrize(
    "text", ["parse-as-csv body , true", "parse-as-json body", "split-to-columns body ,", "drop body"]
)
def test_empty_file_has_no_rows(text):
    assert preview_recipe(text, []).rows == []


def test_unsupported_value_error_names_line_and_reason():
    with pytest.raises(
        UnsupportedLocallyError, match=r"^cannot run locally: line 2: a decimal has more than 38 digits"
    ):
        preview_recipe("trim body\nset-type body decimal 2", ["1", "1e40"])
