"""Keys for the file locations that pipelines read and write, and the test of whether two may overlap.

A key has the shape of a `TableKey`: `gs://BUCKET` and the path up to its first wildcard or macro, in lower case.
"""

import re

from stack.sql.table_keys import TableKey

# The stack's own buckets, whose names depend on its settings.
UPLOAD_BUCKET = "gs://<uploads>"
OUTPUT_BUCKET = "gs://<output>"
ERRORS_BUCKET = "gs://<errors>"
ANY_BUCKET = "gs://<any>"

_URI_PATTERN = re.compile(r"gs://[^\s'\"]+")


def parse_file_key(location: str, default_bucket: str = ANY_BUCKET) -> TableKey:
    """Return the key of a gs:// URI, or of a path in `default_bucket`."""
    bucket, path = default_bucket, location.lower()
    if path.startswith("gs://"):
        name, _, path = path.removeprefix("gs://").partition("/")
        bucket = ANY_BUCKET if "${" in name else f"gs://{name}"
    return bucket, re.split(r"[*?\[{]|\$\{", path, maxsplit=1)[0]


def find_file_keys(sql: str) -> set[TableKey]:
    return set(map(parse_file_key, _URI_PATTERN.findall(sql)))


def is_file_key(key: TableKey) -> bool:
    return key[0].startswith("gs://")


def can_overlap(input_key: TableKey, output_key: TableKey) -> bool:
    """Return whether reading `input_key` may yield data that was written to `output_key`."""
    if not (is_file_key(input_key) and is_file_key(output_key)):
        return input_key == output_key
    (input_bucket, input_prefix), (output_bucket, output_prefix) = input_key, output_key
    if not (input_prefix.startswith(output_prefix) or output_prefix.startswith(input_prefix)):
        return False
    if input_bucket == output_bucket or ANY_BUCKET in (input_bucket, output_bucket):
        return True
    if output_bucket == ERRORS_BUCKET:
        return "errors" in input_bucket
    # An existing bucket of any name may be the stack's upload bucket or its output bucket, but not both.
    return (input_bucket == UPLOAD_BUCKET) != (output_bucket == OUTPUT_BUCKET)
