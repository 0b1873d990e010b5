"""The implementation of each `RunnerName`."""

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.contract.manifest import Manifest
from fusion_runtime.contract.pipeline_config import RunnerName
from fusion_runtime.runners.base import Runner
from fusion_runtime.runners.data_fusion import DataFusionRunner
from fusion_runtime.runners.dataprep import DataprepRunner


def create_runners(manifest: Manifest, cdap: CdapClient | None, dataprep_token: str = "") -> dict[RunnerName, Runner]:
    """Create every runner, without any request. Only the function has `dataprep_token`."""
    return {
        RunnerName.DATA_FUSION: DataFusionRunner(cdap, manifest.max_runs),
        RunnerName.DATAPREP: DataprepRunner(manifest.dataprep_url, dataprep_token),
    }
