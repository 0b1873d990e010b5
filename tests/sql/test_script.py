from contextlib import closing

import pytest

from stack.engine.database import Database
from stack.errors import FusionError
from stack.sql.script import MAX_BLOCK_DEPTH, parse_script

IF_TEMPLATE = "IF {} THEN SELECT 'if' AS v; ELSEIF {} THEN SELECT 'elseif' AS v; ELSE SELECT 'else' AS v; END IF"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (IF_TEMPLATE.format("TRUE", "TRUE"), "if"),
        (IF_TEMPLATE.format("CAST(NULL AS BOOL)", "1 = 1"), "elseif"),
        (IF_TEMPLATE.format("CASE WHEN TRUE THEN FALSE END", "' THEN ;' = ''"), "else"),
        (
            "-- IF\nbegin if true then if false then select error('x'); end if; select 'inner' as v; end if; end;",
            "inner",
        ),
        ("BEGIN TRANSACTION; COMMIT TRANSACTION; SELECT IF(TRUE, 'a', 'b') AS v", "a"),
    ],
)
def test_only_selected_branch_runs(script, expected):
    with closing(Database()) as db:
        assert db.execute_bigquery(script) == [{"v": expected}]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("IF TRUE THEN SELECT 1", "no END"),
        ("SELECT 1; END IF", "no IF or BEGIN"),
        ("IF TRUE; END IF", "no THEN"),
        ("BEGIN " * (MAX_BLOCK_DEPTH + 1) + "SELECT 1", "more than 50 levels deep"),
        ("; -- nothing", "no statement"),
    ],
)
def test_malformed_script_raises(script, message):
    with pytest.raises(FusionError, match=message):
        parse_script(script)
