"""Golden test for the documented JSON of `fusion status`."""

from unittest.mock import ANY


def test_status_json_matches_golden(stack_factory):
    stack = stack_factory().deploy()
    stack.upload_file("orders/a.csv", "id,amount,note\n1,2,a\n2,3,b\n")
    stack.run_until_idle()

    [status] = stack.run_fusion("status", "--json").json

    [run] = status["runs"]
    assert status == {
        "pipeline": "orders",
        "paused": False,
        "activity": "idle",
        "fates": {"loaded": 1},
        "files": [
            {
                "id": ANY,
                "kind": "upload",
                "name": "orders/a.csv",
                "time": ANY,
                "fate": "loaded",
                "cause": "",
                "attempt": run["attempt"],
                "records": 2,
                "rejected": 0,
            }
        ],
        "runs": [
            {
                "attempt": ANY,
                "run_id": ANY,
                "status": "completed",
                "started_at": ANY,
                "ended_at": ANY,
                "stages": ANY,
                "stages_error": "",
            }
        ],
    }
    assert run["stages"]["orders_typed"] == [2, 2, 0]
