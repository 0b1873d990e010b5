"""Compiles actions: the spec's, the publish stage, and the file moves that follow it."""

from collections.abc import Sequence
from dataclasses import replace

from stack.cdap.graph import StageType
from stack.compiler import plugins
from stack.compiler.builder import PipelineBuilder
from stack.compiler.macros import check_quoting, expand_with_defaults
from stack.compiler.models import TableRequirement
from stack.compiler.plugins import PluginConfig
from stack.compiler.publish.config import PublishConfig
from stack.compiler.publish.transaction import build_publish_script
from stack.compiler.stages.sinks import FileOutput
from stack.errors import FusionError
from stack.spec.loader import SpecFile
from stack.spec.stages import Action
from stack.spec.validation import SpecPath
lazy from stack.sql.parser import check_syntax


def add_actions(
    builder: PipelineBuilder, publish_config: PublishConfig | None, file_outputs: Sequence[FileOutput]
) -> None:
    sources = [stage for stage in builder.stages.values() if not stage.inputs]
    consumed_stages = {name for stage in builder.stages.values() for name in stage.inputs}
    last_stages = [name for name in builder.stages if name not in consumed_stages]

    leading_stages: list[str] = []
    for name, plugin in _compile_actions(builder, "before"):
        leading_stages = [builder.add_stage(name, plugin, leading_stages)]
    for source in sources:
        builder.stages[source.name] = replace(source, inputs=tuple(leading_stages))
    last_stages = last_stages or leading_stages

    trailing_actions: list[tuple[str, PluginConfig]] = []
    if publish_config:
        builder.publish_stage = builder.generate_unique_name("publish")
        trailing_actions.append(
            (builder.publish_stage, plugins.build_query_action(builder.target, build_publish_script(publish_config)))
        )
        builder.tables += publish_config.claim_tables
        if publish_config.upsert_outputs:
            builder.tables.append(publish_config.keys_table)
    # An earlier attempt may have left more part files than this one overwrites. They are moved and not deleted, because
    # GCSBucketDelete only logs a failed delete, and splits a path at commas. All directories are cleared first, because
    # one may contain another.
    moves = [
        (f"{output.stage}_clear", output.destination_uri, f"{output.staging_uri.rstrip('/')}.replaced/")
        for output in file_outputs
    ]
    moves += [(f"{output.stage}_move", output.staging_uri, output.destination_uri) for output in file_outputs]
    trailing_actions += [
        (builder.generate_unique_name(name), plugins.build_move_action(builder.target, source, destination))
        for name, source, destination in moves
    ]
    for name, plugin in trailing_actions + _compile_actions(builder, "after"):
        last_stages = [builder.add_stage(name, plugin, last_stages)]
    builder.post_actions = dict(_compile_actions(builder, "finally"))


def check_sql(spec_file: SpecFile) -> None:
    """Report syntax errors in the SQL of a spec. Only `fusion check` calls this, because parsing is slow."""
    spec = spec_file.spec
    sql_by_path: dict[SpecPath, str | None] = {
        ("actions", index, "sql"): action.sql for index, action in enumerate(spec.actions)
    }
    sql_by_path |= {("sources", name, "query"): source.query for name, source in spec.table_sources.items()}
    for path, sql in sql_by_path.items():
        if sql is not None:
            try:
                check_syntax(expand_with_defaults(sql, spec.arguments) if path[0] == "actions" else sql)
            except FusionError as error:
                spec_file.report_error(path, str(error))


def _compile_actions(builder: PipelineBuilder, when: str) -> list[tuple[str, PluginConfig]]:
    actions = []
    for index, action in enumerate(builder.spec.actions):
        if action.when == when:
            with builder.report_errors_at("actions", index, "sql"):
                plugin = _build_action_plugin(builder, action)
                actions.append(
                    (action.name or builder.generate_unique_name(plugin.name if action.plugin else "sql"), plugin)
                )
    return actions


def _build_action_plugin(builder: PipelineBuilder, action: Action) -> PluginConfig:
    builder.tables += [TableRequirement(builder.parse_table_name(table), "source", ()) for table in action.reads]
    builder.tables += [TableRequirement(builder.parse_table_name(table), "changed", ()) for table in action.writes]
    if action.plugin:
        return plugins.build_raw_plugin(
            action.plugin, StageType.POST_ACTION if action.when == "finally" else StageType.ACTION
        )
    sql = action.sql or ""
    check_quoting(sql, builder.spec.arguments)
    expand_with_defaults(sql, builder.spec.arguments)  # raises for an undeclared argument
    return plugins.build_query_action(builder.target, sql)
