import shutil

import pytest

from fusion_runtime.ingest.rejects_csv import MASK
from tests.support.local_specs import build_orders_spec

CARDS = "SELECT card FROM shop.orders WHERE id = 1"


@pytest.fixture
def project(fusion):
    fusion.write_spec(build_orders_spec("mode: append", "{id: long, card: {type: string, sensitive: true}}"))
    fusion.load("id,card\n1,secret\n")
    return fusion


@pytest.mark.parametrize("loads_again", [False, True])
def test_dropped_sensitive_column_stays_masked(project, loads_again):
    project.write_spec(build_orders_spec("mode: append", "{id: long}"))
    if loads_again:
        assert project.load("id\n2\n").exit_code == 0

    assert project.query(CARDS) == [MASK]
    assert project.query(CARDS, "--reveal") == ["secret"]


def test_sensitive_column_of_deleted_pipeline_stays_masked(project):
    shutil.rmtree(project.root / "pipeline_specs/orders")

    assert project.query(CARDS) == [MASK]


def test_column_that_spec_no_longer_marks_is_not_masked(project):
    project.write_spec(build_orders_spec("mode: append", "{id: long, card: string}"))

    assert project.query(CARDS) == ["secret"]
