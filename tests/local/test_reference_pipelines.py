import csv
import json
import shutil
from pathlib import Path

from stack.compiler.project import compile_pipeline
from stack.local.typed_input import format_lookup_jsonl
from tests.support.corpus import CORPUS, ROOT, requires_corpus

DATA_DIRECTORY = CORPUS / "data"


def test_shipped_data_tests_pass(fusion):
    shutil.copytree(ROOT / "pipeline_specs", fusion.root / "pipeline_specs", dirs_exist_ok=True)
    result = fusion("test")
    assert result.exit_code == 0, result.stdout + result.stderr
    assert all(f"ok    {name}:" in result.stdout for name in ("invoices", "titanic", "flights", "taxi", "customers"))


def test_lookup_file_is_formatted_as_typed_jsonl():
    zones = next(source for source in compile_pipeline(ROOT, "taxi").sources if source.name == "zones")
    assert json.loads(format_lookup_jsonl(zones).splitlines()[2]) == {
        "zone_id": 3,
        "zone_name": "Market, East",
        "borough": "Centre",
    }


@requires_corpus
def test_invoices_matches_reference_totals(fusion):
    fusion.copy_shipped_spec("invoices")
    run = fusion("run", "invoices", CORPUS / "invoices" / "invoices.csv", "--json").json
    assert run["loaded"] == 249
    assert run["rejected"] == 39
    assert sorted(run["stages"][1]["rules"].values()) == [15, 24]
    assert fusion.query("SELECT ROUND(SUM(amount), 2) FROM sales.invoices") == ["22753.92"]
    by_category = fusion.query("SELECT item_category, COUNT(*) FROM sales.invoices GROUP BY 1 ORDER BY 1")
    assert by_category == ["Hardware,114", "Services,90", "Software,45"]


@requires_corpus
def test_titanic_preserves_all_names(fusion):
    fusion.copy_shipped_spec("titanic")
    assert fusion("run", "titanic", DATA_DIRECTORY / "titanic.csv", "--json").json["loaded"] == 891
    with (DATA_DIRECTORY / "titanic.csv").open(newline="") as file:
        names = [row["Name"] for row in csv.DictReader(file)]
    assert fusion.query("SELECT Name FROM demo.titanic ORDER BY PassengerId") == names


@requires_corpus
def test_flights_writes_tutorial_counts_to_dated_directory(fusion):
    fusion.copy_shipped_spec("flights")
    run = fusion(
        "run",
        "flights",
        DATA_DIRECTORY / "flights_small.csv",
        "--input",
        f"airlines={DATA_DIRECTORY}/airlines.csv",
        "--json",
    ).json
    [output_path] = map(Path, run["outputs"])
    assert output_path.parts[-4:-2] == ("flights", run["started_at"][:10])
    assert list(csv.reader(output_path.read_text().splitlines())) == [
        ["Airline", "Airline_code", "Airline_name", "Flight_count"],
        ["EV", "20366", "ExpressJet Airlines Inc.", "10"],
        ["YV", "20378", "Mesa Airlines Inc.", "5"],
    ]
    assert run["loaded"] == 2


@requires_corpus
def test_taxi_join_count_matches_each_zone_file(fusion):
    fusion.copy_shipped_spec("taxi")
    trips = DATA_DIRECTORY / "nyc_tlc_yellow_trips_2018_subset_1.csv"
    for zones, expected_count in (("taxi_zones.csv", 9787), ("taxi_zone_lookup.csv", 9933)):
        assert (
            fusion("run", "taxi", trips, "--input", f"zones={DATA_DIRECTORY / zones}", "--json").json["loaded"]
            == expected_count
        )
        assert fusion.query("SELECT COUNT(*) FROM trips.trips_pickup_name") == [str(expected_count)]
    assert fusion.query("SELECT COUNT(*) FROM trips.zone_id_mapping") == ["265"]
