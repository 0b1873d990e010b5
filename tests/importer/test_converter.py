import json
import random

import pytest

from fusion_runtime.contract.runtime_arguments import validate_arguments
from stack.compiler.project import compile_pipeline
from stack.errors import FusionError
from stack.importer.converter import import_export, import_file
from stack.importer.export import read_export
from tests.support.corpus import CORPUS, SHARED, requires_corpus
from tests.support.projects import run_fusion
from tests.support.spec_variants import compile_spec_variants
from tests.support.studio_exports import (
    PEOPLE_SCHEMA,
    assert_round_trip,
    build_export,
    build_schema,
    build_sink,
    build_source,
    build_stage,
    build_wrangler,
)


@requires_corpus
def test_corpus_exports_round_trip(tmp_path):
    reference = json.loads((SHARED / "reference/plugin-properties.json").read_text())
    defaults = {
        key: {n: rule["default"] for n, rule in definition["properties"].items()}
        for key, definition in reference.items()
    }
    paths = sorted(CORPUS.glob("pipelines/*.json"))

    for path in paths:
        spec = json.dumps(assert_round_trip(tmp_path / path.stem, json.loads(path.read_bytes()), defaults))
        assert not any(
            key in spec for key in ("hashKey", "_uiPosition", '"outputSchema":', '"inputSchema":', "workspaceId")
        )
    assert len(paths) == 25


def test_stages_use_short_form_without_repeated_schema(tmp_path):
    spec = assert_round_trip(
        tmp_path,
        build_export(
            build_source(),
            build_wrangler("clean up", directives="trim :name\n\nuppercase name", workspaceId="x"),
            build_stage("each", "Deduplicate", "batchaggregator", uniqueFields="name", filterOperation="id:Max"),
            build_stage("narrow", "Projection", "transform", keep="id,name", rename="name:who"),
            build_stage("count", "GroupByAggregate", "batchaggregator", groupByFields="who", aggregates="n:Count(id)"),
            build_sink(schema=build_schema(who=["string", "null"], n="long")),
        ),
    )

    assert spec["sources"]["in"]["columns"] == {"id": "long", "name": "string"}
    assert spec["steps"] == [
        {"name": "clean up", "wrangle": "trim :name\nuppercase name\n", "on_error": "fail-pipeline"},
        {"name": "each", "deduplicate": ["name"], "keep": {"max": "id"}},
        {"name": "narrow", "select": ["id", "name as who"]},
        {"name": "count", "group_by": ["who"], "aggregate": {"n": "Count(id)"}},
    ]
    assert spec["sinks"][0]["plugin"]["same_schema"] is True


@pytest.mark.parametrize(("null_keys", "form"), [("false", "join"), ("true", "plugin")])
def test_join_uses_short_form_only_if_equivalent(tmp_path, null_keys, form):
    properties = {"joinKeys": "a.id = b.id", "selectedFields": "a.id as id,a.name as name,b.name as other"}
    joiner = build_stage("j", "Joiner", "batchjoiner", requiredInputs="a", joinNullKeys=null_keys, **properties)

    spec = assert_round_trip(
        tmp_path,
        build_export(build_source("a"), build_source("b"), joiner, build_sink(), edges=[*["aj", "bj"], ("j", "out")]),
    )

    assert form in spec["steps"][0]


ACTIONS = {name: build_stage(name, "BigQueryExecute", "action", sql="SELECT '${day}'\n-- x") for name in "xyz"}
SPLITTER = build_stage("s", "NullFieldSplitter", "splittertransform", field="name")
NESTED_SCHEMA = build_schema(
    tags={"type": "map", "keys": "string", "values": "string"}, at={"type": "long", "logicalType": "timestamp-millis"}
)
EXPORT_VARIANTS = {
    "only the config": build_export(build_source(), build_sink())["config"],
    "no engine": build_export(build_source(), build_sink(), engine="mapreduce"),
    "a macro for a schema": build_export(
        build_source(schema="${s}"), build_wrangler(schema="${s}"), build_sink(schema="${s}")
    ),
    "a macro in a recipe": build_export(build_source(), build_wrangler(directives="drop :${column}"), build_sink()),
    "a recipe that cannot run": build_export(
        build_source(), build_wrangler(directives="derive-column name: x"), build_sink()
    ),
    "null first": build_export(build_source(), build_wrangler(schema=build_schema(id=["null", "long"])), build_sink()),
    "types that columns lack": build_export(build_source(schema=NESTED_SCHEMA), build_sink(schema=NESTED_SCHEMA)),
    "an implicit union": build_export(
        build_source("a"), build_source("b"), build_wrangler(), build_sink(), edges=["aw", "bw", ("w", "out")]
    ),
    "a fan-out": build_export(build_source("a"), build_sink("b"), build_sink("c"), edges=["ab", "ac"]),
    "ports": build_export(
        build_source("a"),
        SPLITTER,
        build_wrangler(),
        build_sink("b"),
        build_sink("c"),
        edges=["as", ("s", "w", {"port": "Null"}), "wb", ("s", "c", {"port": "Non-null"})],
    ),
    "an error edge": build_export(
        build_source("a"),
        build_wrangler(**{"on-error": "send-to-error-port"}),
        build_stage("e", "ErrorCollector", "errortransform"),
        build_sink("b"),
        build_sink("c", schema=PEOPLE_SCHEMA),
        edges=["aw", "wb", "we", "ec"],
    ),
    "actions before and after": build_export(ACTIONS["x"], build_source(), build_sink(), ACTIONS["y"], ACTIONS["z"]),
    "parallel actions": build_export(
        ACTIONS["x"], ACTIONS["y"], build_source("a"), build_sink("b"), edges=["xa", "ya", "ab"]
    ),
    "only an action": build_export(
        ACTIONS["x"], postActions=[build_stage("mail", "Email", "postaction", to="a@example.com")]
    ),
    "a condition": build_export(
        build_stage("c", "Conditional", "condition", expression="true"),
        build_source("a"),
        build_sink("b"),
        ACTIONS["x"],
        edges=[("c", "a", {"condition": True}), ("c", "x", {"condition": False}), "ab"],
    ),
    "names that differ by case": build_export(build_source("File"), build_sink("file")),
    "special characters": build_export(
        build_source("a: 'b' #c"), build_sink("007", path="", suffix="null", delimiter="\t", note=" a\n\n b ")
    ),
}


