"""The benchmark jobs: for each, a spec, its input, and the equivalent hand-written SQL."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import data
from tests.support.corpus import ROOT


@dataclass(frozen=True)
class Job:
    label: str
    pipeline: str
    files: dict[str, Path]  # by source name; the first is the primary source
    column_types: dict[str, str]  # of the primary source's columns that are read
    # Selects from `checked` (the valid typed rows) and from the other sources by name.
    result_sql: str
    table: str | None  # None where the result is a file
    totals_sql: str  # over the result; must be equal on every engine
    delimiter: str = ","
    rules: dict[str, str] = field(default_factory=dict)
    key: str | None = None  # of an upsert


_INVOICE_TYPES = dict.fromkeys(("id", "status_code", "invoice_number"), "long")
_INVOICE_TYPES |= {"item_category": "string", "channel": "string", "order_date": "day-first"}
_INVOICE_TYPES |= {"delivery_date": "day-first", "amount": "comma"}
_INVOICE_RULES = {"zero amount": "amount = 0", "no delivery date": "delivery_date IS NULL"}
_INVOICE_TOTALS = "count(*), sum(id), round(sum(amount)), max(order_date)::STRING"
_TRIP_TYPES = dict.fromkeys(data.build_trip_columns(), "double") | dict.fromkeys(
    ("pickup_datetime", "dropoff_datetime"), "datetime"
)
_TRIP_TYPES |= dict.fromkeys(("vendor_id", "rate_code", "store_and_fwd_flag", "payment_type"), "string")
_TRIP_TYPES |= dict.fromkeys(("passenger_count", "pickup_location_id", "dropoff_location_id"), "long")

# Ten directives and their SQL, repeated ten times; `#` is the repetition number.
_DIRECTIVE_TEMPLATES = {
    "copy :item_category :a#": "",
    "uppercase :a#": "",
    "find-and-replace :a# s/WARE/W#/g": "",
    "trim :a#": "trim(replace(upper(item_category), 'WARE', 'W#')) AS a#",
    "merge :a# :channel :b# '-'": "",
    "lowercase :b#": "",
    "fill-null-or-empty :b# 'none'": "coalesce(nullif(lower(concat(a#, '-', channel)), ''), 'none') AS b#",
    "set-column :x# amount * # + 0.5": "",
    "set-column :x# x# > 500 ? 500.0 : x#": "",
    "rename :x# :capped#": "least(amount * # + 0.5, 500) AS capped#",
}


def create_project(root: Path) -> Path:
    """Create a project with the shipped specs and `wide`, `long` and `upsert`."""
    specs_directory = root / "pipeline_specs"
    shutil.copytree(ROOT / "pipeline_specs", specs_directory, dirs_exist_ok=True)
    columns = ", ".join(f"{name}: {type_name}" for name, type_name in data.get_wide_column_types().items())
    wide_spec = (
        f"sources: {{wide: {{upload: wide.csv, columns: {{{columns}}}}}}}\nsinks: [{{table: d.wide, mode: replace}}]"
    )
    recipe = "".join(f'      - "{line}"\n' for line in _expand_templates(_DIRECTIVE_TEMPLATES))
    base_spec = (specs_directory / "invoices/pipeline.yaml").read_text().partition("report:")[0]
    long_spec = base_spec.replace("sinks:", f"{recipe}sinks:").replace("sales.invoices", "d.long")
    upsert_spec = base_spec.replace("mode: replace", "mode: upsert, key: id").replace("sales.invoices", "d.upsert")
    for name, text in (("wide", wide_spec), ("long", long_spec), ("upsert", upsert_spec)):
        (specs_directory / name).mkdir(exist_ok=True)
        (specs_directory / name / "pipeline.yaml").write_text(text)
    return root


def _expand_templates(templates) -> list[str]:
    return [template.replace("#", str(repetition)) for repetition in range(1, 11) for template in templates if template]


def create_invoices_job(
    directory: Path, row_count: int, label: str = "invoices", reject_ratio: float = 0.02, options: str = ""
) -> Job:
    path = directory / f"invoices-{row_count}-{reject_ratio}{'-quoted' * bool(options)}.csv"
    files = {
        "invoices": data.write_csv(
            path, data.build_invoice_columns(reject_ratio), row_count, f", DELIMITER ';'{options}"
        )
    }
    result = "SELECT * FROM checked"
    return Job(label, "invoices", files, _INVOICE_TYPES, result, "sales.invoices", _INVOICE_TOTALS, ";", _INVOICE_RULES)


def create_flights_job(directory: Path, row_count: int) -> Job:
    files = {
        "flights": data.write_csv(directory / f"flights-{row_count}.csv", data.build_flight_columns(), row_count),
        "airlines": data.write_csv(directory / "airlines.csv", data.build_airline_columns(), 300),
    }
    result = """SELECT Airline, Airline_code, Description AS Airline_name, count(Departure_schedule) AS Flight_count
        FROM checked JOIN airlines ON Airline = Code GROUP BY ALL"""
    types = {"Airline": "string", "Airline_code": "long", "Departure_schedule": "string"}
    return Job("flights", "flights", files, types, result, None, "count(*), sum(Flight_count), max(Airline_name)")


def create_taxi_job(directory: Path, row_count: int) -> Job:
    files = {
        "trips": data.write_csv(directory / f"trips-{row_count}.csv", data.build_trip_columns(), row_count),
        "zones": data.write_csv(directory / "zones.csv", data.build_zone_columns(), 263),
    }
    result = """SELECT checked.*, zone_name, borough FROM checked
        JOIN zones ON pickup_location_id = CAST(zone_id AS BIGINT) WHERE trip_distance > 0"""
    totals = "count(*), round(sum(total_amount)), max(zone_name), max(pickup_datetime)::STRING"
    return Job("taxi", "taxi", files, _TRIP_TYPES, result, "trips.trips_pickup_name", totals)


def create_wide_job(directory: Path, row_count: int) -> Job:
    """Create a job with as many cells as `invoices` has at `row_count` rows."""
    row_count = row_count * len(_INVOICE_TYPES) // data.WIDE_COLUMN_COUNT
    files = {"wide": data.write_csv(directory / f"wide-{row_count}.csv", data.build_wide_columns(), row_count)}
    totals = "count(*), sum(c195), round(sum(c196)), max(c197), max(c199)::STRING"
    return Job(
        f"200 columns, {row_count:,} rows",
        "wide",
        files,
        data.get_wide_column_types(),
        "FROM checked",
        "d.wide",
        totals,
    )


def create_long_recipe_job(directory: Path, row_count: int) -> Job:
    files = create_invoices_job(directory, row_count).files
    result = f"SELECT *, {', '.join(_expand_templates(_DIRECTIVE_TEMPLATES.values()))} FROM checked"
    totals = f"{_INVOICE_TOTALS}, max(a7), min(b10), round(sum(capped3))"
    return Job("100 directives", "long", files, _INVOICE_TYPES, result, "d.long", totals, ";", _INVOICE_RULES)


def create_upsert_job(directory: Path, row_count: int) -> Job:
    return replace(create_invoices_job(directory, row_count, "upsert"), pipeline="upsert", table="d.upsert", key="id")


TYPICAL_JOBS: dict[str, Callable[[Path, int], Job]] = {
    "invoices": create_invoices_job,
    "flights": create_flights_job,
    "taxi": create_taxi_job,
}
STRESS_JOBS: dict[str, Callable[[Path, int], Job]] = {
    "rejects": lambda directory, row_count: create_invoices_job(directory, row_count, "30% rejects", reject_ratio=0.3),
    "quoted": lambda directory, row_count: create_invoices_job(
        directory, row_count, "every cell quoted", options=", FORCE_QUOTE *"
    ),
    "wide": create_wide_job,
    "long": create_long_recipe_job,
    "upsert": create_upsert_job,
}
