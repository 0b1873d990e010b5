"""Two stacks on one real CDAP, each with a secure key, a connection and a plugin jar."""

import pytest

from tests.support.cdap_documents import build_copy_pipeline, build_driver_jar
from tests.support.real import tools
from tests.support.resources.real_stack import RealStack

pytestmark = pytest.mark.real


def create_stack(directory, cdap_url, name):
    """Create a stack whose pipeline names its output file after a secret that it reads through a connection."""
    stack = RealStack(directory, cdap_url, cdap_url, name)
    stack.keys["prefix"] = f"hunter2{name}"
    stack.connections["files"] = {"plugin": "File", "properties": {"mapreduce.output.basename": "${secure(prefix)}"}}
    (stack.project / "shop-1.0.0.jar").write_bytes(build_driver_jar())
    stack.jars["driver"] = {"jar": "shop-1.0.0.jar", "jdbc_driver": "org.example.Driver"}
    stack.declare_pipeline("copier", build_copy_pipeline())
    stack.pipelines["copier"]["document"]["config"]["stages"][1]["plugin"]["properties"] |= {
        "fileSystemProperties": "${conn(files)}"
    }
    return stack


def test_pipeline_runs_with_own_key_connection_and_jar_after_other_stack_is_destroyed(cdap_url, tmp_path):
    dev, prod = create_stack(tmp_path, cdap_url, "dev"), create_stack(tmp_path, cdap_url, "prod")
    core_jar = next(tools.get_core_plugin_directory().glob("core-plugins-*.jar"))
    prod.jars["plugins"] = {"jar": str(core_jar), "name": "our-plugins", "version": "1.0.0"}
    prod.pipelines["copier"]["document"]["config"]["stages"][0]["plugin"]["artifact"] = {"name": "our-plugins"}
    outputs = [dev.up("--diff").text]

    prod_namespace, prod.namespace["name"] = prod.namespace["name"], dev.cdap.namespace
    outputs.append(prod.up(check=False).text)
    assert "it belongs to the stack lifecycle/dev" in outputs[-1]
    prod.namespace["name"] = prod_namespace
    outputs.append(prod.up("--diff").text)

    prod.keys["prefix"] = "hunter2rotated"
    prod.cdap.put_connection("files", {"name": "File", "properties": {"password": "hunter2typed"}}, "")
    rotation_result = prod.up("--refresh", "--diff")
    assert rotation_result.steps == {"prefix": "update", "files": "update"}
    prod_resources = prod.cdap.describe_resources()

    dev.cdap.deploy_pipeline("theirs", build_copy_pipeline())
    outputs += [rotation_result.text, dev.destroy("--diff").text]
    assert dev.cdap.describe_resources() == ["pipeline theirs"]
    assert prod.cdap.describe_resources() == prod_resources

    (tmp_path / "in.txt").write_text("a\nb\n")
    arguments = {"input": (tmp_path / "in.txt").as_uri(), "output": (tmp_path / "out").as_uri()}
    run = prod.run_pipeline_to_completion("copier", arguments)
    log = prod.cdap.get_logs("copier", run.id)
    assert run.status == "COMPLETED", [line for line in log if line.level == "ERROR"]
    assert len((tmp_path / "out" / "hunter2rotated-r-00000").read_text().splitlines()) == 2
    document = prod.cdap.find_pipeline("copier").document
    assert document["config"]["stages"][0]["plugin"]["artifact"]["scope"] == "USER"

    assert "${secure(prefix)}" in prod.read_backend_files()
    assert "hunter2" not in "".join([*outputs, prod.read_backend_files(), str(document), str(run)])
    prod.destroy()
    assert prod.cdap.get_namespace_description() is None
