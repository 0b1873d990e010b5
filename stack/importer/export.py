"""A Studio export, reduced to the parts that affect its behavior."""

from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Any

from stack.cdap.graph import Stage, StageType, read_graph
from stack.cdap.json_file import parse_json
from stack.errors import FusionError

MAX_STAGE_COUNT = 500

_DEFAULT_DESCRIPTION = "Data Pipeline Application"
_EDITOR_PROPERTIES = ("workspaceId",)
_GOOGLE_DEFAULTS = {"project": "auto-detect", "serviceAccountType": "filePath", "serviceFilePath": "auto-detect"}
_FALSE = "false"
# Studio writes these properties even when they have the plugin's default value.
_DEFAULT_PROPERTIES: dict[tuple[str, str], dict[str, str]] = {
    ("GCSFile", StageType.SOURCE): {
        **_GOOGLE_DEFAULTS,
        **dict.fromkeys(("copyHeader", "enableQuotedValues", "encrypted", "filenameOnly", "recursive"), _FALSE),
        **dict.fromkeys(("ignoreNonExistingFolders", "skipHeader"), _FALSE),
        "fileEncoding": "UTF-8",
    },
    ("GCS", StageType.SINK): {**_GOOGLE_DEFAULTS, "contentType": "application/octet-stream", "writeHeader": _FALSE},
    ("BigQueryTable", StageType.SOURCE): {**_GOOGLE_DEFAULTS, "enableQueryingViews": _FALSE},
    ("BigQueryTable", StageType.SINK): {
        **_GOOGLE_DEFAULTS,
        **dict.fromkeys(("allowSchemaRelaxation", "createPartitionedTable", "partitionFilterRequired"), _FALSE),
        "timePartitioningType": "DAY",
    },
    ("BigQueryExecute", StageType.ACTION): _GOOGLE_DEFAULTS,
    ("GCSMove", StageType.ACTION): {**_GOOGLE_DEFAULTS, "overwrite": _FALSE, "recursive": _FALSE},
    ("GCSDoneFileMarker", StageType.POST_ACTION): _GOOGLE_DEFAULTS,
    ("Wrangler", StageType.TRANSFORM): {"expressionLanguage": "jexl"},
    ("Joiner", StageType.JOINER): {"conditionType": "basic", "distributionEnabled": _FALSE},
}


@dataclass(frozen=True)
class StudioExport:
    name: str
    config: dict[str, Any]
    stages: tuple[Stage, ...]  # in topological order
    post_actions: tuple[Stage, ...]
    artifacts: dict[str, dict[str, Any]]
    ports: dict[tuple[str, str], str]
    description: str
    # An export has a schedule whether or not it is enabled. Only an instance reports that, and the preferences.
    is_scheduled: bool | None = None
    preferences: dict[str, str] = field(default_factory=dict)

    def list_consumers(self, name: str) -> list[Stage]:
        return [stage for stage in self.stages if name in stage.inputs]


def read_export(document: Any, default_name: str) -> StudioExport:
    if not isinstance(document, dict):
        raise FusionError("not a pipeline export: expected a JSON object")
    config: Any = document.get("config", document.get("configuration", document))
    config = parse_json(config) if isinstance(config, str) else config
    artifact = document.get("artifact")
    if isinstance(artifact, dict) and artifact.get("name") not in (None, "cdap-data-pipeline"):
        raise FusionError(f"only batch pipelines can be imported, and this one is a {artifact['name']}")
    graph = read_graph({"config": config})
    if not 0 < len(graph.stages) <= MAX_STAGE_COUNT:
        raise FusionError(f"the pipeline has {len(graph.stages)} stages, expected 1 to {MAX_STAGE_COUNT}")
    stages = {stage.name: _remove_default_properties(stage) for stage in graph.stages}
    sorter = TopologicalSorter({str(stage["name"]): stages[str(stage["name"])].inputs for stage in config["stages"]})
    stage_documents = [*config["stages"], *(config.get("postActions") or ())]
    descriptions = (document.get("description"), config.get("description"))
    return StudioExport(
        str(document.get("name") or default_name),
        config,
        tuple(stages[name] for name in sorter.static_order()),
        tuple(map(_remove_default_properties, graph.post_actions)),
        {
            str(stage_json["name"]): stage_json["plugin"]["artifact"]
            for stage_json in stage_documents
            if isinstance(stage_json["plugin"].get("artifact"), dict)
        },
        {
            (connection["from"], connection["to"]): str(port).lower() if key == "condition" else str(port)
            for connection in config.get("connections") or ()
            for key in ("port", "condition")
            if (port := connection.get(key)) is not None
        },
        next((text for text in descriptions if isinstance(text, str) and text not in ("", _DEFAULT_DESCRIPTION)), ""),
    )


def _remove_default_properties(stage: Stage) -> Stage:
    defaults = _DEFAULT_PROPERTIES.get((stage.plugin, stage.type), {})
    properties = {
        key: value
        for key, value in stage.properties.items()
        if key not in _EDITOR_PROPERTIES and defaults.get(key) != value
    }
    # The SQL precondition is read only where the expression language is SQL.
    if stage.plugin == "Wrangler" and "expressionLanguage" not in properties:
        properties = {key: value for key, value in properties.items() if (key, value) != ("preconditionSQL", _FALSE)}
    return replace(stage, properties=properties)
