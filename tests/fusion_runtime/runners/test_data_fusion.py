"""How the runner interprets each CDAP response to a start request."""

import pytest

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.runners.base import RunNotStartedError, RunStatus
from fusion_runtime.runners.data_fusion import DataFusionRunner
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.faulty_proxy import LOST_RESPONSE, FaultyProxy
from tests.support.cdap_documents import build_copy_pipeline

PIPELINE = PipelineConfig("copy")


@pytest.mark.parametrize(
    ("fault", "error_class", "has_run"),
    [
        (429, RunNotStartedError, False),
        (403, RunNotStartedError, False),
        (503, ServiceError, False),
        (LOST_RESPONSE, ServiceError, True),
    ],
)
def test_only_client_error_proves_run_did_not_start(fault, error_class, has_run):
    with FakeCdapServer() as cdap, FaultyProxy(cdap.endpoint) as proxy:
        CdapClient(cdap.endpoint).deploy_pipeline("copy", build_copy_pipeline())
        runner = DataFusionRunner(CdapClient(proxy.endpoint))
        runner.start_run(PIPELINE, {"fusion.attempt": "another"})
        proxy.inject("POST", "/start$", fault)
        with pytest.raises(error_class):
            runner.start_run(PIPELINE, {"fusion.attempt": "mine"})
        cdap.wait_for_runs()

        run_id = runner.find_run(PIPELINE, "mine", since=1000)
        assert (run_id and runner.get_status(PIPELINE, run_id)) == (RunStatus.COMPLETED if has_run else None)
