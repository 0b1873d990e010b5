"""The diff that the real CLI shows for an edit to a shipped pipeline."""

import re
import shutil

import pytest

from stack.compiler.project import compile_pipeline
from tests.support.corpus import ROOT
from tests.support.resources.real_stack import RealStack

pytestmark = pytest.mark.real


def test_preview_shows_only_changed_directive_and_column(server, tmp_path):
    shutil.copytree(ROOT / "pipeline_specs" / "invoices", tmp_path / "pipeline_specs" / "invoices")
    spec = tmp_path / "pipeline_specs" / "invoices" / "pipeline.yaml"
    stack = RealStack(tmp_path, server.endpoint, server.endpoint)
    stack.declare_pipeline("invoices", compile_pipeline(tmp_path, "invoices").document)
    stack.up()

    def preview_edit(old, new):
        spec.write_text(original_yaml.replace(old, new, 1))
        stack.declare_pipeline("invoices", compile_pipeline(tmp_path, "invoices").document)
        output = stack.preview("--diff").text
        assert '\\"' not in output
        return [" ".join(line.split()) for line in output.splitlines() if re.match(r"\s*[-+] ", line)]

    original_yaml = spec.read_text()
    assert preview_edit("amount == 0", "amount <= 0") == ["- send-to-error amount == 0", "+ send-to-error amount <= 0"]
    type_change_lines = preview_edit("status_code: long", "status_code: int")
    assert {re.split(r" \? |: its", line)[0] for line in type_change_lines} == {
        "- send-to-error exp:{status_code == '='} 'status_code is ambiguous",
        "+ send-to-error exp:{status_code == '='} 'status_code is ambiguous",
        "- set-column :status_code exp:{status_code != null && status_code =~ '-?[0-9]{1,18}'",
        "+ set-column :status_code exp:{status_code != null && status_code =~ '-?[0-9]{1,9}'",
        "- send-to-error exp:{status_code == '>'} 'status_code is too large for a long'",
        "+ send-to-error exp:{status_code == '>'} 'status_code is too large for an int'",
        "- set-type :status_code long",
        "+ set-type :status_code int",
        "- status_code long or null",
        "+ status_code int or null",
    }
