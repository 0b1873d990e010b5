"""Matching of object names to the sources that read them."""

import re
from collections.abc import Iterable
from functools import cache

from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig

# Objects that tools create beside an upload: directory markers, parts of parallel uploads, partial copies and lock
# files.
_TEMPORARY_OBJECT_PATTERN = re.compile(
    r"""
    (/ | _\$folder\$ | \.part | \.partial | \.filepart | \.crdownload | \.tmp | _\.gstmp) \Z
    | (\A|/) (gcloud|gsutil)/tmp/parallel_composite_uploads/
    | (\A|/) (_SUCCESS | \.DS_Store | Thumbs\.db | (~\$ | \.~lock\. | \._) [^/]*) \Z
    """,
    re.VERBOSE,
)
_WILDCARD_REGEXES = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def _translate_glob(pattern: str) -> str:
    return "".join(_WILDCARD_REGEXES.get(part) or re.escape(part) for part in re.split(r"(\*\*/|\*\*|\*|\?)", pattern))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    prefix, slash, file_name = pattern.rpartition("/")
    return re.compile(
        rf"{_translate_glob(prefix + slash)}(?i:{_translate_glob(file_name or '**')}(?:\.gz)?)", re.DOTALL
    )


def is_upload(name: str) -> bool:
    return not _TEMPORARY_OBJECT_PATTERN.search(name)


def matches_pattern(pattern: str, name: str) -> bool:
    """Return whether the object `name` matches `pattern`.

    `*` and `?` do not match `/`, `**` does, and a pattern that ends in `/` matches everything under it. The file name
    is case-insensitive, and may have the suffix `.gz`.
    """
    return is_upload(name) and _compile_pattern(pattern).fullmatch(name) is not None


def get_fixed_prefix(pattern: str) -> str:
    """Return the prefix, empty or ending in `/`, of every name that matches `pattern`."""
    literal_part = re.split(r"[*?]", pattern, maxsplit=1)[0]
    return literal_part[: literal_part.rfind("/") + 1]


def find_upload_source(pipeline: PipelineConfig) -> IngestSource | None:
    return next((source for source in pipeline.sources if source.kind == "upload"), None)


def list_triggered_pipelines(pipelines: Iterable[PipelineConfig], name: str) -> list[PipelineConfig]:
    """List the pipelines that an upload named `name` triggers."""
    return [
        pipeline
        for pipeline in pipelines
        if (source := find_upload_source(pipeline)) and matches_pattern(source.location, name)
    ]


def is_read_by_any_source(pipelines: Iterable[PipelineConfig], upload_bucket: str, name: str) -> bool:
    """Return whether any `upload` or `file` source reads the object `name` of the upload bucket."""
    return any(is_read_by_source(source, upload_bucket, name) for pipeline in pipelines for source in pipeline.sources)


def is_read_by_source(source: IngestSource, upload_bucket: str, name: str) -> bool:
    return source.kind != "sheet" and matches_pattern(source.location.removeprefix(f"gs://{upload_bucket}/"), name)


def describe_ignored_object(pipelines: Iterable[PipelineConfig], name: str) -> str:
    """Explain why no pipeline reads the object `name`, citing the patterns that share its prefix."""
    patterns = [source.location for pipeline in pipelines if (source := find_upload_source(pipeline))]
    candidates = dict.fromkeys(pattern for pattern in patterns if name.startswith(get_fixed_prefix(pattern)))
    if not candidates:
        return "no pipeline reads uploads under its prefix"
    return f"its name does not match {' or '.join(candidates)}; rename it, or widen `upload` and run `fusion backfill`"
