"""The Dataproc cluster of a run, and the compute profile properties that configure it."""

from dataclasses import dataclass

from stack.compiler.models import CompiledPipeline
from stack.plan.names import ResourceNames
from stack.plan.settings import MAX_NODE_CPUS, Config

# The initial worker count of Data Fusion's predefined autoscaling policy.
_AUTOSCALING_WORKER_COUNT = 2


@dataclass(frozen=True)
class ClusterNode:
    cpu_count: int
    memory_gb: int

    @property
    def machine_family(self) -> str:
        """The machine family. E2 is limited to 32 vCPUs and 128 GB."""
        return "e2" if self.cpu_count <= 32 and self.memory_gb <= 128 else "n2"

    @property
    def validation_error(self) -> str | None:
        """The reason that Compute Engine has no such machine type, if any.

        It would report that only when a run starts.
        """
        if self.cpu_count > MAX_NODE_CPUS:
            return f"worker_cpus must be at most {MAX_NODE_CPUS}"
        if self.cpu_count % (4 if self.cpu_count > 32 else 2):
            return "worker_cpus must be even, and above 32 a multiple of 4"
        if not self.cpu_count / 2 <= self.memory_gb <= self.cpu_count * 8:
            return (
                f"{self.cpu_count} vCPUs need {self.cpu_count // 2} to {self.cpu_count * 8} GB; "
                f"change worker_cpus or worker_memory_gb"
            )
        return None


@dataclass(frozen=True)
class DataprocCluster:
    worker_count: int
    worker: ClusterNode
    disk_gb: int
    autoscale: bool

    @property
    def master(self) -> ClusterNode:
        """The master node. In a single-node cluster it also runs the executors, so it is larger."""
        return (
            ClusterNode(2, 8)
            if self.worker_count
            else ClusterNode(max(4, self.worker.cpu_count), max(16, self.worker.memory_gb))
        )

    @property
    def properties(self) -> dict[str, str]:
        properties = {"enablePredefinedAutoScaling": str(self.autoscale).lower()}
        if not self.autoscale:  # CDAP rejects a profile that has both.
            properties["workerNumNodes"] = str(self.worker_count)
        for role, node in (("master", self.master), ("worker", self.worker)):
            properties |= {
                f"{role}CPUs": str(node.cpu_count),
                f"{role}MemoryMB": str(node.memory_gb * 1024),
                f"{role}DiskGB": str(self.disk_gb),
                f"{role}MachineType": node.machine_family,
            }
        return properties


def resolve_cluster(config: Config, pipeline: CompiledPipeline | None = None) -> DataprocCluster:
    """Return the stack's cluster, with the overrides of `pipeline`. A spec that sets `workers` disables autoscaling."""
    overrides = pipeline.spec.compute.model_dump(exclude_none=True) if pipeline else {}
    settings = config.compute.model_dump() | overrides
    autoscale = config.compute.autoscale and "workers" not in overrides
    worker_count = _AUTOSCALING_WORKER_COUNT if autoscale else settings["workers"]
    return DataprocCluster(
        worker_count, ClusterNode(settings["worker_cpus"], settings["worker_memory_gb"]), settings["disk_gb"], autoscale
    )


def build_profile_properties(config: Config) -> dict[str, str]:
    names = ResourceNames(config)
    properties = resolve_cluster(config).properties | {
        "projectId": config.project,
        "region": config.region,
        "serviceAccount": names.get_account_email("pipeline"),
        "masterNumNodes": "1",
        "clusterLabels": ";".join(f"{key}|{value}" for key, value in names.build_labels().items()),
        "secureBootEnabled": "true",
        "vTpmEnabled": "true",
        "integrityMonitoringEnabled": "true",
    }
    if names.instance_project != config.project:
        # A run's jars would otherwise be staged in the instance's bucket, which this stack's clusters cannot read.
        properties["gcsBucket"] = names.get_bucket_name("temporary")
    if reuse_minutes := config.compute.reuse_minutes:
        properties |= {"clusterReuseEnabled": "true", "skipDelete": "true", "idleTTL": str(reuse_minutes)}
    return properties


def build_cluster_preferences(config: Config, pipeline: CompiledPipeline) -> dict[str, str]:
    """Return the preferences that override the profile where the cluster of `pipeline` differs from it."""
    default_properties = resolve_cluster(config).properties
    pipeline_properties = resolve_cluster(config, pipeline).properties
    return {
        f"system.profile.properties.{key}": value
        for key, value in pipeline_properties.items()
        if value != default_properties.get(key)
    }
