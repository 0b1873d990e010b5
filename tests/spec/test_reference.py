import json
import re

import jsonschema
import pytest

from stack.spec.writer import SCHEMA_FILE, format_json_schema
from stack.spec.yaml_file import read_yaml
from tests.support.corpus import ROOT
from tests.support.projects import collect_diagnostics
from tests.support.reference_tables import format_reference_tables
from tests.support.snapshots import assert_current

SHIPPED_SPEC_PATHS = sorted(ROOT.glob("pipeline_specs/*/pipeline.yaml"))
EXAMPLES = {
    f"{page.name}-{number}": text
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, text in enumerate(re.findall(r"```yaml spec\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


def test_json_schema_is_current():
    assert_current(ROOT / "pipeline_specs" / SCHEMA_FILE, format_json_schema())


def test_spec_reference_is_current():
    assert_current(
        ROOT / "docs/spec.md", format_reference_tables(), after="<!-- Generated from the models by `make docs`. -->"
    )


def test_json_schema_accepts_shipped_specs():
    validator = jsonschema.Draft202012Validator(json.loads(format_json_schema()))

    assert [error.message for path in SHIPPED_SPEC_PATHS for error in validator.iter_errors(read_yaml(path).data)] == []


def test_json_schema_rejects_typos():
    validator = jsonschema.Draft202012Validator(json.loads(format_json_schema()))

    assert not validator.is_valid({"sinks": [{"table": "a.b", "mode": "replase"}]})
    assert not validator.is_valid({"sources": {"a": {"colums": {}}}})


@pytest.mark.parametrize("example", EXAMPLES)
def test_documented_specs_compile(tmp_path, example):
    assert collect_diagnostics(tmp_path, example=EXAMPLES[example]) == []
