"""`fusion watch`: runs the pipelines that each new file is routed to, and keeps their reports up to date."""

import hashlib
import os
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.routing import (
    find_upload_source,
    get_fixed_prefix,
    is_read_by_any_source,
    is_read_by_source,
    list_triggered_pipelines,
)
from stack.compiler.models import CompiledPipeline
from stack.compiler.project import LOCAL_TARGET, SPEC_FILE, SPECS_DIRECTORY, compile_project
from stack.errors import FusionError
from stack.local.commands.run import format_run_summary
from stack.local.temporary_directories import create_temporary_directory
from stack.local.workspace import Workspace
from stack.report.page import render_report, render_template
from stack.report.sources.workspace import open_workspace_source
from stack.watch.retraction import run_watched_file
from stack.watch.server import PageServer
from stack.watch.watched_directory import FileVersion, WatchedDirectory

_POLL_SECONDS = 0.1  # while a file is still being written
_RESCAN_SECONDS = 2


def watch_directory(root: Path, names: list[str], directory: Path | None, port: int, open_browser: bool) -> None:
    """Serve the live report, and load new files from `directory` until Ctrl-C."""
    watcher = Watcher(root, names, directory)
    with PageServer(port, watcher.get_page) as server, suppress(KeyboardInterrupt):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, pattern in watcher.get_upload_patterns().items():
            print(f"{name}: watching {pattern}")
        print(f"The report is at {server.url} until you press Ctrl-C.", flush=True)
        # Without a display, the module would start a text browser in this terminal.
        if open_browser and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        for _ in _iter_changes(watcher.directory, root / SPECS_DIRECTORY):
            while watcher.process_changes(time.monotonic()):
                time.sleep(_POLL_SECONDS)


def _iter_changes(*directories: Path) -> Iterator[object]:
    """Yield at once, after each change under `directories`, and periodically, since network mounts send no events."""
    while True:
        yield None
        # watchfiles raises this for a file name that is not valid UTF-8.
        with suppress(RuntimeError):
            yield from watchfiles.watch(
                *directories,
                watch_filter=None,
                debounce=round(_POLL_SECONDS * 1000),
                rust_timeout=_RESCAN_SECONDS * 1000,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )


