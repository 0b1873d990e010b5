"""The models of a stack's settings in `Pulumi.STACK.yaml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fusion_runtime.contract.manifest import Manifest
from stack.cdap.secrets import is_secret
from stack.spec.base import ScalarString, SpecModel, StringList, create_pattern_validator
from stack.spec.stages import Artifact

ALLOW_ALL_LOSSES = "everything"
MAX_NODE_CPUS = 80  # the largest N2 custom machine type

_PROJECT_PATTERN = r"(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]"
_REGION_PATTERN = r"[a-z]+-[a-z]+\d+"
_EMAIL_PATTERN = r"[^\s@:]+@[^\s@:]+\.[^\s@:]+"
_REGION_PREFIXES = {"US": "us-", "EU": "europe-"}


def _validate_encrypted(value: Any) -> bool:
    if not isinstance(value, dict) or list(value) != ["secure"]:
        raise ValueError("this secret is in plaintext; set it with `pulumi config set --secret --path`")
    return True


# A secret setting records only whether the secret is set, never its value.
Secret = Annotated[bool, BeforeValidator(_validate_encrypted)]
IamMember = Annotated[
    str,
    create_pattern_validator(
        rf"((group|user|serviceAccount):)?{_EMAIL_PATTERN}", "a group's address, user:ADDRESS or serviceAccount:ADDRESS"
    ),
]
SecureKeyName = Annotated[
    str, create_pattern_validator(r"[a-z0-9_-]+", "a secure key's name: lower-case letters, digits, _ and -")
]
SecretName = Annotated[
    str,
    create_pattern_validator(
        rf"(?a)(projects/({_PROJECT_PATTERN}|\d+)/secrets/)?[\w-]{{1,255}}", "NAME or projects/PROJECT/secrets/NAME"
    ),
]
BucketName = Annotated[
    str, create_pattern_validator(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", "a bucket's name, without gs://")
]
Label = Annotated[
    ScalarString, create_pattern_validator(r"[a-z0-9_-]{0,63}", "a label: up to 63 lower-case letters, digits, _ and -")
]


class InstanceSettings(SpecModel):
    edition: Literal["developer", "basic", "enterprise"] = Field(
        default="developer", description="The Data Fusion edition, which determines the hourly price."
    )
    version: Annotated[ScalarString, create_pattern_validator(r"6\.\d+\.\d+", "a version such as 6.11.1")] | None = (
        Field(
            default=None,
            description="The Data Fusion version; Google's default if omitted. Change it in a separate `up`.",
        )
    )
    private: bool = Field(
        default=False, description="Uses no public IP addresses. The stack creates a network, unless `subnet` is set."
    )
    subnet: (
        Annotated[
            str,
            create_pattern_validator(
                rf"projects/{_PROJECT_PATTERN}/regions/{_REGION_PATTERN}/subnetworks/[a-z0-9-]+",
                "projects/PROJECT/regions/REGION/subnetworks/NAME",
            ),
        ]
        | None
    ) = Field(default=None, description="An existing subnet for the clusters of a private or existing instance.")
    existing: (
        Annotated[
            str,
            create_pattern_validator(
                rf"(projects/{_PROJECT_PATTERN}/locations/{_REGION_PATTERN}/instances/)?[a-z][a-z0-9-]*",
                "NAME or projects/PROJECT/locations/REGION/instances/NAME",
            ),
        ]
        | None
    ) = Field(
        default=None, description="An existing instance, by name or full path. The stack never modifies or deletes it."
    )

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if self.existing:
            self.forbid_keys("an instance that the stack creates", "edition", "version", "private")
        elif not self.private:
            self.forbid_keys("a private or existing instance", "subnet")
        return self


class ClusterSettings(SpecModel):
    workers: int = Field(default=2, ge=0, le=500, description="Worker count: 0 for a single node, or at least 2.")
    worker_cpus: int = Field(
        default=2, ge=2, le=MAX_NODE_CPUS, description="vCPUs per worker. A single node has at least 4."
    )
    worker_memory_gb: int = Field(
        default=8, ge=4, le=624, description="Memory per worker. A single node has at least 16."
    )
    disk_gb: int = Field(default=100, ge=50, le=64000, description="Disk size per node.")
    autoscale: bool = Field(default=False, description="Uses Data Fusion's autoscaling policy instead of `workers`.")
    reuse_minutes: int = Field(
        default=0, ge=0, le=1440, description="How long an idle cluster is kept for reuse by the next run."
    )
    max_runs: int = Field(default=2, ge=1, le=100, description="Maximum number of concurrent runs. Others are queued.")

    @model_validator(mode="after")
    def _validate_dataproc_limits(self) -> Self:
        if self.workers == 1:
            raise ValueError(
                "Dataproc does not support one worker; set workers to 0 for a single node, or to at least 2"
            )
        if 0 < self.reuse_minutes < 5:
            raise ValueError(
                f"reuse_minutes is {self.reuse_minutes}; Dataproc requires at least 5 minutes, or 0 for none"
            )
        if self.autoscale:
            self.forbid_keys("a cluster that does not autoscale", "workers")
        return self


class ExistingBucketSettings(SpecModel):
    uploads: BucketName | None = Field(
        default=None, description="The upload bucket. It must be versioned, and in the stack's project and location."
    )
    output: BucketName | None = Field(default=None, description="The bucket for file sinks, in any project.")
    errors: BucketName | None = Field(default=None, description="The bucket for rejected rows, in any project.")

    @model_validator(mode="after")
    def _validate_distinct_buckets(self) -> Self:
        bucket_names = [name for _, name in self if name]
        if len(set(bucket_names)) < len(bucket_names):
            raise ValueError("use separate buckets, or output files would trigger runs or expose rejected cells")
        return self


class PeopleSettings(SpecModel):
    uploaders: list[IamMember] = Field(default=[], description="May add and replace files in the upload bucket.")
    readers: list[IamMember] = Field(
        default=[],
        description="May read load counts, output files and published tables, including `sensitive` columns.",
    )
    operators: list[IamMember] = Field(
        default=[], description="May run and inspect pipelines, and read all data, including rejected rows."
    )


class ConnectionSettings(SpecModel):
    plugin: str = Field(description="The connector, such as `Database` or `PostgreSQL`.")
    artifact: Artifact | None = Field(default=None, description="The connector's artifact, as in a spec's raw stage.")
    properties: dict[str, ScalarString] = Field(
        default={}, description="The connector's properties. Write a password as `${secure(key)}`."
    )

    @model_validator(mode="after")
    def _reject_plaintext_secrets(self) -> Self:
        for name, value in self.properties.items():
            if is_secret(name, value):
                raise ValueError(f"'{name}' would be stored in plaintext; write ${{secure(KEY)}} and add a secure key")
        return self


class JarSettings(SpecModel):
    file: str = Field(description="The jar's path, relative to the project directory.")
    version: ScalarString = Field(description="The artifact's version.")
    jdbc_driver: str | None = Field(
        default=None, description="For a JDBC driver: its class, such as `org.postgresql.Driver`."
    )


class StackSettings(SpecModel):
    pipelines: StringList = Field(description="The pipelines to deploy. `*` is a wildcard.")
    region: Annotated[str, create_pattern_validator(_REGION_PATTERN, "a region such as europe-west1")] = Field(
        default="us-central1", description="The region of all resources."
    )
    multi_region: Literal["US", "EU"] | None = Field(
        default=None, description="`US` or `EU`: the location of buckets and datasets, instead of `region`."
    )
    prefix: Annotated[str, create_pattern_validator(r"[a-z][a-z0-9-]*", "lower-case letters, digits and hyphens")] = (
        Field(default="fusion", description="Resource names start with `PREFIX-STACK`.")
    )
    labels: dict[
        Annotated[Label, create_pattern_validator(r"[a-z].*", "a label's key, which starts with a letter")], Label
    ] = Field(default={}, max_length=50, description="Additional labels for billed resources.")
    instance: InstanceSettings = Field(default_factory=InstanceSettings)
    idle: bool = Field(
        default=False, description="Deletes the instance and keeps the data. Uploads are queued until it is recreated."
    )
    namespace: (
        Annotated[str, create_pattern_validator(r"(?a)(?!(system|cdap)$)\w+", "a namespace: letters, digits and _")]
        | None
    ) = Field(default=None, description="`default` on the stack's own instance, `PREFIX_STACK` on an existing one.")
    shared_namespace: bool = Field(default=False, description="Lets another stack use the same namespace.")
    shared: StringList = Field(
        default=[], description="Existing tables, buckets and output paths that another stack may also write."
    )
    adopt: StringList = Field(
        default=[],
        description="Existing pipelines, keys, connections and jars on the instance that the stack takes over.",
    )
    compute: ClusterSettings = Field(default_factory=ClusterSettings)
    existing_buckets: ExistingBucketSettings = Field(default_factory=ExistingBucketSettings)
    people: PeopleSettings = Field(default_factory=PeopleSettings)
    alerts: list[Annotated[str, create_pattern_validator(_EMAIL_PATTERN, "an e-mail address")]] = Field(
        default=[], max_length=16, description="E-mail addresses for alerts on failures and overdue uploads."
    )
    secure_keys: dict[SecureKeyName, Secret] = Field(
        default={}, description="Values of `${secure(key)}`, as Pulumi secrets."
    )
    secret_manager_keys: dict[SecureKeyName, SecretName] = Field(
        default={}, description="Values of `${secure(key)}`, copied from Secret Manager."
    )
    connections: dict[
        Annotated[str, create_pattern_validator(r"(?a)[\w -]+", "a connection's name")], ConnectionSettings
    ] = Field(default={}, description="Values of `${conn(name)}`.")
    jars: dict[Annotated[str, create_pattern_validator(r"(?a)[\w-]+", "an artifact's name")], JarSettings] = Field(
        default={}, description="Plugins and JDBC drivers, by artifact name."
    )
    provided: StringList = Field(
        default=[], description="Secure keys, connections and jars in the namespace that are managed outside the stack."
    )
    dataprep_token: Secret = Field(
        default=False, description="Dataprep's access token, as a Pulumi secret. The stack stores it in Secret Manager."
    )
    dataprep_secret: SecretName | None = Field(
        default=None, description="An existing Secret Manager secret to use instead of `dataprep_token`."
    )
    dataprep_url: Annotated[str, create_pattern_validator(r"https://\S+", "an https:// URL")] = Field(
        default=Manifest.dataprep_url, description="The base URL of Dataprep's API."
    )
    no_grants_on: StringList = Field(
        default=[], description="Buckets and `project.dataset`s that are public, or whose access is managed elsewhere."
    )
    settle_seconds: int = Field(
        default=420, ge=0, le=3600, description="How long `up` waits for new IAM grants to propagate."
    )
    pipeline_storage_admin: bool = Field(
        default=False, description="Lets raw stages create buckets: grants `storage.admin`."
    )
    keep: StringList = Field(
        default=[], description="Tables, datasets and buckets, as the data guard names them, that are never deleted."
    )
    allow_loss: StringList = Field(
        default=[], description="Stored data that may be lost, as the data guard names it, or `everything`."
    )

    @model_validator(mode="after")
    def _validate_regions(self) -> Self:
        if self.multi_region and not self.region.startswith(_REGION_PREFIXES[self.multi_region]):
            raise ValueError(f"region {self.region} is not in multi_region {self.multi_region}")
        for key, path in (("subnet", self.instance.subnet), ("existing", self.instance.existing)):
            if path and "/" in path and (region := path.split("/")[3]) != self.region:
                raise ValueError(f"instance.{key} is in {region}, but region is {self.region}")
        return self

    @model_validator(mode="after")
    def _reject_duplicate_secrets(self) -> Self:
        if duplicate_keys := sorted(self.secure_keys.keys() & self.secret_manager_keys.keys()):
            raise ValueError(f"secure key '{duplicate_keys[0]}' is in both secure_keys and secret_manager_keys")
        if self.dataprep_token and self.dataprep_secret:
            raise ValueError("set dataprep_token or dataprep_secret, not both")
        return self

    @model_validator(mode="after")
    def _reject_idle_with_existing_instance(self) -> Self:
        if self.idle and self.instance.existing:
            raise ValueError("idle cannot delete instance.existing; use `fusion pause` instead")
        return self


class Config(StackSettings):
    """A stack's settings, with its name and its Google Cloud project."""

    stack: Annotated[str, create_pattern_validator(r"(?a)[\w.-]{1,100}", "a stack's name")]
    project: Annotated[str, create_pattern_validator(_PROJECT_PATTERN, "a project id")]

    @property
    def location(self) -> str:
        """The location of buckets and datasets."""
        return self.multi_region or self.region
