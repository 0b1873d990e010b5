"""Runs the commands of docs/operating.md in order.

In the expected output, timestamps may differ and `...` matches any text.
"""

import re
import shlex
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from tests.support.corpus import ROOT
from tests.support.execution import fetch_tuples

MANUAL = (ROOT / "docs/operating.md").read_text()
SPECS = dict(re.findall(r"```yaml\n# pipeline_specs/(\w+)/pipeline.yaml\n(.*?)```", MANUAL, re.DOTALL))
STEPS = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ |```).*\n)*)", MANUAL)


def run_command(stack, command):
    arguments = shlex.split(command)
    if arguments[0] == "fusion":
        arguments, target = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, None)
        result = stack.run_fusion(*arguments[1:])
        assert result.exit_code == 0, result.stderr
        if target:
            Path(target).write_text(result.stdout)
        return "" if target else result.stdout
    if arguments[0] == "bq":
        with stack.workspace.open_for_reading() as db:
            return "".join(" ".join(map(str, row)) + "\n" for row in fetch_tuples(db, arguments[2]))
    if arguments[0] == "gcloud":
        stack.upload_file(arguments[4].removeprefix("gs://$UPLOADS/"), Path(arguments[3]).read_bytes())
    else:
        subprocess.run(command, shell=True, check=True)
    return ""


def normalize_output(text):
    return " ".join(re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "TIME", text).split())


def test_documented_commands_print_documented_output(stack_factory):
    # With no schedule, the test does not depend on the hour at which it runs.
    stack = stack_factory({name: re.sub("schedule: .*", "schedule: 0 6 29 2 *", spec) for name, spec in SPECS.items()})
    for month, order_id in ((1, 100), (6, 101)):
        age_seconds = stack.get_time() - datetime(2025, month + 1, 1, tzinfo=UTC).timestamp()
        stack.storage.buckets.put(
            stack.upload_bucket, f"orders/2025-0{month}.csv", b"id,amount\n%d,1\n" % order_id, age=age_seconds
        )
    stack.deploy()

    for command, documented_output in STEPS:
        output = run_command(stack, command)
        expected = ".*".join(re.escape(part.strip()) for part in normalize_output(documented_output).split("..."))
        assert re.fullmatch(expected, normalize_output(output)), f"$ {command}\n{output}"
        stack.run_until_idle()
    assert len(STEPS) > 25
