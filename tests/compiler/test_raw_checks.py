"""`check` finds streaming plugins, misspellings and unresolved macros in raw stages."""

import json

import pytest

from stack.compiler.models import CompileTarget
from stack.compiler.project import check_project, compile_pipeline
from stack.importer.import_warnings import list_check_warnings
from tests.support.projects import collect_diagnostics, write_specs

HOURLY = {"schedule": "0 * * * *"}


def build_spec(plugin, **settings):
    sources = {"a": {"plugin": plugin, "columns": {"id": "long"}}}
    return json.dumps({"sources": sources, "sinks": [{"table": "shop.t", "mode": "append"}], **settings})


def build_source(**properties):
    return {"name": "GCSFile", "properties": properties}


def build_query_action(sql, sets_arguments="true"):
    plugin = {"name": "BigQueryExecute", "properties": {"sql": sql, "rowAsArguments": sets_arguments}}
    return {"actions": [{"when": "before", "plugin": plugin}]}


INVALID_SPECS = {
    "'streamingsource' is a type of real-time": build_spec({"name": "Kafka", "type": "streamingsource"}),
    "has the type streamingsource, not batchsource": build_spec({"name": "GoogleSubscriber"}),
    "has the type batchsink, not batchsource": build_spec({"name": "GCS"}),
    "did you mean 'batchsource'": build_spec({"name": "GCSFile", "type": "batchsorce"}),
    "did you mean 'Database'": build_spec({"name": "Databse", "artifact": {"name": "database-plugins"}}),
    "did you mean 'BigQueryTable'? For a plugin of another": build_spec({"name": "BigqueryTable"}),
    "did you mean 'google-cloud'": build_spec({"name": "GCSFile", "artifact": {"name": "google-clod"}}),
    "did you mean 'importQuery'": build_spec({"name": "Database", "properties": {"importQeury": "SELECT 1"}}),
    "did you mean 'path'": build_spec(build_source(pth="gs://b/a")),
    "did you mean 'format'": build_spec(build_source(fromat="csv")),
    "did you mean 'skipHeader'": build_spec(build_source(skipheader="true")),
    "did you mean 'fusion.day'": build_spec(build_source(path="${fusion.dya}")),
    "did you mean 'logicalStartTime'": build_spec(build_source(path="${logicalStarTime(yyyy)}")),
    "secure": build_spec(build_source(path="${logicalStartTime(${secure(key)})}")),
    "${day} has no value": build_spec(build_source(path="${day}"), **HOURLY),
    "no table of this spec is in that dataset": build_spec(build_source(path="${dataset.shp}"), **HOURLY),
    "${latest} has no value": build_spec(
        build_source(path="${latest}"), **HOURLY, **build_query_action("SELECT 1 AS newest FROM ${dataset.shop}.t")
    ),
    "${newest} has no value": build_spec(
        build_source(path="${newest}"), **HOURLY, **build_query_action("SELECT 1 AS newest", "false")
    ),
}
VALID_SPECS = [
    build_spec(build_source(path="${day}")),
    build_spec(build_source(path="${day}/${fusion.day}/${logicalStartTime(yyyy)}"), arguments={"day": "1"}, **HOURLY),
    build_spec(build_source(path="${newest}"), **HOURLY, **build_query_action("SELECT 1 AS newest")),
    build_spec(build_source(path="${newest}"), **HOURLY, **build_query_action("SELECT * FROM shop.t")),
    build_spec(
        build_source(path="${x}"), **HOURLY, actions=[{"when": "before", "plugin": {"name": "GCSArgumentSetter"}}]
    ),
    build_spec(build_source(addedInALaterVersion="true")),
    build_spec({"name": "Databse", "artifact": {"name": "other-plugins"}}),
    build_spec({"name": "Databse", "artifact": {"name": "database-plugins", "scope": "USER"}}),
    build_spec({"name": "Salesforce"}),
]


@pytest.mark.parametrize("expected_message", INVALID_SPECS)
def test_raw_stage_error_is_reported_once(tmp_path, expected_message):
    [(_, message)] = collect_diagnostics(tmp_path, orders=INVALID_SPECS[expected_message])

    assert expected_message in message


@pytest.mark.parametrize("spec", VALID_SPECS, ids=range(len(VALID_SPECS)))
def test_potentially_valid_raw_stage_is_accepted(tmp_path, spec):
    assert list(check_project(write_specs(tmp_path, orders=spec))) == ["orders"]


def test_undefined_argument_in_upload_pipeline_is_reported_with_line(tmp_path):
    spec = """\
        sources: {a: {upload: a/*.csv, columns: {id: long}}}
        sinks:
          - plugin:
              name: GCS
              properties:
                format: json
                path: gs://b/${region}
        """

    [(line, message)] = collect_diagnostics(tmp_path, orders=spec)

    assert line == 7
    assert "${region} has no value" in message


def test_dataset_macro_in_raw_stage_resolves_per_stack(tmp_path):
    action = build_query_action("SELECT 1 FROM ${dataset.shop}.t")
    spec = build_spec(build_source(), stacks={"dev": {"datasets": {"shop": "shop_dev"}}}, **action)

    pipeline = compile_pipeline(write_specs(tmp_path, orders=spec), "orders", CompileTarget(stack="dev"))

    assert "SELECT 1 FROM shop_dev.t" in json.dumps(pipeline.document)
    assert pipeline.route.undeclared_arguments == ()


def build_aggregating_spec(aggregates, sink, column="long"):
    plugin = {"name": "GroupByAggregate", "properties": {"groupByFields": "id", "aggregates": aggregates}}
    source = {"plugin": {"name": "BigQueryTable"}, "columns": {"id": "long", "v": column}}
    return json.dumps({"sources": {"a": source}, "steps": [{"name": "g", "plugin": plugin}], "sinks": [sink]})


TABLE_SINK = {"table": "shop.t", "mode": "replace"}
PLUGIN_DEFECTS = [
    ("t:Sum(v)", "long", "Sum(v) wraps around"),
    ("t:sumif(v):condition(id > 0)", "float", "SumIf(v) keeps about 7 digits"),
    ("n:Count(*),t:Stddev(v)", "double", "Stddev(v) loses precision"),
    ("t:Last(v)", "string", "Last(v) chooses an arbitrary row"),
    ("t:Count(v)", "decimal", "'v' is off by a power of ten"),
]


@pytest.mark.parametrize(("aggregates", "column", "defect"), PLUGIN_DEFECTS)
def test_plugin_defect_is_error_before_table_sink(tmp_path, aggregates, column, defect):
    [(_, message)] = collect_diagnostics(tmp_path, orders=build_aggregating_spec(aggregates, TABLE_SINK, column))

    assert defect in message


@pytest.mark.parametrize(("aggregates", "column", "defect"), PLUGIN_DEFECTS)
def test_plugin_defect_is_warning_in_imported_pipeline(tmp_path, aggregates, column, defect):
    spec = build_aggregating_spec(aggregates, {"plugin": {"name": "GCS"}}, column)

    [warning] = list_check_warnings(check_project(write_specs(tmp_path, orders=spec))["orders"])

    assert defect in warning


def test_raw_aggregator_may_sum_doubles(tmp_path):
    assert collect_diagnostics(tmp_path, orders=build_aggregating_spec("t:Sum(v),m:Max(v)", TABLE_SINK, "double")) == []
