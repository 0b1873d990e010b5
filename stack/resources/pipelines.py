"""The resources on the instance: a namespace, a compute profile, secure keys, jars, connections and pipelines."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi
import pulumi_gcp as gcp

from stack.compiler.serializer import build_serializer_preferences
from stack.compiler.sink_changes import TableWriter
from stack.plan.action_tables import defer_validation
from stack.plan.cluster import build_cluster_preferences, build_profile_properties
from stack.plan.inventory import build_sink_index, format_rows_loss_name, is_loss_allowed
from stack.plan.stack_plan import StackPlan
from stack.resources.cdap.connection import Connection
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.pipeline import Pipeline
from stack.resources.cdap.plugin_jar import PluginJar
from stack.resources.cdap.profile import PROFILE_PREFERENCE, Profile
from stack.resources.cdap.secure_key import SecureKey
from stack.resources.component import StackComponent
from stack.resources.instance import InstanceReference


class InstanceResources(StackComponent):
    type_token = "fusion:index:Pipelines"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        instance: InstanceReference,
        network_properties: Mapping[str, pulumi.Input[str]],
        secure_keys: Mapping[str, pulumi.Input[str]],
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "pipelines", opts)
        config, names = plan.config, plan.names
        # Deploying a pipeline validates its tables, so they must exist. Putting that dependency on the namespace, and
        # not on each pipeline, keeps the edge count linear.
        namespace = Namespace(
            f"{name}-namespace",
            endpoint=instance.endpoint,
            name=names.namespace,
            created=instance.create_time,
            instance=names.instance_path,
            owner=f"{config.project}/{pulumi.get_project()}/{config.stack}",
            shared=config.shared_namespace,
            opts=self.build_child_options(depends_on=dependencies, deleted_with=instance.resource),
        )
        # In a shared namespace, other pipelines must not default to this stack's profile and service account.
        is_exclusive_namespace = config.namespace is None and not config.shared_namespace
        profile = Profile(
            f"{name}-profile",
            namespace=namespace,
            name=names.get_resource_name("clusters"),
            properties={**build_profile_properties(config), **network_properties},
            default=is_exclusive_namespace,
            opts=self.build_child_options(),
        )
        profile_preferences: dict[str, pulumi.Input[str]] = (
            {} if is_exclusive_namespace else {PROFILE_PREFERENCE: profile.reference}
        )
        pipeline_dependencies = self._declare_pipeline_dependencies(name, plan, namespace, secure_keys)
        jars = [resource for resource in pipeline_dependencies if isinstance(resource, PluginJar)]
        guarded_sinks: dict[str, dict[str, TableWriter]] = {pipeline: {} for pipeline in plan.pipelines}
        for table, writers in build_sink_index(plan).items():
            if not any(
                is_loss_allowed(config.allow_loss, loss_name)
                for loss_name in (format_rows_loss_name(table), f"table:{table}")
            ):
                for writer_name, writer in writers.items():
                    guarded_sinks[writer_name][table] = writer
        for pipeline in plan.pipelines.values():
            if pipeline.document:
                # An adopted import may use resources that the stack grants no access to, so it keeps its own profile.
                pipeline_profile = (
                    {} if pipeline.name in config.adopt and not pipeline.route.publishes else profile_preferences
                )
                run_preferences = {
                    **pipeline_profile,
                    **build_cluster_preferences(config, pipeline),
                    **build_serializer_preferences(pipeline),
                }
                document, table_names = defer_validation(pipeline.document, plan.action_tables)
                Pipeline(
                    f"{name}-{pipeline.name}",
                    namespace=namespace,
                    name=pipeline.name,
                    document=document,
                    # A run started by a CDAP schedule or from Studio has no runtime arguments.
                    preferences={**dict(pipeline.route.arguments), **run_preferences, **table_names},
                    # An imported pipeline may contain a schedule that Studio wrote but that was never enabled.
                    schedule_enabled=bool(pipeline.spec.schedule),
                    jars=jars,
                    adopt=pipeline.name in config.adopt,
                    guarded_sinks=guarded_sinks[pipeline.name],
                    opts=self.build_child_options(depends_on=[profile, *pipeline_dependencies]),
                )
        self.register_outputs({})

    def _declare_pipeline_dependencies(
        self, name: str, plan: StackPlan, namespace: Namespace, secure_keys: Mapping[str, pulumi.Input[str]]
    ) -> list[pulumi.Resource]:
        """Declare the secure keys, jars and connections that pipelines reference."""
        config = plan.config
        key_values = {key: secure_keys[key] for key in config.secure_keys}
        for key, secret in config.secret_manager_keys.items():
            _, project, _, secret_id = plan.names.get_secret_path(secret).split("/")
            key_values[key] = gcp.secretmanager.get_secret_version_output(
                project=project, secret=secret_id, opts=pulumi.InvokeOptions(parent=self)
            ).secret_data
        keys_and_jars: list[pulumi.Resource] = [
            SecureKey(
                f"{name}-{key}",
                namespace=namespace,
                name=key,
                value=value,
                adopt=key in config.adopt,
                opts=self.build_child_options(),
            )
            for key, value in key_values.items()
        ]
        keys_and_jars += [
            PluginJar(
                f"{name}-{artifact}",
                namespace=namespace,
                # Relative, so that the state does not depend on where the project is checked out.
                jar=Path(os.path.relpath(plan.root / jar.file)),
                name=artifact,
                version=jar.version,
                jdbc_driver=jar.jdbc_driver,
                jdbc_name=artifact if jar.jdbc_driver else None,
                adopt=artifact in config.adopt,
                opts=self.build_child_options(),
            )
            for artifact, jar in config.jars.items()
        ]
        return keys_and_jars + [
            Connection(
                f"{name}-{key}",
                namespace=namespace,
                name=key,
                plugin=connection.plugin,
                properties=connection.properties,
                artifact=connection.artifact.model_dump(exclude_none=True) if connection.artifact else None,
                adopt=key in config.adopt,
                opts=self.build_child_options(depends_on=keys_and_jars),
            )
            for key, connection in config.connections.items()
        ]
