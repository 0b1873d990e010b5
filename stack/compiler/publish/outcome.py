"""The statements of the publishing script that determine a batch's outcome. They write only temporary tables."""

from collections.abc import Iterator
from fractions import Fraction
from string.templatelib import Template

from fusion_runtime.contract.batch import BatchArgument, Outcome
from fusion_runtime.contract.staged_schema import UPLOAD_COLUMN, UPLOAD_ID_LENGTH
from fusion_runtime.sql import join_templates
from stack.compiler.publish.config import PublishConfig
from stack.compiler.publish.partitions import build_partition_check
from stack.compiler.publish.statements import EPOCH, TARGET, build_row_count, build_sum, build_temporary_table
from stack.compiler.publish.upsert import build_duplicate_key_tables
from stack.compiler.stages.direct import IS_FRAGMENT, MARKED_LINE_SCHEMA
from stack.compiler.stages.sinks import TableOutput
from stack.spec.stages import MIN_GUARDED_ROW_COUNT


def build_outcome_statements(config: PublishConfig) -> Iterator[Template]:
    """Build the statements that create `fusion_files`, with one row per file, and `fusion_verdict`, with one row."""
    yield build_temporary_table("fusion_files", _build_files_query(config))
    yield from build_duplicate_key_tables(config.upsert_outputs)
    yield build_temporary_table("fusion_verdict", _build_outcome_query(config))
    for output in config.table_outputs:
        yield from build_partition_check(output)


def _build_files_query(config: PublishConfig) -> Template:
    threshold, route = config.reject_threshold, config.pipeline_config
    reject_queries = [
        t"SELECT {UPLOAD_COLUMN:sql} FROM {rejects.staging_table}" for rejects in config.rejects if rejects.is_from_file
    ]
    rejects_query = join_templates(" UNION ALL ", reject_queries or [t"SELECT '' AS {UPLOAD_COLUMN:sql}"])
    is_over_threshold = _build_ratio_condition(t"rejected", t"records", threshold.max_share)
    if threshold.max_rows is not None:
        is_over_threshold += t" OR rejected > {threshold.max_rows}"
    is_duplicate = is_loaded = t"FALSE"
    if route.appends:
        from_epoch = t"{config.from_loaded_files} AND epoch = {EPOCH} AND digest != ''"
        # `byte_digest` has up to two SHA-256 digests, joined by a dot, under which 0.2.0 may have recorded the content.
        digests = (t"digest", t"SUBSTR(byte_digest, 1, 64)", t"SUBSTR(byte_digest, 66)")
        is_duplicate = join_templates("\n    OR ", (t"{digest} IN (SELECT digest {from_epoch})" for digest in digests))
        # With a sink that overwrites, duplicate content loads again, unless it is a version of the same upload.
        version = t"CONCAT(SUBSTR(upload, 1, {UPLOAD_ID_LENGTH}), digest)"
        is_skipped = t"is_duplicate" if route.skips_duplicates else t"{version} IN (SELECT {version} {from_epoch})"
        is_loaded = t"upload IN (SELECT upload {from_epoch})\n    OR {is_skipped}"
    files = BatchArgument.FILES.macro
    return t"""SELECT *, CASE
  WHEN {is_loaded} THEN {Outcome.ALREADY_LOADED}
  WHEN {is_over_threshold} THEN {Outcome.OVER_BUDGET} END AS fault
FROM (
  SELECT upload, digest, absent, records, COALESCE(n, 0) AS rejected,
    ({is_duplicate}) AS is_duplicate
  FROM (
    SELECT part[SAFE_OFFSET(0)] AS upload, CAST(part[SAFE_OFFSET(1)] AS INT64) AS records,
      part[SAFE_OFFSET(2)] AS digest, part[SAFE_OFFSET(3)] AS byte_digest, part[SAFE_OFFSET(4)] AS absent
    FROM (SELECT SPLIT(item, ':') AS part FROM UNNEST(SPLIT({files}, ',')) AS item WHERE item != '-')
  ) AS listed
  LEFT JOIN (
    SELECT {UPLOAD_COLUMN:sql}, COUNT(*) AS n FROM ({rejects_query}) GROUP BY {UPLOAD_COLUMN:sql}
  ) AS refused ON {UPLOAD_COLUMN:sql} = upload
)"""


