import csv
import io
import json
import subprocess
from pathlib import Path

import pytest

from fusion_runtime.contract.staged_schema import FileLayout
from stack.errors import FusionError
from stack.scaffold.pipeline_generator import generate_pipeline
from stack.spec.yaml_file import read_yaml
from tests.support.corpus import CORPUS, requires_corpus
from tests.support.projects import FUSION, run_fusion

ORDERS = """\
Orders of the week;;;;
;;;;
Order No;Customer;Placed;Total (€);Zip
1;Zebulon Ltd;03.02.2026;1.234,56;01234
2;"Quillon; Sons";04.02.2026;12,5;54321
3;Zebulon Ltd;05.02.2026;;54321
"""


def test_generated_project_loads_file_and_contains_no_source_rows(tmp_path):
    (tmp_path / "Orders 2026.csv").write_text(ORDERS, encoding="utf-8-sig")
    command = [FUSION, "init", "--from", "Orders 2026.csv"]

    result_without_input = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True, check=False)
    assert result_without_input.returncode == 2
    assert "is the day or the month first in 03.02.2026?" in result_without_input.stderr
    assert "--dates day-first" in result_without_input.stderr
    subprocess.run(command, cwd=tmp_path, input=b"what\nday\n", capture_output=True, check=True)

    assert run_fusion(tmp_path, "run", "orders_2026", "Orders 2026.csv").returncode == 0
    assert list(csv.reader(io.StringIO(run_fusion(tmp_path, "query", "FROM orders_2026.orders_2026").stdout)))[:3] == [
        ["Order_No", "Customer", "Placed", "Total", "Zip"],
        ["1", "Zebulon Ltd", "2026-02-03", "1234.56", "01234"],
        ["2", "Quillon; Sons", "2026-02-04", "12.5", "54321"],
    ]
    assert run_fusion(tmp_path, "test").returncode == 0
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    search = ["git", "grep", "--untracked", "-l", "-e", "Zebulon", "-e", "54321", "-e", "Customer A"]
    matching_paths = subprocess.run(search, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
    assert [Path(path).parent.name for path in matching_paths] == ["samples", "tests"]
    assert not any(
        "Zebulon" in (tmp_path / path).read_text() or "54321" in (tmp_path / path).read_text()
        for path in matching_paths
    )


def test_second_pipeline_is_added_without_overwriting(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n1,x\n")
    run_fusion(tmp_path, "init", "project")
    config = (tmp_path / "project/Pulumi.dev.yaml").read_text()

    assert "add a to 'pipelines'" in run_fusion(tmp_path, "init", "project", "--from", "a.csv").stdout
    assert run_fusion(tmp_path, "init", "project").returncode == 2
    assert (tmp_path / "project/Pulumi.dev.yaml").read_text() == config
    assert read_yaml(tmp_path / "project/Pulumi.dev.yaml").data["config"]["project:pipelines"] == ["invoices"]
    assert run_fusion(tmp_path / "project", "check").stdout == "No errors in 2 pipelines.\n"


@requires_corpus
@pytest.mark.parametrize(
    ("path", "rows"), [("invoices/invoices.csv", 288), ("data/titanic.csv", 891), ("data/flights_small.csv", 15)]
)
def test_generated_pipeline_loads_all_rows_of_real_file(tmp_path, path, rows):
    assert run_fusion(tmp_path, "init", "--from", CORPUS / path).returncode == 0

    run = json.loads(run_fusion(tmp_path, "run", Path(path).stem, CORPUS / path, "--json").stdout)

    assert run["loaded"] == rows
    assert run["rejected"] == 0


def init_from_file(directory, name, text):
    (directory / name).write_text(text)
    return run_fusion(directory, "init", "project", "--from", name)


@pytest.mark.parametrize(
    ("name", "text", "expected_text"),
    [
        ("frame.csv", ",id,b\n0,17.0,x\n1,18.0,y\n", "id: long"),
        ("years.csv", "land,2021,2022\nx,1,2\n", "header: '2021'"),
        ("tabs.tsv", "a\tb\n1\t2\n", "upload: tabs/*.tsv"),
        ("fusion.csv", "a,b\n1,2\n", "table: data_fusion.data_fusion"),
        ("gaps.csv", "a,name\n" + "1,x\n" * 9 + "n/a,y\n", "a reads n/a as null, in 1 of its cells"),
        ("born.csv", "a,b\n25/12/85,x\n", "a has two-digit years"),
    ],
)
def test_file_variant_generates_spec_or_warning(tmp_path, name, text, expected_text):
    result = init_from_file(tmp_path, name, text)

    assert expected_text in result.stdout + next(tmp_path.glob("project/*/*/pipeline.yaml")).read_text()


@pytest.mark.parametrize(
    "text",
    [
        "Ada Lovelace,London\nAlan Turing,Wilmslow\n",
        "Ada Lovelace,Kansas City,36\nAlan Turing,Wilmslow,41\n",
        "Ada Lovelace,London,n/a\nAlan Turing,Wilmslow,41\n",
        "Ada Lovelace,1995,2001\nAlan Turing,1996,2002\n",
        "Ada Lovelace,London\n",
        "Boise,ID\nReno,NV\nSalem,OR\n",
    ],
)
def test_ambiguous_first_row_prompts_user(tmp_path, text):
    (tmp_path / "people.csv").write_text(text)

    with pytest.raises(FusionError, match="add one that names the columns"):
        generate_pipeline(tmp_path / "people.csv", FileLayout(()), {}, lambda option, question, choices: "data")


def test_nothing_is_written_until_header_is_confirmed(tmp_path):
    result_without_input = init_from_file(tmp_path, "pets.csv", "pet,owner\ncat,Ada\n")
    assert result_without_input.returncode == 2
    assert "--first-row header" in result_without_input.stderr
    assert not (tmp_path / "project").exists()

    assert run_fusion(tmp_path, "init", "project", "--from", "pets.csv", "--first-row", "header").returncode == 0


@pytest.mark.parametrize("title", ["", "Sales,,\n"])
def test_header_with_unnamed_column_is_detected(tmp_path, title):
    assert init_from_file(tmp_path, "sales.csv", f"{title}buyer,,amount\nAda,x,1\nAlan,y,2\n").returncode == 0

    assert run_fusion(tmp_path / "project", "run", "sales", tmp_path / "sales.csv").returncode == 0
    rows = run_fusion(tmp_path / "project", "query", "SELECT * FROM sales.sales ORDER BY 1").stdout
    assert rows == "buyer,column_2,amount\nAda,x,1\nAlan,y,2\n"
