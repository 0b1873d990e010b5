import re

import pytest
from ruamel.yaml import YAML

from stack.errors import FusionError
from stack.plan.config import load_config
from stack.plan.settings import StackSettings
from tests.support.corpus import ROOT
from tests.support.stack_projects import SECRET, write_project


def write_and_load_config(root, **settings):
    return load_config(write_project(root, **settings), "dev")


def test_shipped_dev_stack_deploys_invoices_on_developer_edition():
    config = load_config(ROOT, "dev")
    assert config.pipelines == ["invoices"]
    assert config.instance.edition == "developer"
    assert config.location == "us-central1"


def test_pulumi_yaml_defaults_match_settings():
    declarations = YAML(typ="safe").load(ROOT / "Pulumi.yaml")["config"]
    defaults = {key: value["default"] for key, value in declarations.items() if "default" in value}
    assert defaults == {key: StackSettings.model_fields[key].default for key in defaults} != {}


def test_unprefixed_keys_and_project_defaults_are_loaded(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: shop\nconfig:\n  region: {type: string, default: europe-west1}\n")
    (tmp_path / "Pulumi.dev.yaml").write_text("config:\n  gcp:project: acme-data\n  pipelines: a\n  shop:idle: true\n")
    config = load_config(tmp_path, "dev")
    assert config.region == "europe-west1"
    assert config.pipelines == ["a"]
    assert config.idle is True


def test_unknown_key_reports_line_and_suggestion(tmp_path):
    write_project(tmp_path)
    text = "config:\n  gcp:project: acme-data\n  pipelines: [a]\n  fusion-stack:instance:\n    editon: basic\n"
    (tmp_path / "Pulumi.dev.yaml").write_text(text)
    with pytest.raises(FusionError, match=r"Pulumi.dev.yaml:5: unknown key 'editon'; did you mean 'edition'"):
        load_config(tmp_path, "dev")


def test_unknown_stack_suggests_closest_name(tmp_path):
    with pytest.raises(FusionError, match="did you mean 'dev'"):
        load_config(write_project(tmp_path), "dve")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"project": ""}, "pulumi config set gcp:project"),
        ({"project": "My Project"}, "is not a project id"),
        ({"gcp:region": "europe-west1"}, "gcp:region is europe-west1, but region is us-central1"),
        ({"region": "europe-west1", "gcp:zone": "europe-west10-a"}, "gcp:zone is europe-west10-a"),
        ({"fusion-stack:project": "acme-other"}, "'project' is not a setting"),
        ({"region": "US"}, "is not a region"),
        ({"region": "europe-west1", "multi_region": "US"}, "europe-west1 is not in multi_region US"),
        ({"instance": {"existing": "projects/acme-tools/locations/asia-east1/instances/a"}}, "is in asia-east1"),
        ({"instance": {"existing": "shared", "edition": "basic"}}, "'edition' applies only to"),
        ({"instance": {"existing": "shared"}, "idle": True}, "fusion pause"),
        ({"compute": {"workers": 1}}, "Dataproc does not support one worker"),
        ({"namespace": "my-team"}, "is not a namespace"),
        ({"people": {"readers": ["allUsers"]}}, "is not a group's address"),
        ({"existing_buckets": {"output": "acme-files", "errors": "acme-files"}}, "use separate buckets"),
        ({"secure_keys": {"db": SECRET}, "secret_manager_keys": {"db": "db"}}, "is in both"),
        ({"dataprep_url": "http://dataprep.example"}, "https://"),
    ],
)
def test_invalid_setting_is_rejected(tmp_path, settings, message):
    with pytest.raises(FusionError, match=re.escape(message)):
        write_and_load_config(tmp_path, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"secure_keys": {"db": "hunter2"}},
        {"dataprep_token": "hunter2"},
        {"connections": {"shop": {"plugin": "PostgreSQL", "properties": {"password": "hunter2"}}}},
        {
            "connections": {
                "shop": {"plugin": "Database", "properties": {"connectionString": "jdbc:x?password=hunter2"}}
            }
        },
    ],
)
def test_plaintext_secret_is_rejected_without_echo(tmp_path, settings):
    with pytest.raises(FusionError, match="in plaintext") as error:
        write_and_load_config(tmp_path, **settings)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("text", ["", "- a", "config: [a]", "config: {gcp:project: [1]}", "config: {"])
def test_malformed_file_reports_location(tmp_path, text):
    (write_project(tmp_path) / "Pulumi.dev.yaml").write_text(text)
    with pytest.raises(FusionError, match=r"Pulumi\.dev\.yaml:\d"):
        load_config(tmp_path, "dev")
