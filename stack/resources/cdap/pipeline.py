"""A batch pipeline, with its preferences and its schedule."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from pulumi import Input, Output, ResourceOptions
from pulumi.dynamic import CheckFailure, CheckResult, Resource

from fusion_runtime.cdap.client import SCHEDULE
from fusion_runtime.cdap.http import CdapError, iter_attempts
from fusion_runtime.cdap.models import CdapArtifact
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.compiler.sink_changes import TableWriter
from stack.errors import FusionError
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.normalization import build_outline, normalize_pipeline
from stack.resources.cdap.ownership import OwnershipTag, parse_ownership_tag
from stack.resources.cdap.plugin_jar import PluginJar
from stack.resources.cdap.provider import (
    CdapObjectProvider,
    LiveObject,
    Props,
    get_retry_timeout_seconds,
    print_diagnostic,
)
from stack.resources.cdap.versions import iter_artifact_elements, pin_artifact_versions, unpin_artifact_versions
from stack.resources.legacy_sinks import find_mode_losses


class Pipeline(Resource, module="cdap", name="Pipeline"):
    """A pipeline that is deployed from `document`, in the format of a Studio export, and updated in place.

    CDAP binds plugins at deploy time, so the pipeline is redeployed when one of `jars` changes. Preferences other than
    `preferences`, and schedules and triggers other than `config.schedule`, are not modified. `guarded_sinks` is for
    `FusionStack`'s data guard: see `stack.resources.legacy_sinks`.
    """

    name: Output[str]

    def __init__(
        self,
        resource_name: str,
        *,
        namespace: Namespace,
        name: str,
        document: Mapping[str, Any],
        preferences: Mapping[str, Input[str]] | None = None,
        schedule_enabled: bool = True,
        jars: Sequence[PluginJar] = (),
        adopt: bool = False,
        guarded_sinks: Mapping[str, TableWriter] | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        deployed_document = {"artifact": document["artifact"], "config": document["config"]}
        props = namespace.build_object_props(
            name,
            # Secret, so that a password in a stage is encrypted. A preview shows `outline` instead.
            document=Output.secret(json.dumps(deployed_document)),
            outline=build_outline(deployed_document),
            schedule=_build_schedule(
                deployed_document["config"].get("schedule"), deployed_document["config"].get("maxConcurrentRuns")
            )
            | ({"enabled": schedule_enabled} if deployed_document["config"].get("schedule") else {}),
            preferences=dict(preferences or {}),
            jars=sorted(jar.fingerprint for jar in jars),
            adopt=adopt,
            guarded_sinks=guarded_sinks,
        )
        opts = ResourceOptions.merge(ResourceOptions(depends_on=list(jars)), namespace.build_object_options(opts))
        super().__init__(PipelineProvider(), resource_name, props, opts)


class PipelineProvider(CdapObjectProvider):
    """The provider of `Pipeline`.

    The ownership tag is in the version history, so it is written atomically with the deployment and survives edits in
    Studio.
    """

    kind = "pipeline"
    ignored_inputs = ("adopt", "outline", "guarded_sinks")
    edits_preserve_tag = True

    def check(self, olds: Props, news: Props) -> CheckResult:
        if "guarded_sinks" in olds or "document" not in olds or not news.get("guarded_sinks"):
            return CheckResult(news, [])
        losses = find_mode_losses(news["name"], olds["document"], news["guarded_sinks"])
        hint = "Revert the change, or add that name to `allow_loss` for one `pulumi up`"
        return CheckResult(news, [CheckFailure("", f"{loss.name} {loss.impact}. {hint}") for loss in losses])

    def normalize_input(self, key: str, value: Any) -> Any:
        return normalize_pipeline(json.loads(value)) if key == "document" else super().normalize_input(key, value)

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        live_pipeline = client.find_pipeline(props["name"])
        if live_pipeline is None:
            return None
        description = (
            live_pipeline.change_description
            if parse_ownership_tag(live_pipeline.change_description)
            else next(filter(parse_ownership_tag, client.list_change_descriptions(props["name"])), "")
        )
        preferences = client.get_preferences(props["name"])
        inputs: Props = {
            "preferences": {key: preferences[key] for key in props.get("preferences", {}) if key in preferences},
            "schedule": _get_live_schedule(client, props["name"]),
        }
        declared_document = json.loads(props["document"])
        document = unpin_artifact_versions(live_pipeline.document, declared_document)
        if normalize_pipeline(document) != normalize_pipeline(declared_document):
            inputs |= {"document": json.dumps(document), "outline": build_outline(document)}
        return LiveObject(description, inputs, live_pipeline.version)

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        name, declared_document = news["name"], json.loads(news["document"])
        if (
            live_object
            and not parse_ownership_tag(live_object.description)
            and live_object.inputs["schedule"].get("enabled")
        ):
            _check_adopted_schedule(live_object.inputs["schedule"], news.get("schedule", {}))
        document = pin_artifact_versions(declared_document, _wait_for_system_artifacts(client, declared_document))
        content = json.dumps([normalize_pipeline(document), news.get("jars", [])], sort_keys=True)
        description = f"{tag}, content {hashlib.sha256(content.encode()).hexdigest()[:12]}"
        if live_object is None or live_object.description != description or "document" in live_object.inputs:
            # With an empty `parent`, CDAP rejects the request if a pipeline with this name was created since the
            # lookup.
            client.deploy_pipeline(
                name,
                document,
                change_description=description,
                parent_version=live_object.version if live_object else "",
            )
        client.update_preferences(
            news.get("preferences", {}), removed_keys=olds.get("preferences", {}), pipeline_name=name
        )
        _write_schedule(client, name, news.get("schedule", {}))

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        name, stopped_run_ids = props["name"], set()
        for _ in iter_attempts(get_retry_timeout_seconds() * 10):
            try:
                client.delete_pipeline(name)
                return
            except CdapError as error:
                if error.status != 409:
                    raise
                cause = error.message
            for schedule, detail in client.get_schedules(name).items():
                if detail["status"] == "SCHEDULED":
                    client.set_schedule_enabled(name, False, schedule)
            for run in client.list_runs(name, limit=1000):
                if run.is_active and run.id not in stopped_run_ids and client.stop_run(name, run.id):
                    stopped_run_ids.add(run.id)
                    print_diagnostic(f"Stopping run {run.id} of '{name}', so that the pipeline can be deleted.")
        raise FusionError(f"its runs have not stopped after {get_retry_timeout_seconds() * 10:g} s: {cause}")


def _wait_for_system_artifacts(client: NamespaceClient, document: dict[str, Any]) -> list[CdapArtifact]:
    """Return the instance's artifacts once they include the system artifacts of `document`, or after a timeout.

    A new instance loads its system artifacts one at a time.
    """
    selectors = [element.get("artifact") or {} for _, element in iter_artifact_elements(document)]
    system_names = {
        selector["name"]
        for selector in selectors
        if selector.get("name") and selector.get("scope", "").upper() == "SYSTEM"
    }
    for _ in iter_attempts(get_retry_timeout_seconds() * 2):
        artifacts = client.list_artifacts()
        if system_names <= {artifact.name for artifact in artifacts}:
            break
    return artifacts


def _check_adopted_schedule(live_schedule: Props, desired_schedule: Props) -> None:
    """Raise if adopting the pipeline would disable its schedule.

    An export does not record whether its schedule is enabled, so an imported spec may omit it.
    """
    if not desired_schedule.get("enabled"):
        raise FusionError(
            f"it runs on the schedule '{live_schedule['cron']}' in Studio, "
            f"and adopting it would disable that schedule. "
            "Set that `schedule` in the spec. To drop it, or to let the tick function run it, suspend it in Studio."
        )


def _build_schedule(cron: str | None, max_runs: float | None) -> Props:
    return {"cron": cron, "max_runs": int(max_runs or 0)} if cron else {}


def _get_live_schedule(client: NamespaceClient, name: str) -> Props:
    schedule = client.get_schedules(name).get(SCHEDULE)
    if schedule is None:
        return {}
    limits = (limit["maxConcurrency"] for limit in schedule.get("constraints", ()) if limit["type"] == "CONCURRENCY")
    cron = schedule["trigger"].get("cronExpression", schedule["trigger"]["type"])
    return _build_schedule(cron, next(limits, None)) | {"enabled": schedule["status"] == "SCHEDULED"}


def _write_schedule(client: NamespaceClient, name: str, desired_schedule: Props) -> None:
    live_schedule = _get_live_schedule(client, name)
    if live_schedule == desired_schedule:
        return
    if not desired_schedule:
        client.delete_schedule(name)
        return
    if live_schedule | {"enabled": desired_schedule["enabled"]} != desired_schedule:
        client.put_schedule(name, desired_schedule["cron"], int(desired_schedule["max_runs"]))
    client.set_schedule_enabled(name, desired_schedule["enabled"])
