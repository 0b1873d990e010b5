"""`fusion test`: each case runs the pipeline's JSON, including publishing, in a temporary workspace."""

import os
import textwrap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from queue import SimpleQueue

from fusion_runtime.contract.batch import REJECTS_TABLE
from fusion_runtime.contract.staged_schema import FileField, FileLayout
from stack.compiler.models import CompiledPipeline
from stack.compiler.project import LOCAL_TARGET, SPECS_DIRECTORY, compile_pipeline, list_pipeline_names
from stack.engine.database import MAX_THREAD_COUNT, Database
from stack.errors import DataError, Diagnostic, FusionError, SpecValidationError, relativize_path
from stack.formatting import escape_unprintable, format_count
from stack.local.datatests.cached_database import PlanCachingDatabase
from stack.local.datatests.cases import CaseStep, DataTestCase, ExpectedReject, get_expectable_schemas, read_cases
from stack.local.datatests.rows import describe_differences, format_csv
from stack.local.run import LocalAttempt, LocalRunOptions
from stack.local.run_history import LocalRunResult
from stack.local.temporary_directories import create_temporary_directory
from stack.local.workspace import Workspace
from stack.spec.yaml_file import read_yaml
from stack.sql.duckdb import quote_identifier

# Every case has the same ids, and so the same SQL, which is then parsed only once.
_START_TIME = datetime.now(UTC)


def run_tests(root: Path, names: list[str] | None, name_filter: str, reveal: bool) -> None:
    suites = _read_suites(root, names)
    selected_cases = [
        (pipeline, case) for pipeline, cases in suites for case in cases if name_filter.lower() in case.name.lower()
    ]
    if not selected_cases:
        raise FusionError(
            f"found no data test{f' with {name_filter!r} in its name' * bool(name_filter)} in "
            f"{SPECS_DIRECTORY}/NAME/tests/"
        )
    if reveal:
        selected_cases = [(replace(pipeline, sensitive_columns=frozenset()), case) for pipeline, case in selected_cases]
    failed_count, cache_directory = 0, Workspace.from_project(root).sql_cache_directory
    for (pipeline, case), failures in zip(selected_cases, _run_cases(selected_cases, cache_directory), strict=True):
        print(f"{'FAIL' if failures else 'ok  '}  {pipeline.name}: {escape_unprintable(case.name)}", flush=True)
        if failures:
            failed_count += 1
            print(textwrap.indent("\n".join([case.location, *failures]), " " * 6))
    if failed_count:
        raise DataError(f"{failed_count:,} of {format_count(len(selected_cases), 'case')} failed.")
    print(f"{format_count(len(selected_cases), 'case')} passed.")


def _read_suites(root: Path, names: list[str] | None) -> list[tuple[CompiledPipeline, list[DataTestCase]]]:
    suites, diagnostics = [], list[Diagnostic]()
    for name in names or list_pipeline_names(root):
        paths = sorted((root / SPECS_DIRECTORY / name / "tests").glob("*.y*ml"))
        if not paths and not names:
            continue
        pipeline = compile_pipeline(root, name)
        for path in paths:
            try:
                suites.append((pipeline, read_cases(read_yaml(relativize_path(path)), pipeline)))
            except SpecValidationError as error:
                diagnostics += error.diagnostics
    if diagnostics:
        raise SpecValidationError(diagnostics)
    return suites


def _run_cases(
    selected_cases: list[tuple[CompiledPipeline, DataTestCase]], cache_directory: Path
) -> Iterator[list[str]]:
    """Yield the failure messages of each case. Cases run on threads, since query planning dominates their time."""
    idle_databases: SimpleQueue[PlanCachingDatabase] = SimpleQueue()

    def run_case(pipeline: CompiledPipeline, case: DataTestCase) -> list[str]:
        db = idle_databases.get()
        try:
            return _run_case(db, pipeline, case)
        except FusionError as error:
            raise FusionError(f"{case.location}: {error}") from error
        finally:
            idle_databases.put(db)

    worker_count = min(len(selected_cases), os.cpu_count() or 1, MAX_THREAD_COUNT)
    with ExitStack() as exit_stack:
        for _ in range(worker_count):
            idle_databases.put(exit_stack.enter_context(closing(PlanCachingDatabase(cache_directory))))
        pool = ThreadPoolExecutor(worker_count)
        exit_stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(run_case, *zip(*selected_cases, strict=True))


def _run_case(db: PlanCachingDatabase, pipeline: CompiledPipeline, case: DataTestCase) -> list[str]:
    db.drop_all_tables()
    with create_temporary_directory() as directory:
        workspace = Workspace(directory)
        workspace.scratch_directory.mkdir()
        for step_number, step in enumerate(case.steps, 1):
            attempt = _create_attempt(pipeline, step, workspace)
            if failures := list(
                _check_expectations(db, attempt, attempt.run(db, _START_TIME + timedelta(seconds=step_number)), step)
            ):
                return [f"after upload {step_number}:", *failures] if len(case.steps) > 1 else failures
    return []


