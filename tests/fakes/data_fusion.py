"""A fake of the instance reads in Data Fusion's REST API, for Google's client library."""

from flask import Flask, request

from tests.fakes.wsgi import LoopbackServer, build_google_error


class FakeDataFusionApi(LoopbackServer):
    """The API's server. The code under test needs the variables in `environment`.

    `failures` lists the error statuses of the next requests.
    """

    def __init__(self):
        app = Flask(__name__)
        app.before_request(self._check_request)
        app.get("/v1/projects/<project>/locations/<region>/instances/<name>")(self._get_instance)
        app.get("/v1/projects/<project>/locations/-/instances")(self._list_instances)
        app.get("/v1/projects/<path:resource>:getIamPolicy")(self._get_policy)
        super().__init__(app)
        self.bindings = {}  # by the full name of an instance or a namespace
        self.instances, self.failures = {}, []
        self.environment = {
            "GOOGLE_DATA_FUSION_CUSTOM_ENDPOINT": f"{self.endpoint}/v1/",
            "GOOGLE_OAUTH_ACCESS_TOKEN": "test-token",
        }

    def add_instance(self, project: str, region: str, name: str, api_endpoint: str, **fields) -> str:
        """Add an instance and return its full name. `fields` are API fields, such as `enableRbac`."""
        path = f"projects/{project}/locations/{region}/instances/{name}"
        self.instances[path] = {
            "name": path,
            "type": "BASIC",
            "state": "ACTIVE",
            "version": "6.11.1",
            "createTime": "2026-01-02T03:04:05.678Z",
            "apiEndpoint": api_endpoint,
            "serviceEndpoint": api_endpoint.removesuffix("/api"),
            "p4ServiceAccount": "service-123456789012@gcp-sa-datafusion.iam.gserviceaccount.com",
            **fields,
        }
        return path

    def _check_request(self):
        if not request.headers.get("Authorization", "").startswith("Bearer "):
            return build_google_error(401, "The request has no credentials.")
        return build_google_error(self.failures.pop(0), "The call failed.") if self.failures else None

    def _get_policy(self, resource):
        return {"bindings": self.bindings.get(f"projects/{resource}", [])}

    def _get_instance(self, project, region, name):
        if name.endswith(":getIamPolicy"):
            return self._get_policy(request.path.removeprefix("/v1/projects/").removesuffix(":getIamPolicy"))
        path = f"projects/{project}/locations/{region}/instances/{name}"
        return self.instances.get(path) or build_google_error(404, f"Resource '{path}' was not found")

    def _list_instances(self, project):
        return {"instances": [instance for path, instance in self.instances.items() if path.split("/")[1] == project]}
