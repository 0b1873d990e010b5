"""A fake of Dataprep's job groups API, as Alteryx documents it."""

from flask import Flask, jsonify, request

from tests.fakes.wsgi import LoopbackServer


class FakeDataprepServer(LoopbackServer):
    """The API's server. `jobs` lists the body of each start request, and `statuses` holds each job's status by id.

    Each of `faults` applies to one start: a status with no job, or "lost" for a job whose response is a 504.
    """

    def __init__(self, token="dataprep-token"):
        self.token, self.jobs, self.statuses, self.faults = token, [], {}, []
        app = Flask(__name__)
        app.before_request(self._authenticate)
        app.post("/v4/jobGroups")(self._start_job)
        app.get("/v4/jobGroups/<int:job>/status")(self._get_job_status)
        app.post("/v4/jobGroups/<int:job>/cancel")(self._cancel_job)
        super().__init__(app)
        self.url = self.endpoint

    def _authenticate(self):
        # Echoes the header, so that a test can assert that no response body is logged.
        authorization = request.headers.get("Authorization")
        return (
            None
            if authorization == f"Bearer {self.token}"
            else ({"exception": {"message": f"Invalid: {authorization}"}}, 401)
        )

    def _start_job(self):
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, int):
            return {"exception": {"name": "ApiError"}}, fault
        self.jobs.append(request.json)
        self.statuses[len(self.jobs)] = "InProgress"
        return ("", 504) if fault else ({"id": len(self.jobs), "reason": "JobStarted"}, 201)

    def _get_job_status(self, job):
        return jsonify(self.statuses[job]) if job in self.statuses else ({"exception": {}}, 404)

    def _cancel_job(self, job):
        self.statuses[job] = "Canceled"
        return {"id": job}
