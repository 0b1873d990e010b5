"""The models of sources, steps, sinks and actions."""

import codecs
import json
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fusion_runtime.contract.staged_schema import MAX_FOOTER_ROWS, MAX_HEADER_ROW
from stack.spec.base import ScalarString, SpecModel, StringList, TableId, create_pattern_validator
from stack.spec.columns import Columns, NullValues
from stack.spec.unions import KeyedUnion, Variant


def normalize_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding '{name}'; try utf-8, utf-16 or windows-1252") from None
    return codecs.lookup(name).name


def _split_lines(value: Any) -> Any:
    return value.removesuffix("\n").split("\n") if isinstance(value, str) else value


def _encode_collection_as_json(value: Any) -> Any:
    return json.dumps(value, separators=(",", ":")) if isinstance(value, dict | list) else value


Delimiter = Annotated[
    str, create_pattern_validator(r"[\t !#-~]", "one ASCII character other than a quote or a line break")
]
DirectiveList = Annotated[list[str], BeforeValidator(_split_lines, json_schema_input_type=str | list[str])]

# A direct source is a `file` that Spark reads itself. The function's stored config uses the first four.
type SourceKind = Literal["upload", "file", "sheet", "direct", "table", "plugin"]
INGESTED_KINDS = ("upload", "file", "sheet")

MIN_GUARDED_ROW_COUNT = 100  # a smaller table varies too much for the default `max_shrink`


class Artifact(SpecModel):
    """The CDAP artifact that contains a plugin."""

    name: str = Field(description="Such as `google-cloud`.")
    version: ScalarString | None = Field(None, description="A version or a range. Default: the newest on the instance.")
    scope: Literal["SYSTEM", "USER"] = Field("SYSTEM", description="`USER` for a jar that was added to the namespace.")


class Plugin(SpecModel):
    """Any CDAP plugin, as a raw stage."""

    name: str = Field(description="Such as `Database`.")
    type: str | None = Field(
        None,
        description="The CDAP plugin type. Default: a core plugin's type, or by section: `batchsource`, `transform`, "
        "`batchsink`, `action`, `postaction`.",
    )
    artifact: Artifact | None = Field(None, description="Optional for the Google and core plugins.")
    properties: dict[
        str, Annotated[ScalarString, BeforeValidator(_encode_collection_as_json, json_schema_input_type=Any)]
    ] = Field({}, description="Passed through unchanged; a list or a mapping as JSON.")
    same_schema: bool = Field(False, description="Sets the `schema` property to the input's schema.")
    record: str = Field("record", description="The record name in the `schema` that is built from `columns`.")


class Source(Variant):
    """The keys common to all sources. The format keys also apply to the input file that overrides a source locally."""

    columns: Columns = Field({}, description="The columns to read, matched to the header by name.")
    format: Literal["delimited", "jsonl", "json", "parquet", "avro", "text"] = Field(
        "delimited",
        description="`delimited` also accepts `.xlsx`. `json` is an array of objects, and `jsonl` one object per line. "
        "`text` reads each line into the only column.",
    )
    delimiter: Delimiter = Field(",", description="The expected delimiter. Another is detected from the header.")
    encoding: Annotated[str, AfterValidator(normalize_encoding)] = Field(
        "utf-8", description="The character encoding, such as `windows-1252` or `utf-16`."
    )
    tab: str = Field(
        "", description="The tab of a `sheet` (default: the first), or the sheet of a workbook (`*` for all)."
    )
    header_row: int | None = Field(
        None,
        ge=1,
        le=MAX_HEADER_ROW,
        description="The header's row number. Rows above it are skipped. Detected by default.",
    )
    skip_footer: int | None = Field(
        None,
        ge=0,
        le=MAX_FOOTER_ROWS,
        description="The number of trailing rows to skip. By default, totals and notes are detected.",
    )
    null_values: NullValues = Field([], description="Cell values that mean null in every column, such as `NA`.")
    sample: str | None = Field(None, description="The input file of local runs. Default: `samples/SOURCE.*`.")

    @property
    def kind(self) -> SourceKind:
        return cast("SourceKind", self.key)

    @property
    def location(self) -> str:
        """The pattern, sheet id or table that the source reads. Empty for a plugin."""
        return "" if self.kind == "plugin" else str(getattr(self, self.key))

    @property
    def has_ingested_file(self) -> bool:
        return self.kind in INGESTED_KINDS

    @model_validator(mode="after")
    def _validate_ingestion_keys(self) -> Self:
        if not self.has_ingested_file:
            scope = "an upload, a sheet, a fill_from file, or a file that is not direct"
            self.forbid_keys(scope, "tab", "header_row", "skip_footer", "null_values")
            for name, column in self.columns.items():
                if column.null_values or column.path or column.origin:
                    raise ValueError(f"column '{name}': 'null_values', 'path' and 'from' apply only to {scope}")
        if self.format != "delimited" and self.kind != "sheet":
            self.forbid_keys("delimited files, workbooks and sheets", "tab", "header_row", "skip_footer")
        for name, column in self.columns.items():
            if column.path and self.format not in ("jsonl", "json", "parquet", "avro"):
                raise ValueError(f"column '{name}': 'path' applies only to the formats jsonl, json, parquet and avro")
            if column.origin and self.kind == "sheet":
                raise ValueError(f"column '{name}': a sheet has no file name for 'from: file_name' to read")
        if self.columns and all(column.origin for column in self.columns.values()):
            raise ValueError("every column has 'from: file_name'; declare at least one column of the file")
        return self


