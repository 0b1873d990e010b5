"""Quotes, macros, SQL and HTML in a file's name, header and cells stay text from the upload to the report."""

import csv
import io
import json
from html import unescape

from fusion_runtime.cdap.client import CdapClient

TEXT = "'\"`; DROP TABLE shop.orders; -- ${secure(k)} {0} {{7*7}} %s \\<script>alert(1)</script>,*"
SPEC = f"""
sources:
  orders:
    upload: orders/**
    columns: {{id: long, note: {{header: {json.dumps(TEXT)}}}}}
sinks: [{{table: shop.orders, mode: append}}]
rejects: {{max_share: 0.9}}
report: [{{share: note}}, {{bars: note}}, {{rows: [id, note]}}]
"""


def format_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def test_special_characters_stay_literal_from_upload_to_report(stack_factory):
    stack, name = stack_factory({"orders": SPEC}).deploy(), f"orders/{TEXT}.csv"
    stack.upload_file(name, format_csv(["id", TEXT, f"{TEXT} too"], [1, TEXT, ""], [TEXT, TEXT, ""]))
    stack.run_until_idle()

    [status] = stack.run_fusion("status", "orders", "--json").json
    assert [(file["name"], file["fate"], file["rejected"]) for file in status["files"]] == [(name, "loaded", 1)]
    assert name in stack.run_fusion("status").stdout

    [run] = CdapClient(stack.cdap.endpoint).list_runs("orders")
    assert "DROP" not in json.dumps(run.arguments) + " ".join(stack.storage.list_names(stack.state_bucket, ""))

    rejects = stack.run_fusion("rejects", "orders", "--stack", "dev", "--file", name).stdout
    [reject] = csv.DictReader(io.StringIO(rejects))
    # A spreadsheet could parse "; --" as a formula, so it is escaped with an apostrophe until it is uploaded again.
    assert [reject[column].replace(";' --", "; --") for column in ("id", "note", "_file")] == [TEXT, TEXT, name]

    stack.upload_file("orders/mended.csv", format_csv(reject, (reject | {"id": "2"}).values()))
    stack.run_until_idle()
    assert stack.run_fusion("report", "orders", "--stack", "dev", "--output", "page.html").exit_code == 0
    page = (stack.root / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert unescape(page).count(TEXT) == 4  # the share chart, the bar chart and two rows
