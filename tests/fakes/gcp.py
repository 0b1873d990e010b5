"""A fake of Google's Pulumi provider, shared by the mocks and the fake plugin.

It models outputs, ordering and replacement rules. tests/resources/test_google_validates.py checks that the real
provider accepts the inputs.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from stack.testing.google import GoogleError, MockGoogle

# For each kind: the API that must be enabled, the inputs that identify it, and the other inputs that replace it.
RESOURCE_KINDS = {
    "projects/service": (None, "project service", ""),
    "projects/serviceIdentity": (None, "project service", ""),
    "projects/iAMMember": (None, "project role member condition", ""),
    "projects/iAMCustomRole": ("iam", "project roleId", ""),
    "serviceaccount/account": ("iam", "project accountId", ""),
    "serviceaccount/iAMMember": ("iam", "serviceAccountId role member", ""),
    "storage/bucket": ("storage", "name", "project location"),
    "storage/bucketObject": ("storage", "bucket name", "content"),
    "storage/bucketIAMMember": ("storage", "bucket role member", ""),
    "bigquery/dataset": ("bigquery", "project datasetId", "location"),
    "bigquery/table": ("bigquery", "project datasetId tableId", "timePartitioning"),
    "bigquery/datasetAccess": ("bigquery", "project datasetId role userByEmail groupByEmail", ""),
    "bigquery/iamMember": ("bigquery", "project datasetId tableId role member", ""),
    "datafusion/instance": (
        "datafusion",
        "project region name",
        "zone type description displayName options tags dataprocServiceAccount privateInstance networkConfig",
    ),
    "compute/network": ("compute", "project name", ""),
    "compute/subnetwork": ("compute", "project region name", "network"),
    "compute/subnetworkIAMMember": ("compute", "project region subnetwork role member", ""),
    "compute/firewall": ("compute", "project name", "network"),
    "compute/networkAttachment": ("compute", "project region name", "connectionPreference"),
    "artifactregistry/repository": ("artifactregistry", "project location repositoryId", "format"),
    "artifactregistry/repositoryIamMember": ("artifactregistry", "project location repository role member", ""),
    "cloudfunctionsv2/function": ("cloudfunctions", "project location name", ""),
    "cloudrun/iamMember": ("run", "project location service role member", ""),
    "cloudscheduler/job": ("cloudscheduler", "project region name", ""),
    "secretmanager/secret": ("secretmanager", "project secretId", "replication"),
    "secretmanager/secretVersion": ("secretmanager", "secret", "secretData"),
    "secretmanager/secretIamMember": (None, "project secretId role member", ""),
    "monitoring/notificationChannel": ("monitoring", "project displayName", ""),
    "monitoring/alertPolicy": ("monitoring", "project displayName", ""),
}


def build_resource_id(kind: str, inputs: dict) -> str:
    parts = [inputs[key] for key in RESOURCE_KINDS[kind][1].split() if key in inputs]
    return "/".join([kind, *(part if isinstance(part, str) else part["title"] for part in parts)])


@dataclass
class FakeGoogle(MockGoogle):
    """A fake project. `existing` has the lookup results, by keys such as `bucket:NAME` and `table:P.D.T`."""

    forbidden_projects: list[str] = field(default_factory=list)
    live: dict[str, dict] = field(default_factory=dict)  # the created resources, by ID

    @staticmethod
    def load(path: Path) -> FakeGoogle:
        return FakeGoogle(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        temporary_path = path.with_suffix(".new")
        temporary_path.write_text(json.dumps(vars(self)))
        temporary_path.replace(path)

    def list_resources(self, kind: str) -> list[dict]:
        return [resource for key, resource in self.live.items() if key.startswith(f"{kind}/")]

    def get_resource_id(self, kind: str, name: str, inputs: dict) -> str:
        return build_resource_id(kind, inputs)

    def invoke_lookup(self, token: str, arguments: dict) -> dict:
        match token.rpartition(":")[2]:
            case "getProject" if arguments["projectId"] in self.forbidden_projects:
                raise GoogleError("Error 403: The caller does not have permission")
            case "getTables":
                tables = self.list_resources(f"bigquery/table/{arguments['project']}/{arguments['datasetId']}")
                return {"tables": [{"tableId": table["tableId"]} for table in tables]}
            case "getTable" if live_table := self.live.get(build_resource_id("bigquery/table", arguments)):
                kind = (
                    "VIEW"
                    if "view" in live_table
                    else "EXTERNAL"
                    if "externalDataConfiguration" in live_table
                    else "TABLE"
                )
                return {"type": kind, "schema": live_table.get("schema", ""), "labels": live_table.get("labels", {})}
        return super().invoke_lookup(token, arguments)

    def require_api(self, api: str) -> None:
        if not any(
            resource["service"] == f"{api}.googleapis.com" for resource in self.list_resources("projects/service")
        ):
            raise GoogleError(f"Error 403: {api}.googleapis.com has not been used in this project, or is disabled")

    def create(self, kind: str, inputs: dict) -> str:
        key, api = build_resource_id(kind, inputs), RESOURCE_KINDS[kind][0]
        if api:
            self.require_api(api)
        for prerequisite in _list_prerequisites(kind, inputs):
            if prerequisite not in self.live and not any(
                prerequisite.endswith(name.rpartition(":")[2].rpartition(".")[2]) for name in self.existing
            ):
                raise GoogleError(f"Error 404: {key} needs {prerequisite}, which does not exist")
        is_additive = kind.lower().endswith(("iammember", "access", "service", "identity", "object", "version"))
        if key in self.live and not is_additive:
            raise GoogleError(f"Error 409: {key} exists already")
        self.live[key] = inputs | self.get_outputs(kind, inputs)
        return key

    def update(self, kind: str, key: str, inputs: dict, state: dict) -> None:
        if kind == "bigquery/table" and inputs.get("ignoreAutoGeneratedSchema"):
            fields = json.loads(inputs["schema"]) + json.loads(state.get("generatedSchemaColumns") or "[]")
            names = [field["name"] for field in fields]
            if len(set(names)) < len(names):
                raise GoogleError(f"Error 400: the schema of {key} has a duplicate field")
            if missing_names := {field["name"] for field in json.loads(self.live[key]["schema"])} - set(names):
                raise GoogleError(f"Error 400: Field {min(missing_names)} is missing in new schema")
            inputs = inputs | {"schema": json.dumps(fields)}
        preserved_values = {
            name: value for name, value in self.live[key].items() if name in ("createTime", "holdsData")
        }
        self.live[key] = inputs | self.get_outputs(kind, inputs) | preserved_values

    def delete(self, kind: str, key: str, state: dict) -> None:
        if kind == "projects/serviceIdentity" or (kind == "projects/service" and not state.get("disableOnDestroy")):
            return
        is_forced = state.get("forceDestroy") or state.get("deleteContentsOnDestroy")
        if state.get("deletionProtection") or (self.live.get(key, {}).get("holdsData") and not is_forced):
            raise GoogleError(f"cannot delete {key}: it is protected, or not empty")
        self.live.pop(key, None)


def read_schema(live: dict, state: dict) -> dict:
    """Return a table's refreshed `schema`, and the undeclared columns that the provider appends to the next update."""
    if not state.get("ignoreAutoGeneratedSchema"):
        return {"schema": live["schema"], "generatedSchemaColumns": ""}
    fields, declared_names = json.loads(live["schema"]), {field["name"] for field in json.loads(state["schema"])}
    return {
        "schema": json.dumps([field for field in fields if field["name"] in declared_names]),
        "generatedSchemaColumns": json.dumps([field for field in fields if field["name"] not in declared_names]),
    }