class Watcher:
    def __init__(self, root: Path, names: list[str], directory: Path | None) -> None:
        self._root, self._pipeline_names = root, names or None
        self._workspace = Workspace.from_project(root)
        self.directory = directory = (directory or self._workspace.directory / "landing").absolute()
        state_directory = self._workspace.directory / "watched"
        state_directory.mkdir(parents=True, exist_ok=True)
        state_key = hashlib.sha256(ascii([directory, sorted(names)]).encode()).hexdigest()[:16]
        self._watched_directory = WatchedDirectory(directory, state_directory / f"{state_key}.json")
        self._spec_mtimes = self._read_spec_mtimes()
        self._pipelines = self._compile_pipelines()
        self._last_pipeline = next(iter(self.get_upload_patterns() or self._pipelines))
        self._spec_errors = self._error_message = ""
        self._page_version = str(time.time_ns())

    def get_upload_patterns(self) -> dict[str, str]:
        upload_sources = {name: find_upload_source(compiled.route) for name, compiled in self._pipelines.items()}
        return {
            name: f"{self._watched_directory.path}/{source_config.location}"
            for name, source_config in upload_sources.items()
            if source_config
        }

    def process_changes(self, now: float) -> bool:
        """Reload changed specs, load the complete new files, and return whether to call this again soon.

        No file is loaded while a spec has an error.
        """
        if (mtimes := self._read_spec_mtimes()) != self._spec_mtimes:
            self._spec_mtimes = mtimes
            try:
                self._pipelines, self._spec_errors = self._compile_pipelines(), ""
            except FusionError as error:
                self._spec_errors = str(error)
                print(error, file=sys.stderr)
            self._page_version = str(time.time_ns())
        if self._spec_errors:
            return False
        for name, version in self._watched_directory.iter_new_files(now):
            try:
                if not self._load_file(name, version):
                    continue
            except OSError as error:
                self._report_error(f"{name} could not be loaded: {error.strerror}")
            self._watched_directory.mark_processed(name, version)
            self._page_version = str(time.time_ns())
        return self._watched_directory.has_new_files

    def get_page(self, path: str) -> tuple[str, str] | None:
        """Return the media type and body for `path`, or None. `/` shows the pipeline that ran last."""
        version, pipelines = self._page_version, self._pipelines
        if path == "/version":
            return "text/plain", version
        if path == "/live.js":
            return "text/javascript", render_template("live.js")
        name = path.removeprefix("/pipelines/")
        if path == "/":
            name = self._last_pipeline if self._last_pipeline in pipelines else next(iter(pipelines))
        if name not in pipelines:
            return None
        message = self._spec_errors or self._error_message
        live_context = {
            "version": version,
            "pipelines": pipelines,
            "patterns": self.get_upload_patterns(),
            "message": message,
        }
        try:
            with open_workspace_source(self._workspace, name) as data_source:
                return "text/html", render_report(pipelines[name], data_source, live_context=live_context)
        except FusionError as error:
            return "text/html", render_template("error.html", name=name, error=str(error), live=live_context)

    def _load_file(self, name: str, version: FileVersion) -> bool:
        """Run each pipeline that the file is routed to. Return False if it or a side input is still being written."""
        configs = [compiled.route for compiled in self._pipelines.values()]
        with create_temporary_directory() as copy_directory:
            runs = []
            for config in list_triggered_pipelines(configs, name):
                sources = self._find_side_inputs(config) | {config.sources[0].name: (name, version)}
                files = {
                    source: self._watched_directory.copy_version(*file, copy_directory)
                    for source, file in sources.items()
                }
                if None in files.values():
                    return False
                runs.append((config.name, {source: path for source, path in files.items() if path}))
            self._error_message = ""
            for pipeline, input_files in runs:
                self._run_pipeline(self._pipelines[pipeline], name, input_files)
        if not is_read_by_any_source(configs, LOCAL_TARGET.upload_bucket, name):
            self._report_error(
                f"{name} matches no pipeline. Patterns: {', '.join(self.get_upload_patterns().values()) or 'none'}"
            )
        return True

    def _run_pipeline(self, compiled: CompiledPipeline, name: str, files: dict[str, Path]) -> None:
        print(f"\n{name} starts {compiled.name}", flush=True)
        try:
            print(
                format_run_summary(
                    run_watched_file(compiled, self._workspace, files, self._watched_directory.path / name)
                ),
                flush=True,
            )
        except FusionError as error:
            self._report_error(f"{compiled.name} could not run: {error}")
        self._last_pipeline = compiled.name

    def _find_side_inputs(self, config: PipelineConfig) -> dict[str, tuple[str, FileVersion]]:
        """Return the newest matching file of each `file` source. A source without a match reads its sample."""
        return {
            source_config.name: (name, version)
            for source_config in config.sources
            if source_config.kind == "file"
            for name, version in self._watched_directory.scan_versions().items()
            if is_read_by_source(source_config, LOCAL_TARGET.upload_bucket, name)
        }

    def _compile_pipelines(self) -> dict[str, CompiledPipeline]:
        pipelines = {
            name: compiled
            for name, compiled in compile_project(self._root, names=self._pipeline_names).items()
            if compiled.document
        }
        if not pipelines:
            raise FusionError("there is no pipeline to watch; one that runs on Dataprep cannot run locally")
        for compiled in pipelines.values():
            source_config = find_upload_source(compiled.route)
            (self._watched_directory.path / get_fixed_prefix(source_config.location if source_config else "")).mkdir(
                parents=True, exist_ok=True
            )
        return pipelines

    def _read_spec_mtimes(self) -> dict[Path, int]:
        mtimes = {}
        for path in self._root.glob(f"{SPECS_DIRECTORY}/*/{SPEC_FILE}"):
            with suppress(FileNotFoundError):  # an editor is replacing it
                mtimes[path] = path.stat().st_mtime_ns
        return mtimes

    def _report_error(self, message: str) -> None:
        self._error_message = message
        print(message, file=sys.stderr)
