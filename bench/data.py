"""Synthetic input files. Each cell is a hash of its row number, so a given size always produces the same file."""

from pathlib import Path

import duckdb

WIDE_COLUMN_COUNT = 200
_WIDE_TYPES = ("long", "double", "string", "string", "date")


def build_choice_sql(salt: int, *choices: str) -> str:
    return f"{list(choices)}[1 + {build_integer_sql(salt, len(choices))}]"


def build_integer_sql(salt: int, upper_bound: int) -> str:
    return f"(hash(i, {salt}) % {upper_bound})::BIGINT"


def build_amount_sql(salt: int, upper_bound: int, decimal_mark: str = ".") -> str:
    units, cents = build_integer_sql(salt, upper_bound), build_integer_sql(salt + 100, 100)
    return f"printf('%d{decimal_mark}%02d', {units} + 1, {cents})"


def build_timestamp_sql(salt: int, pattern: str) -> str:
    return f"strftime(TIMESTAMP '2023-01-01' + to_seconds({build_integer_sql(salt, 86400 * 730)}), '{pattern}')"


def build_invoice_columns(reject_ratio: float = 0.02) -> dict[str, str]:
    """Return the SQL of each column.

    Rejects are split evenly: a zero amount, no delivery date, an impossible date and an invalid integer.
    """
    fault_index = f"({build_integer_sql(9, 100_000)} / {100_000 * reject_ratio / 4})"
    return {
        "id": "i",
        "status_code": f"if(floor({fault_index}) = 3, '1.5', {build_choice_sql(1, '11', '12', '20')})",
        "invoice_number": f"500000000000 + {build_integer_sql(2, 10**9)}",
        "item_category": build_choice_sql(3, "Hardware", "Services", "Software"),
        "channel": build_choice_sql(4, "WEB", "Branch"),
        "order_date": f"if(floor({fault_index}) = 2, '31-02-2024 9:00', {build_timestamp_sql(5, '%d-%m-%Y %-H:%M')})",
        "delivery_date": f"if(floor({fault_index}) = 1, NULL, {build_timestamp_sql(6, '%d-%m-%Y %-H:%M')})",
        "amount": f"if(floor({fault_index}) = 0, '0', {build_amount_sql(7, 900, ',')})",
    }


def build_flight_columns() -> dict[str, str]:
    airport_columns = {
        name: build_choice_sql(n, "ORD", "ATL", "SEA", "DEN")
        for n, name in enumerate(("Arrival_airport", "Origin"), 20)
    }
    time_columns = {
        name: build_integer_sql(n, 2400) for n, name in enumerate(("Departure_actual", "Arrival_actual", "Delay"), 30)
    }
    return {
        "Date": build_timestamp_sql(1, "%Y/%-m/%-d"),
        "Airline": f"'A' || {build_integer_sql(2, 320)}",
        "Airline_code": f"20000 + {build_integer_sql(2, 320)}",
        **airport_columns,
        **time_columns,
        "Departure_schedule": f"nullif({build_integer_sql(3, 2400)}, 7)",
        "Longitude": build_amount_sql(4, 170),
        "Latitude": build_amount_sql(5, 80),
    }


def build_airline_columns() -> dict[str, str]:
    return {"Code": "'A' || i", "Description": "'Airline, number ' || i"}


def build_trip_columns() -> dict[str, str]:
    amounts = ("fare_amount", "extra", "mta_tax", "tip_amount", "tolls_amount", "imp_surcharge", "total_amount")
    return {
        "vendor_id": build_choice_sql(1, "1", "2"),
        "pickup_datetime": build_timestamp_sql(2, "%Y-%m-%dT%H:%M:%S"),
        "dropoff_datetime": build_timestamp_sql(3, "%Y-%m-%dT%H:%M:%S"),
        "passenger_count": build_integer_sql(4, 6),
        "trip_distance": f"{build_integer_sql(5, 200)} / 10",
        "rate_code": "1",
        "store_and_fwd_flag": build_choice_sql(6, "N", "Y"),
        "payment_type": build_choice_sql(7, "1", "2"),
        **{name: build_amount_sql(salt, 60) for salt, name in enumerate(amounts, 10)},
        "pickup_location_id": build_integer_sql(8, 270),
        "dropoff_location_id": build_integer_sql(9, 270),
    }


def build_zone_columns() -> dict[str, str]:
    return {"zone_id": "i", "zone_name": "'Zone ' || i", "borough": build_choice_sql(1, "North", "South")}


def get_wide_column_types() -> dict[str, str]:
    return {f"c{n}": _WIDE_TYPES[n % len(_WIDE_TYPES)] for n in range(WIDE_COLUMN_COUNT)}


def build_wide_columns() -> dict[str, str]:
    def build_cell_sql(salt: int, type_name: str) -> str:
        cells = {
            "long": build_integer_sql(salt, 10**6),
            "double": build_amount_sql(salt, 900),
            "date": build_timestamp_sql(salt, "%Y-%m-%d"),
        }
        return cells.get(type_name, f"'w' || {build_integer_sql(salt, 5000)}")

    return {
        name: build_cell_sql(salt, type_name) for salt, (name, type_name) in enumerate(get_wide_column_types().items())
    }


def write_csv(path: Path, columns: dict[str, str], row_count: int, options: str = "") -> Path:
    if not path.exists():
        cells = ", ".join(f'{cell} AS "{name}"' for name, cell in columns.items())
        temporary_path = path.with_suffix(".partial")
        query = f"SELECT {cells} FROM range(1, {row_count + 1}) AS numbers(i)"
        sql = f"COPY ({query}) TO '{temporary_path}' (FORMAT csv{options})"
        with duckdb.connect() as db:
            db.execute(f"SET enable_progress_bar = false; {sql}")
        temporary_path.rename(path)
    return path