class UploadSource(Source):
    key = "upload"
    upload: str = Field(description="A pattern of object names in the upload bucket. Each upload starts a run.")


class FileSource(Source):
    key = "file"
    file: str = Field(description="A name or pattern in the upload bucket, or a `gs://` URI. Re-read on every run.")
    direct: bool = Field(False, description="Spark reads the `file` itself, for a source too large to ingest.")

    @property
    def kind(self) -> SourceKind:
        return "direct" if self.direct else "file"


class SheetSource(Source):
    key = "sheet"
    sheet: Annotated[str, create_pattern_validator(r"[A-Za-z0-9_-]+", "a spreadsheet id")] = Field(
        description="The id of a Google Sheet. Re-read on every run."
    )


class TableSource(Source):
    key = "table"
    table: TableId = Field(description="A BigQuery table.")
    fill_from: str | None = Field(None, description="Creates `table` as a lookup table, loaded from this file.")
    query: str | None = Field(None, description="Creates `table` as a lookup view over this query.")

    @property
    def is_lookup(self) -> bool:
        """Whether the stack creates the table."""
        return bool(self.fill_from or self.query)

    @property
    def has_ingested_file(self) -> bool:
        return bool(self.fill_from)

    @model_validator(mode="after")
    def _validate_lookup_keys(self) -> Self:
        if self.fill_from and self.query:
            raise ValueError("set 'fill_from' or 'query', not both")
        return self


class PluginSource(Source):
    key = "plugin"
    plugin: Plugin = Field(description="A raw source.")


type AnySource = UploadSource | FileSource | SheetSource | TableSource | PluginSource

SOURCE_UNION = KeyedUnion[AnySource](
    "Source",
    "An input of the pipeline. Set one of `upload`, `file`, `sheet`, `table` and `plugin`.",
    get_args(AnySource.__value__),
)


class Join(SpecModel):
    """An equi-join of several inputs. A null key matches nothing."""

    keys: Annotated[
        list[dict[str, str]],
        BeforeValidator(
            lambda value: [value] if isinstance(value, dict) else value,
            json_schema_input_type=dict[str, str] | list[dict[str, str]],
        ),
    ] = Field(min_length=1, description="Each input's key column, as `{trips: zone, zones: id}`; a list for several.")
    type: Literal["inner", "left", "full"] = Field(description="`left` keeps every row of the first input.")
    add: dict[str, str] | None = Field(
        None,
        description="Columns to add to the first input's, as `new_name: input.column`. Default: all but the keys.",
    )


class Step(Variant):
    """The keys that every step has."""

    name: str | None = Field(None, description="The step's name in `from` and `fusion run --show`.")
    inputs: StringList | None = Field(None, alias="from", description="A source or step. Default: the previous step.")
    ports: dict[str, ScalarString] = Field(
        {}, description="The output port of each input that is a splitter or a condition."
    )

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        if self.key in ("join", "union") and self.inputs:
            raise ValueError(f"a {self.key} names its own inputs; remove 'from'")
        return self


_OUTPUT_COLUMNS_DESCRIPTION = "The output of a raw stage, or of a recipe whose columns cannot be inferred."


class WrangleStep(Step):
    key = "wrangle"
    wrangle: DirectiveList = Field(description="Wrangler directives, as a list or a block of text.")
    columns: Columns | None = Field(None, description=_OUTPUT_COLUMNS_DESCRIPTION)
    on_error: Literal["fail-pipeline", "skip-error", "send-to-error-port"] | None = Field(
        None, description="For `wrangle`: Wrangler's own error handling. By default, a row that fails is a reject."
    )


class FilterStep(Step):
    key = "filter"
    filter: str = Field(description="Keeps the rows for which this JEXL expression is true.")


class JoinStep(Step):
    key = "join"
    join: Join = Field(description="Joins the inputs that its keys name.")


class GroupByStep(Step):
    key = "group_by"
    group_by: StringList = Field(description="One row for each value of these columns, with `aggregate`.")
    aggregate: dict[str, str] = Field({}, description="For `group_by`: `total: Sum(amount)`.")

    @model_validator(mode="after")
    def _validate_aggregate(self) -> Self:
        if not self.aggregate:
            raise ValueError("group_by needs 'aggregate'; for the groups alone, use distinct")
        return self


class DeduplicateStep(Step):
    key = "deduplicate"
    deduplicate: StringList = Field(description="One complete row for each value of these columns.")
    keep: dict[Literal["max", "min"], str] | None = Field(
        None, min_length=1, max_length=1, description="For `deduplicate`: `{max: column}` or `{min: column}`."
    )


