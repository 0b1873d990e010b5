"""A schedule that is converted for CDAP fires at the same times as its cron expression."""

import os
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError

from stack.cdap.cron import convert_cron_to_cdap
from tests.support.real import tools
from tests.support.real.java_programs import DATAPROC_JVM_OPTIONS, FAST_START_JVM_OPTIONS

pytestmark = pytest.mark.real

START, TIME_COUNT = datetime(2026, 1, 1, tzinfo=UTC), 70
CDAP_JARS = ("cdap-*", "guava-*", "gson-*")
FIELD_VALUES = [
    "* */7 */59 */60 */90 0/60 5/15 10-40/7 0-59/60 1,2-4 05",
    "* */5 */23 */24 0/24 3/7 8-18/4",
    "*/2 */31 */32 1/32 31 2-20/5 L LW 1,L 1,15",
    "*/5 */12 */13 2/3 2-11/4 JAN-JUN jan,mar JAN-JUN/2 FEB/3 2-MAY",
    "0 7 1-5 0-7 5-7 */2 */7 */8 1/2 0/3 1-5/2 0-7/2 MON-FRI/2 mon,wed 1#2 1#1,3#2 1#1,5 5L 0L 1,5L 0-6 1-7 0,7",
]


def iter_cron_expressions():
    """Yield the cron expressions from `FIELD_VALUES` that `fusion check` accepts."""
    for index, values in enumerate(FIELD_VALUES):
        for value in values.split():
            fields = ["0", "6", "*", "*", "*"] if index != 3 else ["0", "6", "1", "*", "*"]
            fields[index] = value
            with suppress(CronSimError):
                CronSim(" ".join(fields), START)
                yield " ".join(fields)


def test_converted_schedule_fires_at_cron_times():
    schedules = {cron: schedule for cron in iter_cron_expressions() if (schedule := convert_cron_to_cdap(cron))}
    cdap_jars = [jar for pattern in CDAP_JARS for jar in tools.get_cdap_jar_directory().glob(pattern)]
    class_path = os.pathsep.join(map(str, [*tools.get_quartz_jar_directory().glob("*.jar"), *cdap_jars]))
    command = [
        tools.get_java(),
        *DATAPROC_JVM_OPTIONS,
        *FAST_START_JVM_OPTIONS,
        "-cp",
        class_path,
        tools.SOURCE_DIRECTORY / "java" / "CronTimes.java",
    ]
    arguments = [f"{START:%Y-%m-%dT%H:%M:%SZ}", str(TIME_COUNT), *schedules.values()]

    lines = subprocess.run([*command, *arguments], capture_output=True, text=True, check=True).stdout.splitlines()

    expected = {
        cron: " ".join(f"{time.timestamp():.0f}" for time in islice(CronSim(cron, START), TIME_COUNT))
        for cron in schedules
    }
    assert [cron for cron, line in zip(schedules, lines, strict=True) if line != expected[cron]] == []
    assert len(schedules) > 35
