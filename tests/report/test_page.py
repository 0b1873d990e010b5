import json
import re
from dataclasses import replace

import pytest

from fusion_runtime.ingest.rejects_csv import MASK
from stack.report.page import render_report
from stack.report.sources.workspace import open_workspace_source
from tests.support.projects import run_fusion
from tests.support.sample_project import HEADER, MARKUP, SPEC, SampleProject, extract_section_text, extract_text


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return SampleProject(tmp_path_factory.mktemp("shop")).load_orders()


@pytest.fixture(scope="module")
def page(project):
    return project.render_page()


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Total amount", "1,224.50"),
        ("Rows 5", "in shop.orders"),
        ("Rejected", "2 in the last run"),
        ("Rows by kind", f"5 rows toys 3 60% {MARKUP} 1 20% 1 other 1 20%"),
        ("Amount by kind", f"toys 1,190.50 {MARKUP} 30.00 empty 4.00"),
        ("Amount by day", "1 Jan 2024 1,000.50 2 Jan 2024 -10.00 3 Jan 2024 0"),
        ("Amount by day", "10 Jan 2024 230.00"),
        ("Amount by day", "Per day. Not shown: 1 row with no date."),
        ("Rows by email", "Not shown, because email is sensitive."),
        ("Top 2 by amount", f"1 toys {MASK} 1,000.50 2 toys {MASK} 200.00"),
        ("Rejects by reason", "amount == 0 1"),
        ("Recent runs", "Loaded 5 2"),
    ],
)
def test_section_shows_table_values(page, title, expected):
    assert expected in extract_section_text(page, title)


def test_graph_edges_show_row_counts(page):
    assert sorted(re.findall(r'class="count[^>]*>(\d+)<', page)) == ["2", "5", "7"]


def test_page_is_small_and_self_contained(page):
    assert len(page) < 30_000
    assert not re.search(r"<script|<img|<b>of|https?:|@import", page)


def test_rejected_cells_are_opt_in_and_sensitive_cells_are_masked(project, page):
    page_with_cells = project.render_page(include_cells=True)
    assert "unshared" not in page
    assert f"6 unshared {MASK}" in extract_section_text(page_with_cells, "Rejected rows")
    assert "example.com" not in page + page_with_cells


def test_reject_reasons_mask_quoted_cells(project):
    def run_query(sql):
        if "GROUP BY rule" not in sql:
            return data_source.run_query(sql)
        errors = {
            'For input string: "Ann\'s"': "ann's x",
            "For input string: 'b'": "b",
            "Bad value Cy in 'amount'": "cy",
        }
        return [
            {"rule": rule, "_rows": 1, "_all": 3, "_cells": json.dumps({"kind": cell, "amount": None})}
            for rule, cell in errors.items()
        ]

    with open_workspace_source(project.workspace, "orders") as data_source:
        text = extract_section_text(
            render_report(project.pipeline, replace(data_source, run_query=run_query)), "Rejects by reason"
        )
    assert f"For input string: {MASK} 2 Bad value {MASK} in 'amount' 1" in text


def test_pipeline_without_runs_shows_notice(tmp_path):
    assert "has not run yet" in extract_text(SampleProject(tmp_path).render_page())


def test_invalid_file_notice_precedes_previous_results(tmp_path):
    text = extract_text(SampleProject(tmp_path).load_orders().load_orders("id,kind\n1,a\n").render_page())
    assert re.search(r"did not load\. .*lacks columns 'email'.*Total amount 1,224.50", text)


def test_default_charts_omit_rare_and_sensitive_values(tmp_path):
    rows = "".join(f"{n},{'ab'[n % 2]},same@example.com,2024-01-01T0{n}:00:00,{n % 3 or ''}\n" for n in range(6))
    page = SampleProject(tmp_path, SPEC).load_orders(HEADER + rows).render_page()
    assert "Per hour" in extract_section_text(page, "Rows by day")
    assert "a 3 50% b 3 50%" in extract_section_text(page, "Rows by kind")
    assert "amount double 66.7%" in extract_section_text(page, "Columns")
    assert "example.com" not in page


def test_share_chart_with_negative_value_renders_as_bars(tmp_path):
    project = SampleProject(tmp_path, SPEC + "report: [{share: kind, value: amount}]").load_orders(
        HEADER + "1,a,,,5\n2,b,,,-1\n"
    )
    assert extract_section_text(project.render_page(), "Amount by kind") == "Amount by kind a 5.00 b -1.00"


@pytest.mark.parametrize(
    ("last_date", "period"),
    [("2024-12-31", "week"), ("2030-01-01", "month"), ("2100-01-01", "year"), ("9999-12-31", "100")],
)
def test_long_trend_is_aggregated_by_period(tmp_path, last_date, period):
    project = SampleProject(tmp_path, SPEC.replace("datetime", "date") + "report: [{trend: amount, over: day}]")
    page = project.load_orders(f"{HEADER}1,a,,2024-01-01,5\n2,a,,2024-01-02,6\n3,a,,{last_date},7\n").render_page()
    assert re.search(rf" 11\.00 .* 7\.00 .*Per {period}", extract_section_text(page, "Amount by day"))
    assert page.count("--y:") <= 120


def test_report_command_writes_page_and_prints_path(project, tmp_path):
    result = run_fusion(project.root, "report", "orders", "--output", tmp_path / "a" / "page.html")
    assert result.returncode == 0
    assert result.stdout.strip() == str(tmp_path / "a" / "page.html")
    assert "1,224.50" in (tmp_path / "a" / "page.html").read_text(encoding="utf-8")
