import pytest

from stack.compiler.project import LOCAL_TARGET
from stack.operate.smoke_test.pipeline import compile_smoke_pipeline
from stack.operate.smoke_test.resources import generate_name

pytestmark = pytest.mark.conformance


def test_smoke_pipeline_deploy_and_delete(real_cdap, tmp_path):
    name = generate_name()
    document = compile_smoke_pipeline(tmp_path, name, LOCAL_TARGET, has_file_sink=True).document
    real_cdap.deploy_pipeline(name, document)
    assert real_cdap.find_pipeline(name).document["config"] == document["config"]
    real_cdap.delete_pipeline(name)
    assert real_cdap.find_pipeline(name) is None
