"""Fakes of the Service Usage, Compute Engine, Resource Manager and IAM reads that `fusion doctor` makes."""

from flask import Flask, request

from tests.fakes.wsgi import LoopbackServer, build_google_error

# The permissions needed to start a pipeline, as Google's role reference lists them.
_ROLES = {
    "roles/bigquery.jobUser": ["bigquery.jobs.create"],
    "roles/datafusion.viewer": ["datafusion.instances.get", "datafusion.pipelines.get"],
    "roles/datafusion.developer": ["datafusion.pipelines.get", "datafusion.pipelines.execute"],
    "roles/datafusion.operator": ["datafusion.pipelines.get", "datafusion.pipelines.execute"],
}


class FakeCloudApis(LoopbackServer):
    """A server for these APIs. `enabled` lists the enabled APIs, and `resources` holds Compute Engine's by path.

    `bindings` holds each project's IAM bindings, and `roles` each role's permissions.
    """

    def __init__(self):
        self.enabled, self.resources, self.token = [], {}, "test-token"
        self.bindings, self.roles = {}, dict(_ROLES)
        app = Flask(__name__)
        app.before_request(self._authenticate)
        app.get("/v1/projects/<project>/services")(self._list_services)
        app.get("/compute/v1/<path:path>")(
            lambda path: self.resources.get(path) or build_google_error(404, "Not found.")
        )
        app.post("/v1/projects/<project>:getIamPolicy")(self._get_policy)
        app.get("/iam/v1/<path:role>")(self._get_role)
        super().__init__(app)
        self.environment = {
            "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT": f"{self.endpoint}/v1/",
            "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": f"{self.endpoint}/compute/v1/",
            "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT": f"{self.endpoint}/v1/",
            "GOOGLE_IAM_CUSTOM_ENDPOINT": f"{self.endpoint}/iam/v1/",
        }

    def _authenticate(self):
        return (
            None
            if request.headers.get("Authorization") == f"Bearer {self.token}"
            else build_google_error(401, "Bad token.")
        )

    def _get_policy(self, project):
        return {"bindings": self.bindings.get(project, [])}

    def _get_role(self, role):
        return {"includedPermissions": self.roles[role]}

    def _list_services(self, project):
        offset = int(request.args.get("pageToken") or 0)
        services = [{"name": f"projects/1/services/{api}.googleapis.com"} for api in self.enabled[offset : offset + 5]]
        return {"services": services} | ({"nextPageToken": str(offset + 5)} if offset + 5 < len(self.enabled) else {})
