"""The real Wrangler plugin as a test oracle: many recipes in one JVM, with no server.

Try a recipe on lines of text, in column `body`:

    python -m tests.support.real.wrangler 'parse-as-csv :body ,' 'a,b' 'c,'
"""

import base64
import datetime as dt
import hashlib
import json
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from stack.schema.cdap import to_cdap
from stack.schema.types import STRING, Column, Schema
from tests.support.real import tools
from tests.support.real.java_programs import build_java_command

PROVIDED_JARS = ("cdap-api-6*", "cdap-api-common-*", "cdap-error-api-*", "slf4j-api-*", "gson-*", "jsr305-*")


@dataclass(frozen=True)
class OracleCase:
    """`rows` hold Python values in the order of `schema`. `precondition` and `field` apply only with `output`."""

    recipe: str
    schema: Schema
    rows: Sequence[Sequence[Any]]
    output: Schema | None = None
    precondition: str = "false"
    field: str = "*"


class OracleCell(NamedTuple):
    """A cell.

    `java_class` is the value's class, such as `Long`, or None for null. `raw` is the value as Java prints it.
    """

    name: str
    java_class: str | None
    raw: Any

    @property
    def value(self) -> Any:
        if isinstance(self.raw, list):
            cells = [OracleCell(*item) for item in self.raw]
            return (
                {cell.name: cell.value for cell in cells}
                if self.java_class == "Row"
                else [cell.value for cell in cells]
            )
        return VALUE_PARSERS.get(self.java_class, lambda raw: raw)(self.raw)


class OracleRowResult(NamedTuple):
    """The result for one input row.

    `status` is good, filtered, rejected (by a directive), exception, or crash (the run fails).
    """

    status: str
    rows: list[list[OracleCell]]
    message: str | None


class OracleResponse(NamedTuple):
    """One result per row, or else the `error` that prevented the recipe from being deployed or started."""

    error: str | None
    results: list[OracleRowResult]


VALUE_PARSERS = {
    **dict.fromkeys(("Byte", "Short", "Integer", "Long", "BigInteger"), int),
    "Float": lambda text: struct.unpack("f", struct.pack("f", float(text)))[0],
    "Double": float,
    "BigDecimal": Decimal,
    "byte[]": base64.b64decode,
    "LocalDate": dt.date.fromisoformat,
    "LocalTime": dt.time.fromisoformat,
    "LocalDateTime": dt.datetime.fromisoformat,
    "ZonedDateTime": lambda text: dt.datetime.fromisoformat(text.partition("[")[0]),
}


class WranglerOracle:
    """A JVM that runs recipes. `allowlist` enables Wrangler's default JEXL allowlist."""

    def __init__(self, plugins: Path | None = None, *, allowlist: bool = False):
        self._allowlist = allowlist
        jar = tools.find_plugin_jar("wrangler-transform", plugins)
        self.revision = f"{jar.stem} sha256:{hashlib.sha256(jar.read_bytes()).hexdigest()[:12]}"
        command = build_java_command(jar, ("WranglerOracle", "Values"), PROVIDED_JARS)
        self._jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _send_request(self, case: OracleCase, **extra_fields: int) -> dict:
        schemas = {"schema": to_cdap(case.schema), "output": case.output and to_cdap(case.output, "output")}
        request = (
            vars(case) | schemas | extra_fields | {"rows": _serialize_value(case.rows), "allowlist": self._allowlist}
        )
        print(json.dumps(request), file=self._jvm.stdin, flush=True)
        line = self._jvm.stdout.readline()
        if not line:
            raise RuntimeError(f"the oracle exited on {case}; see its standard error")
        return json.loads(line)

    def time_recipe(self, case: OracleCase, repeat_count: int) -> tuple[float, int]:
        """Process the rows `repeat_count` times, and return the elapsed seconds and the output row count."""
        response = self._send_request(case, times=repeat_count)
        return response["seconds"], response["emitted"]

    def run_recipe(self, case: OracleCase) -> OracleResponse:
        response = self._send_request(case)
        results = [
            OracleRowResult(
                item["fate"], [[OracleCell(*cell) for cell in row] for row in item.get("rows", ())], item.get("message")
            )
            for item in response.get("results", ())
        ]
        return OracleResponse(response.get("refused"), results)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._jvm.kill()
        self._jvm.communicate()


def _serialize_value(value):
    if isinstance(value, list | tuple):
        return [_serialize_value(item) for item in value]
    if isinstance(value, dict):
        return _serialize_value(list(value.values()))
    if isinstance(value, float):
        return json.dumps(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal) else value


if __name__ == "__main__":
    recipe, *lines = sys.argv[1:]
    with WranglerOracle() as oracle:
        error, results = oracle.run_recipe(OracleCase(recipe, (Column("body", STRING),), [[line] for line in lines]))
    if error:
        sys.exit(error)
    for line, (status, rows, message) in zip(lines, results, strict=True):
        print(f"{line!r}: {status} {message or ''}")
        for row in rows:
            print("   ", ", ".join(f"{name}={raw!r}:{java}" for name, java, raw in row))
