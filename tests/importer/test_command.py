import json

from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.spec.yaml_file import read_yaml
from tests.fakes.cdap.server import FakeCdapServer
from tests.support.projects import run_fusion
from tests.support.studio_exports import build_export, build_sink, build_source, build_wrangler


def test_import_warns_about_pitfalls_and_preserves_them(tmp_path):
    recipe = build_wrangler(directives="parse-as-csv :name ',' true", **{"on-error": "skip-eror"})
    (tmp_path / "p.json").write_text(
        json.dumps(build_export(build_source(), recipe, build_sink(format="csv"), schedule="0 1 * * 2"))
    )

    result = run_fusion(tmp_path, "import", "p.json", "--into", "project")

    text = (tmp_path / "project/pipeline_specs/p/pipeline.yaml").read_text()
    for warning in ("silently dropped", "first row of each split", "written with no quotes", "schedule: 0 1 * * MON"):
        assert warning in result.stdout
    assert "on-error: skip-eror" in text
    assert "\nschedule:" not in text


def test_import_does_not_overwrite_existing_spec(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps(build_export(build_source(), build_sink())))
    run_fusion(tmp_path, "import", "p.json", "--into", "project")

    result = run_fusion(tmp_path, "import", "p.json", "--into", "project/pipeline_specs")
    assert result.returncode == 2
    assert "already exists" in result.stderr


def test_import_from_instance_includes_schedules_and_preferences(tmp_path):
    with FakeCdapServer() as server:
        cdap = NamespaceClient(server.endpoint)
        for name in ("nightly", "idle"):
            document = build_export(build_source(path="${folder}"), build_sink(), schedule="0 * * * *")
            cdap.deploy_pipeline(
                name,
                document | {"artifact": {"name": "cdap-data-pipeline", "version": "[6.0.0,7.0.0)", "scope": "SYSTEM"}},
            )
            cdap.put_schedule(name, "0 1 * * 2")
        cdap.set_schedule_enabled("nightly", True)
        cdap.update_preferences({"folder": "/in", "db.password": "hunter2xyz"}, (), pipeline_name="nightly")

        result = run_fusion(tmp_path, "import", "--instance", server.endpoint)

    nightly, idle = (read_yaml(tmp_path / f"pipeline_specs/{name}/pipeline.yaml").data for name in ("nightly", "idle"))
    assert result.returncode == 0
    assert nightly["schedule"] == "0 1 * * MON"
    assert nightly["arguments"] == {"folder": "/in", "db.password": "${secure(nightly-db-password)}"}
    assert "schedule" not in idle
