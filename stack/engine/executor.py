"""Execution of a CDAP pipeline's stages on DuckDB."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from stack.cdap.graph import PipelineGraph, Stage, StageType
from stack.cdap.macros import expand_macros
from stack.cdap.properties import get_boolean_property
from stack.cdap.start_time import START_TIME_ARGUMENT
from stack.engine.errors import SqlExecutionError, format_stage_error
from stack.engine.plugins.context import RunContext, StageContext, StageMetrics
from stack.engine.plugins.registry import PLUGINS, EnginePlugin
from stack.engine.relation import Relation
from stack.errors import DataError, FusionError, UnsupportedLocallyError
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Schema


class Engine:
    """The executor of one pipeline run.

    Call `check_stages`, `run_data_stages` and `run_final_actions` in that order. The context's arguments may change
    between the calls.
    """

    def __init__(
        self,
        graph: PipelineGraph,
        context: RunContext,
        overrides: Mapping[str, EnginePlugin] | None = None,
        retained_stages: Collection[str] = (),
        format_hint: Callable[[Stage, FusionError], str] = lambda stage, error: "",
    ) -> None:
        """Prepare a run in which `overrides` replace the plugins of the stages that they name.

        The rows of `retained_stages` stay readable after the run. `format_hint` returns a suffix for a stage's error
        message.
        """
        self.graph = graph
        self.context = context
        self.overrides = overrides or {}
        self.retained_stages = retained_stages
        self._format_hint = format_hint
        self.relations: dict[str, Relation] = {}  # each stage's output; a sink's input
        self.current_stage_name = ""
        self._metrics_by_stage: dict[str, StageMetrics] = {}
        context.arguments.setdefault(START_TIME_ARGUMENT, str(int(time.time() * 1000)))

    @property
    def stage_metrics(self) -> list[StageMetrics]:
        return [
            self._metrics_by_stage[stage.name] for stage in self.graph.stages if stage.name in self._metrics_by_stage
        ]

    def check_stages(self) -> None:
        """Raise one error that lists every stage that cannot run, before any stage runs."""
        errors: list[FusionError] = []
        relations: dict[str, Relation] = {}
        are_macros_known = True
        for stage in (*self.graph.stages, *self.graph.post_actions):
            try:
                with self._add_stage_to_errors(stage):
                    plugin = self._get_plugin(stage)
                    if not are_macros_known or not all(name in relations for name in self._list_data_inputs(stage)):
                        continue
                    stage_context = self._create_stage_context(stage, relations, StageMetrics(stage.name, stage.plugin))
                    if (schema := plugin.check(stage_context)) is not None:
                        error_relation = (
                            Relation("", stage_context.input.schema) if stage.plugin == "Wrangler" else None
                        )
                        relations[stage.name] = Relation("", schema, 0, error_relation)
                    # After a `rowAsArguments` action, macros may depend on the result of its query.
                    are_macros_known = not get_boolean_property(stage_context.properties, "rowAsArguments")
            except FusionError as error:
                errors.append(error)
        if errors:
            is_supported = not any(isinstance(error, UnsupportedLocallyError) for error in errors)
            raise (FusionError if is_supported else UnsupportedLocallyError)("\n".join(map(str, errors)))

    def run_data_stages(self) -> None:
        """Run the initial actions, the sources and the transforms, and then all the sinks as one group."""
        stages = self.graph.stages
        last_data_index = max(
            (index for index, stage in enumerate(stages) if stage.type != StageType.ACTION), default=-1
        )
        for stage in stages[: last_data_index + 1]:
            if stage.type != StageType.SINK:
                self._run_stage(stage)
        with self.context.warehouse.group_writes():
            for stage in stages:
                if stage.type == StageType.SINK:
                    self._run_stage(stage)
        for uri, directory in self.context.pending_uploads.items():
            self.context.object_store.upload_directory(directory, uri)

    def run_final_actions(self) -> None:
        for stage in self.graph.stages:
            if stage.name not in self._metrics_by_stage:
                self._run_stage(stage)

    @contextmanager
    def run_post_actions_on_exit(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            self._run_post_actions("failure")
            raise
        self._run_post_actions("success")

    def _run_post_actions(self, run_condition: str) -> None:
        for stage in self.graph.post_actions:
            if (stage.properties.get("runCondition") or "completion").lower() in (run_condition, "completion"):
                self._run_stage(stage)

    def _run_stage(self, stage: Stage) -> None:
        self.current_stage_name = stage.name
        metrics = self._metrics_by_stage[stage.name] = StageMetrics(stage.name, stage.plugin)
        with self._add_stage_to_errors(stage):
            stage_context = self._create_stage_context(stage, self.relations, metrics)
            metrics.input_count = sum(relation.row_count or 0 for relation in stage_context.inputs.values())
            try:
                output = self._get_plugin(stage).run(stage_context)
            finally:
                for name in (name for name, relation in stage_context.inputs.items() if relation.row_count is None):
                    self._metrics_by_stage[name].output_count = metrics.input_count
            if output is None:
                if stage_context.inputs:
                    self.relations[stage.name] = stage_context.input
                return
            if output.row_count is None and not self._can_stream(stage):
                output = stage_context.db.materialize(output.sql, output.schema)
        metrics.output_count = output.row_count or 0
        self.relations[stage.name] = output

    def _can_stream(self, stage: Stage) -> bool:
        """Return whether the output of `stage` can be streamed instead of materialized.

        Only Wrangler reads its input exactly once and counts the rows while it does.
        """
        consumers = [
            (consumer.plugin, consumer.name in self.overrides, len(consumer.inputs))
            for consumer in self.graph.list_consumers(stage.name)
        ]
        return consumers == [("Wrangler", False, 1)] and stage.name not in self.retained_stages

    def _get_plugin(self, stage: Stage) -> EnginePlugin:
        if plugin := self.overrides.get(stage.name) or PLUGINS.get((stage.plugin, stage.type)):
            return plugin
        raise UnsupportedLocallyError(f"the plugin {stage.plugin} ({stage.type}) is not supported")

    def _list_data_inputs(self, stage: Stage) -> list[str]:
        """Return the names of the input stages that supply rows, which excludes actions."""
        action_names = {other_stage.name for other_stage in self.graph.stages if other_stage.type == StageType.ACTION}
        return [] if stage.type == StageType.ACTION else [name for name in stage.inputs if name not in action_names]

    def _create_stage_context(
        self, stage: Stage, relations: Mapping[str, Relation], metrics: StageMetrics
    ) -> StageContext:
        inputs = {name: relations[name] for name in self._list_data_inputs(stage)}
        if stage.type == StageType.ERROR_TRANSFORM:
            inputs = {
                name: relation.error_relation for name, relation in inputs.items() if relation.error_relation
            } or {name: _build_empty_error_relation(relation.schema) for name, relation in inputs.items()}
        if (
            not inputs
            and stage.type not in (StageType.SOURCE, StageType.ACTION, StageType.POST_ACTION)
            and stage.name not in self.overrides
        ):
            raise FusionError("the stage has no input")
        ignored_keys = self.context.ignored_properties | self._get_plugin(stage).ignored_properties
        properties = {
            key: expand_macros(value, self.context.arguments)
            for key, value in stage.properties.items()
            if key not in ignored_keys
        }
        return StageContext(self.context, replace(stage, properties=properties), inputs, metrics)

    @contextmanager
    def _add_stage_to_errors(self, stage: Stage) -> Iterator[None]:
        """Prefix the message of an error that the block raises with the stage's name."""
        try:
            yield
        except UnsupportedLocallyError as error:
            message = f"stage '{stage.name}' cannot run locally: {error.reason}{self._format_hint(stage, error)}"
            raise UnsupportedLocallyError(message, error.reason) from error
        except FusionError as error:
            if isinstance(error, SqlExecutionError):
                error.stage_name = stage.name
            error.args = (format_stage_error(stage.name, f"{error}{self._format_hint(stage, error)}"),)
            raise


def _build_empty_error_relation(schema: Schema) -> Relation:
    """Return the input of an error stage whose upstream stage rejects no rows."""
    columns_sql = ", ".join(f"NULL::{get_duckdb_type(column.type)} AS c{index}" for index, column in enumerate(schema))
    return Relation(f"(SELECT {columns_sql}, '' AS message, 0 AS code, '' AS stage LIMIT 0)", schema, 0)