def find_replacement_inputs(kind: str, old: dict, new: dict) -> list[str]:
    """Return the changed inputs for which the provider replaces a resource."""
    keys = [key for key in " ".join(RESOURCE_KINDS[kind][1:]).split() if old.get(key) != new.get(key)]
    if kind == "monitoring/alertPolicy":  # Google generates its ID, so the display name changes in place.
        return [key for key in keys if key != "displayName"]
    if kind == "bigquery/table" and isinstance(new.get("schema"), str) and "schema" in old:
        old_columns, new_columns = (
            {column["name"]: (column["type"], column["mode"]) for column in json.loads(inputs["schema"])}
            for inputs in (old, new)
        )
        is_type_changed = any(
            new_columns.get(name, column_type) != column_type for name, column_type in old_columns.items()
        )
        if is_type_changed or (old_columns.keys() - new_columns.keys() and new_columns.keys() - old_columns.keys()):
            keys.append("schema")
    return keys


def _list_prerequisites(kind: str, inputs: dict) -> list[str]:
    resource_ids = [f"storage/bucket/{inputs['bucket']}"] if "bucket" in inputs else []
    if "datasetId" in inputs and kind != "bigquery/dataset":
        resource_ids.append(f"bigquery/dataset/{inputs['project']}/{inputs['datasetId']}")
    if kind == "cloudrun/iamMember":
        resource_ids.append(f"cloudfunctionsv2/function/{inputs['project']}/{inputs['location']}/{inputs['service']}")
    email = (inputs.get("member") or inputs.get("userByEmail") or "").rpartition(":")[2]
    account, _, domain = email.partition("@")
    if domain.endswith(".iam.gserviceaccount.com") and not account.startswith("service-"):
        resource_ids.append(f"serviceaccount/account/{domain.partition('.')[0]}/{account}")
    return resource_ids