class DistinctStep(Step):
    key = "distinct"
    distinct: StringList = Field(description="The distinct values of these columns. Other columns are dropped.")


class SelectStep(Step):
    key = "select"
    select: list[str] = Field(description="Keeps these columns; `old as new` renames one.")


class UnionStep(Step):
    key = "union"
    union: list[str] = Field(min_length=2, description="All rows of these inputs, which must have the same columns.")


class PluginStep(Step):
    key = "plugin"
    plugin: Plugin = Field(description="A raw stage.")
    columns: Columns | None = Field(None, description=_OUTPUT_COLUMNS_DESCRIPTION)


type RecipeStep = WrangleStep | FilterStep
type AnyStep = (
    WrangleStep
    | FilterStep
    | JoinStep
    | GroupByStep
    | DeduplicateStep
    | DistinctStep
    | SelectStep
    | UnionStep
    | PluginStep
)

STEP_UNION = KeyedUnion[AnyStep](
    "Step", "One transformation. Set one of the keys from `wrangle` to `plugin`.", get_args(AnyStep.__value__)
)


class Sink(SpecModel):
    """An output of the pipeline. Set one of `table`, `files` and `plugin`."""

    table: TableId | None = Field(None, description="A BigQuery table.")
    files: str | None = Field(
        None, description="A directory in the output bucket, or a `gs://` URI. Each batch gets a dated subdirectory."
    )
    plugin: Plugin | None = Field(None, description="A raw sink. It writes outside the publishing transaction.")
    name: str | None = Field(None, description="The stage's name.")
    inputs: StringList | None = Field(None, alias="from", description="A source or step. Default: the last step.")
    mode: Literal["replace", "append", "upsert"] | None = Field(None, description="Required for a table.")
    key: StringList = Field([], description="For `upsert`. The newest file wins, and in it the last record.")
    min_rows: int = Field(1, ge=1, description="For `replace`: a load with fewer rows fails.")
    max_shrink: float = Field(
        0.5,
        ge=0,
        le=1,
        description="For `replace`: the maximum fraction of its rows that one load may remove; 1 disables the check. "
        f"The default applies from {MIN_GUARDED_ROW_COUNT} rows.",
    )
    partition_by: str | None = Field(None, description="A date, datetime or timestamp column.")
    partition_unit: Literal["hour", "day", "month", "year"] = Field("day", description="The size of a partition.")
    cluster_by: StringList = Field([], max_length=4, description="Up to four columns.")
    description: str = Field("", description="The table's description. Default: the pipeline's.")
    descriptions: dict[str, str] = Field({}, description="Descriptions of columns that steps create.")
    existing: Literal["dataset", "table"] | None = Field(
        None,
        description="The resource that already exists. The stack grants access to it, and never alters or deletes it.",
    )
    format: Literal["csv", "json", "parquet"] = Field("csv", description="For `files`. `json` is one object per line.")
    delimiter: Delimiter = Field(",", description="For `csv`.")
    columns: Columns | None = Field(None, description="The `schema` property of a raw sink.")
    ports: dict[str, ScalarString] = Field(
        {}, description="The output port of each input that is a splitter or a condition."
    )

    @property
    def kind(self) -> str:
        return self.get_exclusive_key("table", "files", "plugin")

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.kind != "table":
            self.forbid_keys("a table", "mode", "partition_by", "cluster_by", "description", "descriptions", "existing")
        elif not self.mode:
            raise ValueError("a table needs a mode: replace, append or upsert")
        if self.kind != "files":
            self.forbid_keys("files", "format", "delimiter")
        if self.kind != "plugin":
            self.forbid_keys("a raw sink", "columns")
        if self.mode != "replace":
            self.forbid_keys("mode replace", "min_rows", "max_shrink")
        if self.mode != "upsert":
            self.forbid_keys("mode upsert", "key")
        elif not self.key:
            raise ValueError("an upsert needs a key")
        if not self.partition_by:
            self.forbid_keys("a table with partition_by", "partition_unit")
        return self


class Action(SpecModel):
    """A stage that processes no rows. Set `sql` or `plugin`."""

    sql: str | None = Field(None, description="BigQuery SQL. A retry runs it again, so it should be idempotent.")
    plugin: Plugin | None = Field(None, description="A raw action, condition or post-run action.")
    name: str | None = Field(None, description="The stage's name.")
    when: Literal["before", "after", "finally"] = Field(
        "after", description="Before the sources, after publishing, or (a raw post-run action) after any run."
    )
    reads: list[TableId] = Field([], description="Other tables that the SQL reads, so that access is granted.")
    writes: list[TableId] = Field(
        [], description="Other tables that the SQL changes or creates, so that access is granted."
    )

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.get_exclusive_key("sql", "plugin") == "sql" and self.when == "finally":
            raise ValueError("'when: finally' requires a raw post-run action, not 'sql'")
        return self
