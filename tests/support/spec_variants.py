"""Every shipped spec, and a spec for each kind of source, step and sink that they do not cover."""

from stack.compiler.project import compile_project
from tests.support.corpus import ROOT
from tests.support.projects import write_specs

COLUMNS = "{id: long, name: string, price: decimal, day: date, at: timestamp, ok: boolean}"
SPECS = {
    "formats": f"""
        sources:
          lines: {{upload: a/*.jsonl, format: jsonl, columns: {COLUMNS}}}
          stored: {{file: 'gs://elsewhere/a.parquet', format: parquet, columns: {COLUMNS}}}
        steps:
          - {{name: both, union: [lines, stored]}}
          - {{name: newest, deduplicate: id, keep: {{max: day}}}}
          - {{name: shown, select: [name, id as number]}}
          - distinct: name
        sinks:
          - {{from: both, files: all, format: json}}
          - {{from: both, files: tabs, format: csv, delimiter: "\\t"}}
          - {{from: shown, files: 'gs://elsewhere/shown', format: parquet}}
          - {{from: newest, table: d.newest, mode: upsert, key: id, partition_by: day, cluster_by: name}}
          - {{table: d.names, mode: append}}
        """,
    "direct": f"""
        sources: {{big: {{file: 'gs://elsewhere/big/*.csv', direct: true, columns: {COLUMNS}}}}}
        sinks: [{{table: d.big, mode: replace}}]
        """,
    "tables": """
        arguments: {least: 1}
        sources:
          view: {table: d.view, query: SELECT 1 AS id, columns: {id: long}}
          log: {file: log.txt, format: text, columns: {body: string}}
        steps:
          - {name: kept, filter: 'id >= ${least}'}
          - {name: parsed, from: log, wrangle: ['set-column :id body.length()', 'set-type :id long']}
          - join: {type: full, keys: {kept: id, parsed: id}}
        sinks: [{table: d.joined, mode: replace}]
        actions: [{sql: SELECT 1, when: before}, {sql: SELECT 2}]
        """,
}


def compile_spec_variants(directory):
    """Compile the shipped specs and `SPECS`, and return the pipelines that have CDAP JSON, by name."""
    pipelines = compile_project(ROOT) | compile_project(write_specs(directory, **SPECS))
    return {name: pipeline for name, pipeline in pipelines.items() if pipeline.document}
