"""Drives headless Chromium through its debugging pipe."""

import itertools
import json
import os
import subprocess
import time
from contextlib import contextmanager

from tests.support.real import tools

OFFLINE_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class BrowserTab:
    def __init__(self, process):
        self._process, self._request_ids, self._session = process, itertools.count(1), {}
        self.events = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Network", "Log"):
            self.send_command(f"{domain}.enable")

    def send_command(self, method, **params):
        request_id = next(self._request_ids)
        request = {"id": request_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive_message()).get("id") != request_id:
            self.events.append(message)
        return message.get("result", {})

    def open_url(self, url, width=1200):
        self.send_command(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.send_command("Page.navigate", url=url)
        self.wait_until(f"location.href == {json.dumps(url)} && document.readyState == 'complete'")

    def evaluate_script(self, script):
        return (
            self.send_command("Runtime.evaluate", expression=script, returnByValue=True).get("result", {}).get("value")
        )

    def wait_until(self, script):
        deadline = time.monotonic() + 60
        while not self.evaluate_script(script):
            assert time.monotonic() < deadline, f"timed out after 60 s waiting for: {script}"
            time.sleep(0.02)

    def _receive_message(self):
        text = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium closed its pipe"
            text += byte
        return json.loads(text)


@contextmanager
def open_browser_tab(profile_directory):
    # Chromium does not start as root with its sandbox on.
    sandbox_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    flags = [*OFFLINE_FLAGS.split(), "--remote-debugging-pipe", f"--user-data-dir={profile_directory}", *sandbox_flags]
    # Chromium expects the pipes on file descriptors 3 and 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", tools.find_chromium(), *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield BrowserTab(process)
        finally:
            process.terminate()
