"""A sample project for report tests, and functions that extract the visible text of a page."""

import re
from html import unescape

from stack.local.run import run_pipeline
from stack.local.workspace import Workspace
from stack.report.page import render_report
from stack.report.sources.workspace import open_workspace_source
from tests.support.projects import compile_spec

MARKUP = "<img src=x onerror=document.title=1></td>&amp;"
SPEC = """
description: Orders <b>of</b> the shop.
sources:
  orders:
    upload: orders/*.csv
    columns:
      id: long
      kind: string
      email: {sensitive: true}
      day: datetime
      amount: double
steps:
  - wrangle:
      - send-to-error amount == 0
sinks:
  - {table: shop.orders, mode: replace}
"""
CHARTS = """
report:
  - {total: amount}
  - {share: kind, limit: 2}
  - {trend: amount, over: day}
  - {bars: kind, value: amount}
  - {bars: email}
  - {rows: [id, kind, email, amount], value: amount, limit: 2}
"""
HEADER = "id,kind,email,day,amount\n"
ORDERS = (
    f"{HEADER}1,toys,ann@example.com,2024-01-01T10:00:00,1000.5\n2,toys,bob@example.com,2024-01-10T00:00:00,200\n"
    f"3,{MARKUP},,2024-01-10T09:00:00,30\n4,,,,4\n5,toys,,2024-01-02T00:00:00,-10\n"
    "6,unshared,cy@example.com,2024-01-01T00:00:00,0\n7,short,di@example.com\n"
)


class SampleProject:
    def __init__(self, root, spec=SPEC + CHARTS):
        self.root, self.pipeline, self.workspace = root, compile_spec(root, spec), Workspace(root / ".fusion")

    def load_orders(self, text=ORDERS):
        (file := self.root / "orders.csv").write_text(text, encoding="utf-8")
        run_pipeline(self.pipeline, self.workspace, {"orders": file})
        return self

    def render_page(self, **options):
        with open_workspace_source(self.workspace, "orders") as data_source:
            return render_report(self.pipeline, data_source, **options)


def extract_text(html):
    return " ".join(unescape(re.sub(r"(?s)<head>.*</head>|<[^>]*>", " ", html)).split())


def extract_section_text(html, title):
    return next(text for part in html.split("<section")[1:] if (text := extract_text("<" + part)).startswith(title))
