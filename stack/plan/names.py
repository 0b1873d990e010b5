"""The names of a stack's resources. Stored data is located by these names, so they must not change."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from stack.compiler.models import CompileTarget
from stack.plan.settings import Config

type AccountKind = Literal["pipeline", "function", "trigger", "build"]
type BucketKind = Literal["uploads", "state", "temporary", "errors", "output", "source"]

# Cloud Storage rejects bucket names that contain "google" or a close misspelling.
_RESERVED_NAME_PATTERN = re.compile(r"g[o0]{2,}(?=g)")


def build_resource_name(text: str, suffix: str, max_length: int, separator: str = "-") -> str:
    """Join `text` and `suffix` into a valid name of at most `max_length` characters.

    If `text` is sanitized or truncated, a hash is appended to keep the name unique.
    """
    stem = _RESERVED_NAME_PATTERN.sub("gx", re.sub(r"[^a-z0-9]+", "-", text.lower())).strip("-")
    tail = f"-{suffix}" if suffix else ""
    if stem != text or len(stem + tail) > max_length:
        tail = f"-{hashlib.sha256(text.encode()).hexdigest()[:6]}{tail}"
        stem = stem[: max_length - len(tail)].rstrip("-")
    return (stem + tail).replace("-", separator)


@dataclass(frozen=True)
class ResourceNames:
    config: Config

    @property
    def base_name(self) -> str:
        return f"{self.config.prefix}-{self.config.stack}"

    def get_resource_name(self, suffix: str) -> str:
        """Return the name of a function, network, job or secret."""
        return build_resource_name(self.base_name, suffix, 49)

    def get_existing_bucket(self, kind: BucketKind) -> str | None:
        return getattr(self.config.existing_buckets, kind, None)

    def get_bucket_name(self, kind: BucketKind) -> str:
        return self.get_existing_bucket(kind) or build_resource_name(
            f"{self.config.project}-{self.base_name}", kind, 63
        )

    def get_account_id(self, account: AccountKind) -> str:
        return build_resource_name(self.base_name, account, 30)

    def get_account_email(self, account: AccountKind) -> str:
        domain, _, project = self.config.project.rpartition(":")
        return f"{self.get_account_id(account)}@{project}{f'.{domain}' if domain else ''}.iam.gserviceaccount.com"

    @property
    def instance(self) -> str:
        return (self.config.instance.existing or build_resource_name(self.base_name, "", 30)).rpartition("/")[2]

    @property
    def instance_project(self) -> str:
        existing_instance = self.config.instance.existing or ""
        return existing_instance.split("/")[1] if "/" in existing_instance else self.config.project

    @property
    def instance_path(self) -> str:
        return f"projects/{self.instance_project}/locations/{self.config.region}/instances/{self.instance}"

    @property
    def namespace(self) -> str:
        return self.config.namespace or (
            build_resource_name(self.base_name, "", 60, "_") if self.config.instance.existing else "default"
        )

    @property
    def control_dataset(self) -> str:
        return build_resource_name(self.base_name, "", 60, "_")

    @property
    def staging_dataset(self) -> str:
        return build_resource_name(self.base_name, "staging", 68, "_")

    def get_secret_path(self, secret: str) -> str:
        return secret if "/" in secret else f"projects/{self.config.project}/secrets/{secret}"

    def build_labels(self, pipeline: str | None = None) -> dict[str, str]:
        stack_labels = {"managed-by": "fusion-stack", "fusion-stack": build_resource_name(self.base_name, "", 63)}
        return self.config.labels | stack_labels | ({"fusion-pipeline": pipeline.lower()[:63]} if pipeline else {})


def build_target(config: Config) -> CompileTarget:
    names = ResourceNames(config)
    return CompileTarget(
        stack=config.stack,
        project=config.project,
        location=config.location,
        upload_bucket=names.get_bucket_name("uploads"),
        temporary_bucket=names.get_bucket_name("temporary"),
        errors_bucket=names.get_bucket_name("errors"),
        output_bucket=names.get_bucket_name("output"),
        control_dataset=names.control_dataset,
        staging_dataset=names.staging_dataset,
    )
