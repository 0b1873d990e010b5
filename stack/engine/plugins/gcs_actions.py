"""GCSMove and GCSDoneFileMarker."""

from collections.abc import Iterator

from stack.cdap.properties import Properties, get_boolean_property, get_required_property
from stack.engine.object_store import ObjectStore, normalize_uri
from stack.engine.plugins.context import StageContext
from stack.errors import DataError, UnsupportedLocallyError


def _split_uri(properties: Properties, key: str) -> tuple[str, str]:
    """Split the property `key` into its bucket's URI, with a trailing slash, and an object name."""
    bucket, _, name = get_required_property(properties, key).removeprefix("gs://").lstrip("/").partition("/")
    return f"gs://{bucket}/", name


def check_move(properties: Properties) -> None:
    if "*" in get_required_property(properties, "sourcePath"):
        raise UnsupportedLocallyError("a wildcard in 'sourcePath' is not supported")


def move_objects(stage_context: StageContext) -> None:
    """Move every object whose name starts with `sourcePath`, as the plugin does."""
    store, properties, output_uris = (
        stage_context.run_context.object_store,
        stage_context.properties,
        stage_context.run_context.output_uris,
    )
    source_bucket, prefix = _split_uri(properties, "sourcePath")
    destination_bucket, destination = _split_uri(properties, "destPath")
    parent, _, base_name = prefix.rpartition("/")
    is_object = store.get_object_size(normalize_uri(destination_bucket + destination)) is not None
    subdirectory = base_name if destination.endswith("/") or is_object else ""
    destinations = {}
    for uri in _iter_objects(store, normalize_uri(source_bucket + parent)):
        name = uri.removeprefix(source_bucket)
        suffix = name.removeprefix(prefix)
        if name.startswith(prefix) and (get_boolean_property(properties, "recursive") or "/" not in suffix):
            new_name = f"{destination}/{subdirectory}/{suffix}" if destination else name
            new_uri = destinations[uri] = normalize_uri(destination_bucket + new_name)
            if store.get_object_size(new_uri) and not get_boolean_property(properties, "overwrite"):
                raise DataError(f"{new_uri} already exists")
    store.move_objects(destinations)
    output_uris[:] = [destinations.get(uri, uri) for uri in output_uris]


def _iter_objects(store: ObjectStore, directory_uri: str) -> Iterator[str]:
    for uri in store.list_directory(directory_uri):
        yield from _iter_objects(store, uri.removesuffix("/")) if uri.endswith("/") else [uri]


def create_done_marker(stage_context: StageContext) -> None:
    stage_context.run_context.object_store.create_marker(
        normalize_uri("".join(_split_uri(stage_context.properties, "path")))
    )