def _build_outcome_query(config: PublishConfig) -> Template:
    main_source = next((source.name for source in config.pipeline_config.sources[:1] if source.kind != "direct"), "")
    main_counts = [
        build_row_count(rejects.staging_table) for rejects in config.rejects if rejects.primary_source == main_source
    ]
    side_counts = [
        build_row_count(rejects.staging_table) for rejects in config.rejects if rejects.primary_source != main_source
    ]
    side_record_counts = [
        t"COALESCE(SUM(IF(digest = '', records, 0)), 0)",
        *(t"(SELECT COALESCE(SUM(records), 0) FROM {table})" for table in config.row_count_tables),
    ]
    fragment_counts = [
        t"(SELECT COUNT({IS_FRAGMENT.name:sql}) FROM {rejects.staging_table})"
        for rejects in config.rejects
        if rejects.schema == MARKED_LINE_SCHEMA
    ]
    output_counts = [
        t"(SELECT COUNT(*) FROM {output.staging_table}{config.build_new_rows_filter(output)})"
        for output in config.table_outputs
    ]
    cases = (t"WHEN {condition} THEN {outcome}" for condition, outcome in _iter_outcome_cases(config))
    return t"""SELECT *, CASE
  {join_templates("\n  ", cases)}
  ELSE {Outcome.LOADED} END AS outcome
FROM (
  SELECT COUNT(CASE WHEN batch = {BatchArgument.BATCH.macro} THEN 1 END) > 0 AS is_repeat,
    COALESCE(MAX(IF(is_shadow, NULL, epoch)), 0) AS live_epoch,
    MAX(IF(is_shadow, NULL, finished_at)) AS last_live_load_at,
    MIN(IF(is_shadow AND epoch = {EPOCH}, finished_at, NULL)) AS first_shadow_load_at,
    COUNT(CASE WHEN epoch = {EPOCH} AND newest > {BatchArgument.NEWEST.macro} THEN 1 END) > 0 AS is_stale
  {config.from_loads} AND outcome = {Outcome.LOADED}
) AS history
CROSS JOIN (
  SELECT COUNT(*) AS files, COUNT(CASE WHEN digest != '' THEN fault END) AS faulty,
    COUNT(CASE WHEN fault = {Outcome.OVER_BUDGET} THEN 1 END) AS over_budget,
    COUNT(CASE WHEN fault = {Outcome.ALREADY_LOADED} THEN 1 END) AS repeated,
    COALESCE(SUM(IF(digest != '', records, 0)), 0) AS main_records,
    {build_sum(side_record_counts)} AS side_records
  FROM fusion_files
) AS batch_files
CROSS JOIN (
  SELECT {build_sum(main_counts)} AS main_rejected,
    {build_sum(side_counts)} AS side_rejected,
    {build_sum(fragment_counts)} AS fragments,
    {build_sum(output_counts)} AS row_count
) AS staged"""


def _iter_outcome_cases(config: PublishConfig) -> Iterator[tuple[Template, Outcome]]:
    """Yield each possible outcome with its condition, in order of precedence."""
    yield t"is_repeat", Outcome.ALREADY_LOADED
    yield t"live_epoch > {EPOCH} OR ({TARGET} != 'live' AND live_epoch = {EPOCH})", Outcome.SUPERSEDED
    # The shadow tables lack whatever was loaded into the live tables during the rebuild.
    yield t"{TARGET} = 'switch' AND COALESCE(last_live_load_at > first_shadow_load_at, TRUE)", Outcome.SUPERSEDED
    yield t"{TARGET} = 'switch'", Outcome.LOADED
    if config.pipeline_config.batching == "newest":
        yield t"is_stale", Outcome.SUPERSEDED
    yield t"over_budget > 0", Outcome.OVER_BUDGET
    yield t"repeated > 0", Outcome.ALREADY_LOADED
    yield _build_reject_threshold_condition(config), Outcome.OVER_BUDGET
    if is_empty := [t"{build_row_count(table)} = 0" for table in config.lookup_count_tables]:
        yield join_templates(" OR ", is_empty), Outcome.EMPTY_LOOKUP
    replacements = [output for output in config.table_outputs if output.sink.mode == "replace"]
    if is_too_small := [t"{build_row_count(output.staging_table)} < {output.sink.min_rows}" for output in replacements]:
        yield t"NOT is_stale AND ({join_templates(' OR ', is_too_small)})", Outcome.TOO_FEW_ROWS
    if shrinks := [_build_shrink_condition(output) for output in replacements if output.sink.max_shrink < 1]:
        is_guarded = t"NOT is_stale AND {BatchArgument.ALLOW_SHRINK.macro} = 'false' AND live_epoch = {EPOCH}"
        yield t"{is_guarded}\n    AND ({join_templates(' OR ', shrinks)})", Outcome.OVER_MAX_SHRINK
    if config.upsert_outputs:
        yield t"EXISTS (SELECT 1 FROM fusion_ambiguous)", Outcome.AMBIGUOUS_KEY


def _build_reject_threshold_condition(config: PublishConfig) -> Template:
    max_share, max_rows = config.reject_threshold.max_share, config.reject_threshold.max_rows
    main_condition = _build_ratio_condition(t"main_rejected", t"main_records", max_share)
    # In direct mode a record with line breaks is several rejected lines, and counts once.
    side_condition = _build_ratio_condition(t"(side_rejected - fragments)", t"(side_records - fragments)", max_share)
    condition = t"{main_condition} OR {side_condition}"
    if max_rows is not None:
        condition += t"\n    OR main_rejected + side_rejected - fragments > {max_rows} * GREATEST(files, 1)"
    return condition


def _build_shrink_condition(output: TableOutput) -> Template:
    """Build the test of `max_shrink`. It bills nothing, since BigQuery reads COUNT(*) from a table's metadata."""
    old_count, new_count = build_row_count(output.table), build_row_count(output.staging_table)
    condition = _build_ratio_condition(t"({old_count} - {new_count})", old_count, output.sink.max_shrink)
    is_explicit = "max_shrink" in output.sink.model_fields_set
    return condition if is_explicit else t"({old_count} >= {MIN_GUARDED_ROW_COUNT} AND {condition})"


def _build_ratio_condition(part: Template, total: Template, max_ratio: float) -> Template:
    """Build `part / total > max_ratio` in integers: BigQuery would round a decimal fraction, and DuckDB would not."""
    ratio = Fraction(max_ratio).limit_denominator(10**8)
    return t"{ratio.denominator} * {part} > {ratio.numerator} * {total}"
