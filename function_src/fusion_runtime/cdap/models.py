"""CDAP's responses as dataclasses."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

_FINAL_STATUSES = ("COMPLETED", "FAILED", "KILLED", "REJECTED")


@dataclass(frozen=True)
class CdapRun:
    id: str
    status: str  # PENDING, STARTING, RUNNING, SUSPENDED, RESUMING, STOPPING or a final status
    submitted_at: int  # epoch seconds
    ended_at: int | None = None
    # the start's arguments, merged over the preferences
    arguments: Mapping[str, str] = field(default_factory=dict)
    running_since: int | None = None  # epoch seconds; None until the program runs on its cluster

    @property
    def is_active(self) -> bool:
        return self.status not in _FINAL_STATUSES

    @classmethod
    def from_json(cls, run_json: Mapping[str, Any]) -> Self:
        arguments = json.loads(run_json.get("properties", {}).get("runtimeArgs") or "{}")
        return cls(
            run_json["runid"],
            run_json["status"],
            run_json["starting"],
            run_json.get("end"),
            arguments,
            run_json.get("start"),
        )


@dataclass(frozen=True)
class DeployedPipeline:
    """The latest version of a pipeline."""

    version: str
    change_description: str  # from the version history
    document: dict[str, Any]  # `name`, `artifact` and `config`, as Studio exports them

    @classmethod
    def from_json(cls, app: Mapping[str, Any]) -> Self:
        config = json.loads(app.get("configuration") or "{}")
        document = {"name": app["name"], "artifact": app["artifact"], "config": config}
        return cls(app["appVersion"], app.get("change", {}).get("description", ""), document)


@dataclass(frozen=True)
class CdapArtifact:
    name: str
    version: str
    scope: str  # SYSTEM or USER
