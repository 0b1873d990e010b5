import json

import pulumi
import pytest

from stack.errors import FusionError
from stack.resources.program import main, read_pulumi_config
from tests.support.pulumi_mocks import run_program
from tests.support.stack_projects import SECRET, write_project

REQUIRED_CONFIG = {"gcp:project": "acme-data", "fusion-stack:pipelines": '["orders"]'}


def read_config(raw_values, secret_keys=()):
    configs = []
    config = REQUIRED_CONFIG | {f"fusion-stack:{key}": text for key, text in raw_values.items()}
    run_program(
        lambda: configs.append(read_pulumi_config()) or {}, None, config, [f"fusion-stack:{key}" for key in secret_keys]
    )
    return configs[0]


def test_config_strings_are_parsed_by_field_type():
    config = read_config({"idle": "true", "settle_seconds": "5", "compute": '{"workers": 3}', "namespace": "2024"})
    assert config.idle is True
    assert config.settle_seconds == 5
    assert config.compute.workers == 3
    assert config.namespace == "2024"


def test_config_contains_no_secret_values():
    secrets = {"secure_keys": json.dumps({"db": "hunter2"}), "dataprep_token": "hunter2"}
    config = read_config(secrets, secret_keys=secrets)
    assert list(config.secure_keys) == ["db"]
    assert config.dataprep_token is True
    assert "hunter2" not in repr(config)


def test_plaintext_key_beside_secret_key_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, secure_keys={"db": SECRET, "api": "hunter2"}))
    with pytest.raises(FusionError, match="in plaintext") as error:
        read_config({"secure_keys": json.dumps({"db": "x", "api": "hunter2"})}, secret_keys=["secure_keys"])
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("config", "secret_keys", "message"),
    [
        ({"fusion-stack:regoin": "x"}, [], "did you mean 'region'"),
        ({"gcp:region": "asia-east1"}, [], "but region is us-central1"),
        ({"fusion-stack:dataprep_token": "hunter2"}, [], "in plaintext"),
        ({"fusion-stack:connections": '{"a": "hunter2"}'}, ["fusion-stack:connections"], "use secure_keys"),
    ],
)
def test_invalid_config_raises_run_error_without_secret(tmp_path, monkeypatch, config, secret_keys, message):
    monkeypatch.chdir(write_project(tmp_path))
    with pytest.raises(pulumi.RunError, match=message) as error:
        run_program(main, None, REQUIRED_CONFIG | config, secret_keys)
    assert "hunter2" not in str(error.value)
