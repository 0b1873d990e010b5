"""Mock responses of Pulumi's gcp provider: the outputs of resources, and the results of lookups."""

import time
from dataclasses import dataclass, field
from typing import Any

PROJECT_NUMBER = "123456789012"

type Properties = dict[str, Any]


class GoogleError(Exception):
    """An error response of the provider."""


def get_kind(type_token: str) -> str:
    """Return `storage/bucket` for `gcp:storage/bucket:Bucket`, and `cdap:Pipeline` for a dynamic resource of that
    type.
    """
    if type_token.startswith("gcp:"):
        return type_token.split(":")[-2]
    return type_token.removeprefix("pulumi-python:dynamic/")


@dataclass
class MockGoogle:
    """A mock project.

    `existing` maps a key such as `bucket:NAME` or `table:PROJECT.DATASET.TABLE` to its lookup result.
    """

    cdap_endpoint: str = "https://fusion-dot-usc1.datafusion.googleusercontent.com/api"
    networks: list[str] = field(default_factory=lambda: ["default"])
    existing: dict[str, Properties] = field(default_factory=dict)

    def get_resource_id(self, kind: str, name: str, inputs: Properties) -> str:
        return f"{kind}/{name}"

    def get_outputs(self, kind: str, inputs: Properties) -> Properties:
        """Return the computed outputs that the stack's components read."""
        match kind:
            case "datafusion/instance":
                studio_url = self.cdap_endpoint.removesuffix("/api")
                return {
                    "apiEndpoint": self.cdap_endpoint,
                    "serviceEndpoint": studio_url,
                    "createTime": str(time.time()),
                }
            case "storage/bucketObject":
                return {"generation": 1}
            case "cloudfunctionsv2/function":
                uri = f"https://{inputs.get('name')}.a.run.app"
                return {"serviceConfig": inputs.get("serviceConfig", {}) | {"uri": uri}}
            case "secretmanager/secretVersion":
                return {"version": "1"}
            case "monitoring/notificationChannel":
                channel_id = len(inputs.get("displayName", ""))
                return {"name": f"projects/{inputs.get('project')}/notificationChannels/{channel_id}"}
        return {}

    def invoke_lookup(self, token: str, arguments: Properties) -> Properties:
        match token.rpartition(":")[2]:
            case "getProject":
                return {"number": PROJECT_NUMBER}
            case "getProjectServiceAccount":
                email = f"service-{PROJECT_NUMBER}@gs-project-accounts.iam.gserviceaccount.com"
                return {"member": f"serviceAccount:{email}"}
            case "getNetworks":
                return {"networks": self.networks}
            case "getTables":
                return {"tables": []}
            case "getBucket":
                key = f"bucket:{arguments['name']}"
            case "getDataset":
                key = f"dataset:{arguments.get('project')}.{arguments['datasetId']}"
            case "getTable":
                key = f"table:{arguments.get('project')}.{arguments['datasetId']}.{arguments['tableId']}"
            case "getSubnetwork":
                key = f"subnet:{arguments['name']}"
            case "getSecretVersion":
                key = f"secret:{arguments['secret']}"
            case _:
                key = token
        if key not in self.existing:
            raise GoogleError(f"Error 404: Not found: {key}")
        return self.existing[key]
