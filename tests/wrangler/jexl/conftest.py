import duckdb
import pytest


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as duckdb_connection:
        yield duckdb_connection
