"""Golden files of the CDAP JSON that the shipped specs compile to."""

import json
from pathlib import Path

import pytest

from stack.compiler.project import compile_pipeline, list_pipeline_names
from tests.support.corpus import ROOT
from tests.support.snapshots import assert_current

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")


@pytest.mark.parametrize("name", [name for name in list_pipeline_names(ROOT) if not name.endswith("_dataprep")])
def test_cdap_json_is_current(name):
    document = compile_pipeline(ROOT, name).document

    assert_current(GOLDEN_DIRECTORY / f"{name}.json", json.dumps(document, indent=1) + "\n")
