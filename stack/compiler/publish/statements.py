"""Expressions and statement builders that the parts of the publishing script share."""

from collections.abc import Iterable
from string.templatelib import Template
from textwrap import indent

from fusion_runtime.contract.batch import BatchArgument, Outcome
from fusion_runtime.sql import join_templates, render_bigquery
from stack.compiler.models import TableName

EPOCH = t"CAST({BatchArgument.EPOCH.macro} AS INT64)"
TARGET = t"{BatchArgument.TARGET.macro}"


def build_temporary_table(name: str, query: Template) -> Template:
    return t"CREATE OR REPLACE TEMP TABLE {name:sql} AS\n{query}"


def build_if(*branches: tuple[Template, Iterable[Template]]) -> Template:
    """Build an IF statement from (condition, statements) pairs. BigQuery bills nothing for a skipped branch."""
    clauses = (t"{condition} THEN\n{_render_body(statements):sql}" for condition, statements in branches)
    return t"IF {join_templates('ELSEIF ', clauses)}END IF"


def build_block(statements: Iterable[Template]) -> Template:
    return t"BEGIN\n{_render_body(statements):sql}END"


def build_loaded_condition(condition: Template) -> Template:
    """Build the test that the batch's outcome is `loaded` and that `condition` holds in `fusion_verdict`."""
    return t"EXISTS (SELECT 1 FROM fusion_verdict WHERE outcome = {Outcome.LOADED} AND {condition})"


def build_sum(terms: Iterable[Template]) -> Template:
    return join_templates(" + ", list(terms) or [t"0"])


def build_row_count(table: TableName) -> Template:
    return t"(SELECT COUNT(*) FROM {table})"


def _render_body(statements: Iterable[Template]) -> str:
    return "".join(indent(f"{render_bigquery(statement)};\n", "  ") for statement in statements)
