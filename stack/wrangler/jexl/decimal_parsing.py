"""BigDecimal's parsing and rounding of strings."""

from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import create_decimal_type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, make_null
from stack.wrangler.java.strings import normalize_digits

MAX_PRECISION = 38

# The condition for rounding away from zero, over the discarded digits without their trailing zeros.
ROUNDING_MODES = {
    "UP": "TRUE",
    "DOWN": "FALSE",
    "CEILING": "NOT {negative}",
    "FLOOR": "{negative}",
    "HALF_UP": "{discarded} >= '5'",
    "HALF_DOWN": "{discarded} > '5'",
    "HALF_EVEN": "{discarded} > '5' OR ({discarded} = '5' AND {truncated} % 2 = 1)",
    "UNNECESSARY": "NULL",
}
_NUMBER = r"^([+-]?)([0-9]*)\.?([0-9]*)(?:[eE]([+-]?[0-9]{1,9}))?$"
_OVERFLOW_REASON = f"a decimal has more than {MAX_PRECISION} digits"


class DecimalParser:
    def __init__(self, builder: RecipeBuilder, sql: str) -> None:
        self._builder, self._sql = builder, builder.bind_sql(sql)

    def parse_with_own_scale(self) -> Value:
        """Parse each value at its own scale. The result has a variant for each scale in the data."""
        _, digits, scale = self._split_number(self._sql)
        scale_rows = self._builder.run_probe_query(
            "SELECT DISTINCT scale FROM active_rows WHERE digits <> '' ORDER BY 1", scale=scale, digits=digits
        )
        self._builder.abort_if(
            f"{digits} <> '' AND {scale} NOT BETWEEN 0 AND {MAX_PRECISION - 1}", "a decimal's scale is out of range"
        )
        branches = []
        for (row_scale,) in scale_rows:
            if 0 <= row_scale < MAX_PRECISION:
                with self._builder.apply_guard(f"{scale} = {row_scale}"):
                    branches.append((f"{scale} = {row_scale}", self.parse_at_scale(row_scale, "DOWN", 0)))
        return self._builder.choose_value(
            branches, make_null(branches[0][1].type if branches else create_decimal_type(MAX_PRECISION, 0))
        )

    def parse_at_scale(self, scale: int, rounding: str, precision: int) -> Value:
        """Parse each value and round it to `scale`. The result is NULL where Java throws."""
        builder, type_ = self._builder, create_decimal_type(MAX_PRECISION, scale)
        # Most values need no rounding and have at most 18 digits, for which DuckDB's cast is exact and fast.
        integer_digit_count = min(18, precision or 18) - scale
        fast_result = "NULL"
        if integer_digit_count > 0:
            is_plain = f"regexp_full_match({self._sql}, '-?[0-9]{{1,{integer_digit_count}}}(\\.[0-9]{{0,{scale}}})?')"
            fast_result = builder.bind_sql(
                f"CASE WHEN {is_plain} THEN TRY_CAST({self._sql} AS DECIMAL(18,{scale})) END"
            )

        with builder.apply_guard(f"{fast_result} IS NULL AND {self._sql} IS NOT NULL"):
            exact_result = builder.compute_lazily(
                lambda: Value(self._round_to_scale(scale, rounding, precision), type_)
            ).sql
            return builder.bind_value(
                Value(
                    f"CASE WHEN {builder.guard} THEN {exact_result} ELSE {fast_result}::{get_duckdb_type(type_)} END",
                    type_,
                )
            )

    def _round_to_scale(self, scale: int, rounding: str, precision: int) -> str:
        builder = self._builder
        is_negative, digits, source_scale = self._split_number(f"CASE WHEN {builder.guard} THEN {self._sql} END")
        significant_digits = builder.bind_sql(f"CASE WHEN {digits} <> '' THEN ltrim({digits}, '0') END")
        integer_length = builder.bind_sql(
            f"CASE WHEN {significant_digits} = '' THEN 1 ELSE length({significant_digits}) - {source_scale} END"
        )
        target_length = builder.bind_sql(
            f"CASE WHEN {significant_digits} = '' THEN 0 ELSE {integer_length} + {scale} END"
        )
        is_in_range = f"{integer_length} <= {precision - scale}" if precision else "TRUE"
        builder.abort_if(f"{is_in_range} AND {target_length} > {MAX_PRECISION}", _OVERFLOW_REASON)
        length = builder.bind_sql(f"least(greatest({target_length}, 0), {MAX_PRECISION})::INT")
        truncated_value = builder.bind_sql(f"('0' || rpad({significant_digits}, {length}, '0'))::HUGEINT")
        discarded_digits = builder.bind_sql(
            f"rtrim(CASE WHEN {target_length} < 0 THEN '0' ELSE '' END || substr({significant_digits}, "
            f"{length} + 1), '0')"
        )
        rounds_up = ROUNDING_MODES[rounding].format(
            negative=is_negative, discarded=discarded_digits, truncated=truncated_value
        )
        unscaled_value = builder.bind_sql(
            f"{truncated_value} + CASE WHEN {discarded_digits} = '' THEN 0 ELSE ({rounds_up})::INT END"
        )
        builder.abort_if(f"{is_in_range} AND {unscaled_value} = {10**MAX_PRECISION}", _OVERFLOW_REASON)
        if precision:
            builder.abort_if(
                f"{is_in_range} AND length({unscaled_value}::VARCHAR) > {precision}", "rounding would change the scale"
            )
        sign = f"CASE WHEN {is_negative} THEN '-' ELSE '' END"
        padded_digits = builder.bind_sql(f"lpad({unscaled_value}::VARCHAR, {MAX_PRECISION}, '0')")
        text = f"{sign} || left({padded_digits}, {MAX_PRECISION - scale}) || '.' || right({padded_digits}, {scale})"
        return (
            f"(CASE WHEN {is_in_range} "
            f"THEN TRY_CAST({text} AS {get_duckdb_type(create_decimal_type(MAX_PRECISION, scale))}) END)"
        )

    def _split_number(self, sql: str) -> tuple[str, str, str]:
        """Return SQL for whether `sql` is negative, for its digits (empty if it is not a number), and for its scale."""
        builder = self._builder
        groups = "['sign', 'whole', 'fraction', 'exponent']"
        match = builder.bind_sql(f"regexp_extract({normalize_digits(builder, sql)}, '{_NUMBER}', {groups})")
        scale = f"length({match}.fraction) - coalesce(TRY_CAST({match}.exponent AS BIGINT), 0)"
        return f"({match}.sign = '-')", builder.bind_sql(f"{match}.whole || {match}.fraction"), builder.bind_sql(scale)