def _create_attempt(pipeline: CompiledPipeline, step: CaseStep, workspace: Workspace) -> LocalAttempt:
    layouts = {source.name: source.layout for source in pipeline.sources}
    files = {}
    for index, (name, content) in enumerate(step.given.items()):
        layout = layouts.get(name) or FileLayout(tuple(FileField(column.name) for column in pipeline.schemas[name]))
        # Rows are written as CSV, whatever the source's format is.
        is_text = isinstance(content, str) and layout.format != "parquet"
        layouts[name] = replace(layout, encoding="utf-8", format=layout.format if is_text else "delimited")
        # Test input has no file name, and a list of rows has no preamble or footer.
        fields = tuple(replace(field, file_name_pattern="") for field in layout.fields)
        layouts[name] = replace(layouts[name], fields=fields)
        if not isinstance(content, str):
            layouts[name] = replace(layouts[name], header_row=1, skip_footer=0)
        files[name] = workspace.directory / f"given-{index}"
        files[name].write_bytes(
            (content if isinstance(content, str) else format_csv(content, layout)).encode(errors="replace")
        )
    pipeline = replace(
        pipeline,
        sources=tuple(replace(source, layout=layouts[source.name]) for source in pipeline.sources),
        route=replace(
            pipeline.route,
            sources=tuple(
                replace(ingest_source, file_schema=layouts[ingest_source.name])
                for ingest_source in pipeline.route.sources
            ),
        ),
    )
    retained_stages = [name for name in step.expect if name in pipeline.schemas]
    return LocalAttempt(pipeline, workspace, LocalRunOptions(files, step.arguments, retained_stages, step.skip))


def _check_expectations(db: Database, attempt: LocalAttempt, run: LocalRunResult, step: CaseStep) -> Iterator[str]:
    pipeline = attempt.pipeline
    if run.outcome != step.outcome or step.cause not in run.reason:
        expected_outcome = f"{step.outcome} ({step.cause})" if step.cause else step.outcome
        yield escape_unprintable(f"the outcome is {run.outcome}, not {expected_outcome}. {run.reason}")
    for name, expected_rows in step.expect.items():
        schema, relation = get_expectable_schemas(pipeline)[name], attempt.relations.get(name)
        dataset, _, table = name.partition(".")
        if relation:
            schema, actual_rows = relation.schema, db.fetch_all(f"FROM {relation.sql}")
        elif name not in pipeline.schemas and db.get_table_schema(dataset, table):
            actual_rows = db.fetch_all(
                f"SELECT {', '.join(quote_identifier(column.name) for column in schema)} "
                f"FROM {db.get_table_sql(dataset, table)}"
            )
        else:
            actual_rows = []
        yield from (
            f"{name}: {difference}"
            for difference in describe_differences(expected_rows, actual_rows, schema, pipeline.sensitive_columns)
        )
    if step.outcome == "loaded" or "rejects" in step.model_fields_set:
        yield from _compare_rejects(step.rejects, _list_rejects(db, pipeline, run))


def _list_rejects(db: Database, pipeline: CompiledPipeline, run: LocalRunResult) -> list[ExpectedReject]:
    if pipeline.route.publishes:
        table_sql = db.get_table_sql(LOCAL_TARGET.control_dataset, REJECTS_TABLE)
        rows = db.fetch_all(
            t"SELECT record, rule, stage FROM {table_sql:sql} WHERE attempt = {run.attempt_id} ORDER BY stage, record"
        )
    else:
        rows = [
            (None, rule, stage.name)
            for stage in run.stages
            for rule, rejected_count in stage.rejected_counts_by_rule.items()
            for _ in range(rejected_count)
        ]
    return [ExpectedReject(record=record, rule=rule, stage=stage) for record, rule, stage in rows]


def _compare_rejects(expected_rejects: list[ExpectedReject], actual_rejects: list[ExpectedReject]) -> Iterator[str]:
    # The most specific expectation is matched first, so that a less specific one cannot take its row.
    for expected_reject in sorted(
        expected_rejects, key=lambda reject: (reject.record is None, -len(reject.rule), reject.stage is None)
    ):
        for actual_reject in actual_rejects:
            if (
                expected_reject.record in (None, actual_reject.record)
                and expected_reject.stage in (None, actual_reject.stage)
                and expected_reject.rule in actual_reject.rule
            ):
                actual_rejects.remove(actual_reject)
                break
        else:
            yield f"missing reject: {_format_reject(expected_reject)}"
    yield from (f"unexpected reject: {_format_reject(actual_reject)}" for actual_reject in actual_rejects[:10])
    if actual_rejects[10:]:
        yield f"and {len(actual_rejects) - 10:,} more"


def _format_reject(reject: ExpectedReject) -> str:
    return escape_unprintable(
        ", ".join(f"{key} {value}" for key, value in reject.model_dump().items() if value) or "any"
    )