@pytest.mark.parametrize("variant", EXPORT_VARIANTS)
def test_export_variants_round_trip(tmp_path, variant):
    assert assert_round_trip(tmp_path, EXPORT_VARIANTS[variant])


def test_compiled_json_round_trips(tmp_path):
    for name, pipeline in compile_spec_variants(tmp_path / "kinds").items():
        if name in ("flights", "tables"):
            defaults = {"BigQueryTable-batchsink": {"allowSchemaRelaxation": "false"}}
            assert assert_round_trip(tmp_path / name, pipeline.document, defaults)["sources"]


def test_mutated_export_never_crashes_importer():
    generator = random.Random(1)
    invalid_values = [
        None,
        1,
        1.5,
        True,
        "",
        "x",
        "${",
        "{",
        '{"fields": 1}',
        '{"fields": [{}]}',
        "[1]",
        [],
        {},
        [1],
        {"a": []},
    ]
    invalid_values += ['{"fields": [{"name": "a", "type": {"logicalType": "decimal", "precision": 1e999}}]}']
    outcomes = set()
    for _ in range(300):
        document = json.loads(json.dumps(generator.choice(list(EXPORT_VARIANTS.values()))))
        locations, pending = [], [document]
        while pending:
            container = pending.pop()
            for key in container if isinstance(container, dict) else range(len(container)):
                locations.append((container, key))
                pending += [container[key]] if isinstance(container[key], dict | list) else []
        container, key = generator.choice(locations)
        container[key] = generator.choice(invalid_values)
        try:
            outcomes.add(bool(import_export(read_export(document, "p")).text))
        except FusionError:
            outcomes.add(False)

    assert outcomes == {True, False}


def test_unpaired_surrogate_is_rejected(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(build_export(build_source(), build_sink()) | {"name": "\ud800"}))

    with pytest.raises(FusionError, match="not valid JSON"):
        import_file(tmp_path / "a.json")


def test_name_description_and_concurrency_are_preserved(tmp_path):
    document = build_export(build_source(), build_sink(), maxConcurrentRuns=3) | {
        "name": "01_load",
        "description": "First of the night",
    }

    assert_round_trip(tmp_path, document)

    compiled_document = compile_pipeline(tmp_path, "01_load").document
    assert compiled_document["description"] == "First of the night"
    assert compiled_document["config"]["maxConcurrentRuns"] == 3


def test_macros_without_default_become_runtime_arguments(tmp_path):
    assert_round_trip(
        tmp_path,
        build_export(build_source(path="${folder}/${logicalStartTime(yyyy)}"), build_sink(password="${secure(k)}")),
    )

    route = compile_pipeline(tmp_path, "p").route

    assert validate_arguments({"folder": "gs://b/in"}, route.argument_defaults) == []
    assert "it has folder" in validate_arguments({"foldr": "x"}, route.argument_defaults)[0]
    assert route.arguments == ()


def test_misevaluated_expression_is_preserved_with_warning(tmp_path):
    document = build_export(
        build_source(), build_wrangler(directives="trim :name\nfilter-row exp:{id =~ [1, 2]} false"), build_sink()
    )

    [step] = assert_round_trip(tmp_path, document)["steps"]

    assert "id =~ [1, 2]" in step["wrangle"]
    [warning] = [warning for warning in import_export(read_export(document, "p")).warnings if "line 2" in warning]
    assert warning.endswith("write id =~ [1L, 2L]")
    check_result = run_fusion(tmp_path, "check")
    assert check_result.returncode == 0
    assert check_result.stderr == f"warning: p: {warning}\n"


def test_secret_inside_macro_gets_warning():
    document = build_export(build_source(path="${path_${secure(tenant)}}"), build_sink())

    warnings = import_export(read_export(document, "p")).warnings

    assert "in: CDAP does not allow ${secure(...)} inside another macro" in warnings
