"""Checks a stack's prerequisites in Google Cloud, before or after deployment, and suggests a fix for each failure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fusion_runtime.contract.pipeline_config import RunnerName
from fusion_runtime.ledger.state import SchedulerState
from stack.cdap.instance import InstanceNotFoundError, find_instance
from stack.errors import FusionError
from stack.formatting import escape_unprintable
from stack.operate.deployed_stack import (
    DeployedStack,
    StackNotDeployedError,
    connect_to_stack,
    convert_to_command_errors,
)
from stack.operate.google_apis import COMPUTE, SERVICE_USAGE, fetch_json
from stack.operate.run_monitor import SCHEDULER_TIMEOUT_SECONDS
from stack.operate.start_diagnostics import (
    START_PERMISSION,
    describe_blocked_pipelines,
    describe_start_remedy,
    find_start_role,
)
from stack.plan.cluster import resolve_cluster
from stack.plan.stack_plan import StackPlan

# `pulumi up` needs these APIs to enable all the others.
_BOOTSTRAP_APIS = ("cloudresourcemanager", "serviceusage")
_COMPUTE_DISABLED_MESSAGE = "not checked, since the Compute Engine API is disabled until `pulumi up`"


@dataclass(frozen=True)
class CheckResult:
    name: str
    is_ok: bool
    message: str  # the observed state and, for a failure, the fix


class StackChecker:
    """The checks of `fusion doctor`. Each returns what it verified, or raises FusionError with the fix."""

    def __init__(self, plan: StackPlan) -> None:
        self._plan, self._config = plan, plan.config
        self._enabled_apis: set[str] = set()
        self._deployed_stack: DeployedStack | None = None
        self._has_rbac = False

    def run_checks(self) -> Iterator[CheckResult]:
        yield (credentials_result := _run_check("credentials", self._check_credentials))
        if not credentials_result.is_ok:
            return
        yield _run_check("stack", self._check_deployment)
        yield _run_check("apis", self._check_apis)
        if self._plan.has_instance:
            yield _run_check("network", self._check_network)
            yield _run_check("quota", self._check_quota)
            yield _run_check("instance", self._check_instance)
        if self._deployed_stack and self._has_rbac:
            yield _run_check("rbac", self._check_start_permission)
        if self._deployed_stack:
            yield _run_check("scheduler", self._check_scheduler)
            yield _run_check("dispatch", self._check_dispatch)

    def _check_credentials(self) -> str:
        project, page_token = self._config.project, ""
        while True:
            page = fetch_json(
                SERVICE_USAGE, f"projects/{project}/services", filter="state:ENABLED", pageToken=page_token
            )
            if page is None:
                raise FusionError(f"project {project} does not exist; run `pulumi config set gcp:project PROJECT`")
            names = (service["name"].rpartition("/")[2] for service in page.get("services", []))
            self._enabled_apis.update(name.removesuffix(".googleapis.com") for name in names)
            if not (page_token := page.get("nextPageToken", "")):
                return f"valid for project {project}"

    def _check_deployment(self) -> str:
        try:
            self._deployed_stack = connect_to_stack(self._plan.root, self._config.stack)
        except StackNotDeployedError:
            return "not deployed yet"
        return f"deployed, with {len(self._deployed_stack.manifest.pipelines)} pipeline(s)"

    def _check_apis(self) -> str:
        required_apis = [*_BOOTSTRAP_APIS, *(self._plan.apis if self._deployed_stack else ())]
        if disabled_apis := [f"{api}.googleapis.com" for api in required_apis if api not in self._enabled_apis]:
            command = f"gcloud services enable {' '.join(disabled_apis)} --project {self._config.project}"
            raise FusionError(f"required APIs are disabled; run `{command}`")
        return (
            f"all {len(required_apis)} are enabled"
            if self._deployed_stack
            else "those required by `pulumi up` are enabled"
        )

    def _check_network(self) -> str:
        instance, project = self._config.instance, self._config.project
        if instance.subnet:
            if not (subnet := fetch_json(COMPUTE, instance.subnet)):
                raise FusionError(f"subnet {instance.subnet} does not exist; fix `instance.subnet`")
            if not subnet.get("privateIpGoogleAccess"):
                command = f"gcloud compute networks subnets update {instance.subnet} --enable-private-ip-google-access"
                raise FusionError(f"clusters could not reach Google's APIs from the subnet; run `{command}`")
            return "the subnet has Private Google Access"
        if instance.private or instance.existing:
            return "created by the stack" if instance.private else "uses the existing instance's network"
        if "compute" not in self._enabled_apis:
            return _COMPUTE_DISABLED_MESSAGE
        if not fetch_json(COMPUTE, f"projects/{project}/global/networks/default"):
            raise FusionError(
                "a public instance needs the `default` network, which does not exist; set `instance.private: true`"
            )
        return "the default network exists"

    def _check_quota(self) -> str:
        if "compute" not in self._enabled_apis:
            return _COMPUTE_DISABLED_MESSAGE
        config = self._config
        if not (region := fetch_json(COMPUTE, f"projects/{config.project}/regions/{config.region}")):
            raise FusionError(f"region {config.region} does not exist; fix the setting `region`")
        clusters = [
            resolve_cluster(config, pipeline) for pipeline in self._plan.pipelines.values() if pipeline.document
        ]
        usage_per_run = {
            "CPUS": [
                cluster.master.cpu_count + cluster.worker_count * cluster.worker.cpu_count for cluster in clusters
            ],
            "DISKS_TOTAL_GB": [(cluster.worker_count + 1) * cluster.disk_gb for cluster in clusters],
            "IN_USE_ADDRESSES": [] if config.instance.private else [cluster.worker_count + 1 for cluster in clusters],
        }
        required_quota = {
            metric: sum(sorted(sizes)[-config.compute.max_runs :]) for metric, sizes in usage_per_run.items()
        }
        available_quota = {quota["metric"]: quota["limit"] - quota["usage"] for quota in region["quotas"]}
        shortfalls = [
            f"{required_amount} {metric} ({available_quota[metric]:g} free)"
            for metric, required_amount in required_quota.items()
            if required_amount > available_quota.get(metric, required_amount)
        ]
        if shortfalls:
            raise FusionError(
                f"the largest concurrent runs need {', '.join(shortfalls)} in {config.region}; "
                "raise the quota, or lower `compute.max_runs`, `compute.workers` or `compute.disk_gb`"
            )
        return f"sufficient for {required_quota['CPUS']} vCPUs and {required_quota['DISKS_TOTAL_GB']} GB of disk"

    def _check_instance(self) -> str:
        names = self._plan.names
        if not self._deployed_stack and not self._config.instance.existing:
            return "`pulumi up` will create it"
        try:
            instance = find_instance(names.instance_project, self._config.region, names.instance)
        except InstanceNotFoundError as error:
            remedy = "fix `instance.existing`" if self._config.instance.existing else "run `pulumi up --refresh`"
            raise FusionError(f"{error}; {remedy}") from None
        self._has_rbac = instance.rbac
        if instance.state not in ("ACTIVE", "RUNNING"):
            raise FusionError(
                f"the instance is {instance.state}; if that persists, restart it in the console. Uploads stay queued"
            )
        if self._deployed_stack and self._deployed_stack.cdap:
            expected_pipelines = {
                pipeline_config.name
                for pipeline_config in self._deployed_stack.manifest.pipelines
                if pipeline_config.runner is RunnerName.DATA_FUSION
            }
            if missing_pipelines := sorted(expected_pipelines - set(self._deployed_stack.cdap.list_pipelines())):
                raise FusionError(f"the instance is missing {', '.join(missing_pipelines)}; run `pulumi up --refresh`")
        return f"{instance.edition.lower()} {instance.version} is active"

    def _check_scheduler(self) -> str:
        assert self._deployed_stack
        last_run_time = self._deployed_stack.ledger.read_state(SchedulerState).written_at
        if (age_seconds := self._deployed_stack.clock.now() - last_run_time) > SCHEDULER_TIMEOUT_SECONDS:
            job, region = self._plan.names.get_resource_name("tick"), self._config.region
            description = f"last ran {age_seconds / 60:,.0f} minutes ago" if last_run_time else "has never run"
            command = f"gcloud scheduler jobs describe {job} --location {region}"
            raise FusionError(
                f"{description}, so runs are not monitored; see `{command}` and the log of the function {job}"
            )
        return f"last ran {age_seconds:.0f} s ago"

    def _check_dispatch(self) -> str:
        assert self._deployed_stack
        if blocked_descriptions := list(describe_blocked_pipelines(self._deployed_stack, self._plan.names)):
            raise FusionError("\n".join(blocked_descriptions))
        return "no pipeline is failing to start"

    def _check_start_permission(self) -> str:
        names = self._plan.names
        if role := find_start_role(names):
            return f"the function can start runs, through {role}"
        raise FusionError(
            f"the instance has role-based access control, and {names.get_account_email('function')} has no role with "
            f"{START_PERMISSION}, so no run can start; {describe_start_remedy(names)}"
        )


def format_check_result(result: CheckResult) -> str:
    text = f"\n{'':19}".join(map(escape_unprintable, result.message.splitlines()))
    return f"{'ok' if result.is_ok else 'FAIL':6}{result.name:13}{text}"


def _run_check(name: str, check: Callable[[], str]) -> CheckResult:
    try:
        with convert_to_command_errors():
            return CheckResult(name, True, check())
    except FusionError as error:
        return CheckResult(name, False, str(error))
