"""The models of `pipeline.yaml` and its pipeline-level settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stack.spec.base import Duration, ScalarString, SpecModel, StringList, create_pattern_validator
from stack.spec.stages import (
    SOURCE_UNION,
    STEP_UNION,
    Action,
    AnySource,
    AnyStep,
    Plugin,
    PluginSource,
    PluginStep,
    Sink,
    TableSource,
    UploadSource,
)
from stack.spec.validation import SpecPath


class RejectThreshold(SpecModel):
    """The maximum rejects of a load. Above either limit the run fails, and no table changes."""

    max_share: float = Field(0.5, ge=0, le=1, description="The fraction of each file's records, and of the batch's.")
    max_rows: int | None = Field(None, ge=0, description="The number of rejected rows in each file.")


class Chart(SpecModel):
    """A chart of the report. Set one of `total`, `share`, `trend`, `bars` and `rows`."""

    total: str | None = Field(None, description="A single number: the sum of this column.")
    share: str | None = Field(None, description="A donut chart of the row count, or of `value`, by this column.")
    trend: str | None = Field(None, description="A time series of the sum of this column, with `over`.")
    bars: str | None = Field(None, description="A bar chart of the row count, or of `value`, by this column.")
    rows: list[str] | None = Field(None, min_length=1, description="A table of these columns.")
    over: str | None = Field(None, description="For `trend`: a date, datetime or timestamp column.")
    value: str | None = Field(None, description="The column that `share` and `bars` sum, and that sorts `rows`.")
    limit: int = Field(10, ge=1, le=100, description="The maximum number of slices, bars or rows.")
    title: str | None = Field(None, description="Default: generated from the column names.")
    table: str | None = Field(None, description="One of the pipeline's tables. Default: the first.")

    @property
    def kind(self) -> str:
        return self.get_exclusive_key("total", "share", "trend", "bars", "rows")

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.kind != "trend":
            self.forbid_keys("trend", "over")
        elif not self.over:
            raise ValueError("a trend needs 'over', a date or time column")
        if self.kind in ("total", "trend"):
            self.forbid_keys("share, bars and rows", "value", "limit")
        return self


class Compute(SpecModel):
    """Overrides of the stack's cluster size for this pipeline."""

    workers: Annotated[int, Field(ge=0, le=500)] | None = Field(None, description="0 for a single node, or at least 2.")
    worker_cpus: Annotated[int, Field(ge=2, le=80)] | None = Field(None, description="For each worker.")
    worker_memory_gb: Annotated[int, Field(ge=4, le=624)] | None = Field(None, description="For each worker.")
    disk_gb: Annotated[int, Field(ge=50, le=64000)] | None = Field(None, description="For each node.")
    executor_memory_mb: int = Field(2048, ge=512, description="For each Spark executor.")
    driver_memory_mb: int = Field(2048, ge=512, description="For Spark's driver.")

    @model_validator(mode="after")
    def _validate_worker_count(self) -> Self:
        if self.workers == 1:
            raise ValueError("Dataproc does not support 'workers: 1'; use 0 for a single node, or at least 2")
        return self


class Dataprep(SpecModel):
    """A Dataprep recipe that processes each upload instead of Data Fusion."""

    recipe: int = Field(ge=1, description="The number after `recipe=` in the flow's URL.")


class StackOverrides(SpecModel):
    """The values that differ in one stack."""

    datasets: dict[
        str, Annotated[str, create_pattern_validator(r"(?a)([a-z][a-z0-9:.-]{4,60}\.)?\w{1,1024}", "a dataset name")]
    ] = Field({}, description="Replaces dataset names, as `sales: sales_dev` or `sales: other-project.sales`.")
    sources: dict[str, str] = Field({}, description="Replaces the `upload`, `file`, `sheet` or `table` of a source.")
    files: dict[str, str] = Field({}, description="Replaces the directory of a file sink, as `old: new`.")
    schedule: str | None = Field(None, description="Replaces the schedule; `null` disables it.")
    arguments: dict[str, ScalarString] = Field({}, description="Replaces the defaults of arguments.")
    compute: Compute | None = Field(None, description="Replaces the cluster size.")
    dataprep: Dataprep | None = Field(None, description="Replaces the recipe.")


class Spec(SpecModel):
    """A pipeline. It is named after its directory."""

    description: str = Field("", description="Shown in Studio, BigQuery and the report.")
    sources: dict[str, Annotated[AnySource, SOURCE_UNION]] = Field({}, description="The inputs, by name.")
    steps: list[Annotated[AnyStep, STEP_UNION]] = Field(
        [], description="Each step reads the previous one, unless it has `from`."
    )
    sinks: list[Sink] = Field([], description="The outputs. Tables and files are published together or not at all.")
    actions: list[Action] = Field([], description="The actions, in execution order.")
    report: list[Chart] = Field([], description="The charts of `fusion report`.")
    rejects: RejectThreshold = Field(default_factory=RejectThreshold, description="The reject threshold.")
    schedule: str | None = Field(None, description="Five cron fields, such as `0 6 * * MON-FRI`.")
    time_zone: str = Field("UTC", description="The schedule's time zone, such as `Europe/Paris`.")
    after: StringList = Field([], description="Runs when one of these pipelines has published.")
    expect_upload: Duration | None = Field(None, description="Alerts when no upload has arrived for this duration.")
    timeout: Duration = Field("2h", description="A run that takes longer is stopped.")
    attempts: Annotated[int, Field(ge=1, le=10)] | None = Field(
        None,
        description="The maximum attempts per batch. Default: 3, or 1 if a raw sink or action could write twice.",
    )
    arguments: dict[str, ScalarString] = Field(
        {}, description="Runtime arguments and their defaults, used as `${name}`."
    )
    compute: Compute = Field(default_factory=Compute, description="The cluster size.")
    dataprep: Dataprep | None = Field(None, description="Used instead of steps and sinks.")
    stacks: dict[str, StackOverrides] = Field({}, description="Overrides, by stack name.")
    engine: Literal["spark", "mapreduce"] = Field("spark", description="`mapreduce` only for imported pipelines.")
    cdap: dict[str, Any] = Field({}, description="Other keys of CDAP's `config`, passed through unchanged.")

    @property
    def upload_names(self) -> list[str]:
        """The names of the `upload` sources. A valid spec has at most one."""
        return [name for name, source in self.sources.items() if isinstance(source, UploadSource)]

    @property
    def table_sources(self) -> dict[str, TableSource]:
        return {name: source for name, source in self.sources.items() if isinstance(source, TableSource)}

    @property
    def raw_plugins(self) -> dict[SpecPath, Plugin]:
        """The plugin of each raw stage, by the stage's path: its section, and its name or index there."""
        return {
            **{("sources", name): s.plugin for name, s in self.sources.items() if isinstance(s, PluginSource)},
            **{("steps", index): step.plugin for index, step in enumerate(self.steps) if isinstance(step, PluginStep)},
            **{("sinks", index): sink.plugin for index, sink in enumerate(self.sinks) if sink.plugin},
            **{("actions", index): action.plugin for index, action in enumerate(self.actions) if action.plugin},
        }
