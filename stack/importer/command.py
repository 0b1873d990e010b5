"""The `import` command. It imports every pipeline that it can, and then reports the failures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stack.compiler.project import find_project_root
from stack.errors import FusionError
from stack.importer.converter import ImportedSpec, import_export, import_file, save_spec
lazy from stack.importer.instance import iter_instance_pipelines


def run_import(
    files: Sequence[Path], instance: str | None, namespace: str | None, output_directory: Path | None
) -> None:
    if bool(files) == bool(instance) or (namespace and not instance):
        raise FusionError("pass either export files or --instance; --namespace requires --instance")
    directory = output_directory or _find_project_root()
    failures: list[FusionError] = []
    for imported_spec in (
        _import_instance(instance, namespace, failures) if instance else _import_files(files, failures)
    ):
        try:
            print(f"Wrote {save_spec(imported_spec, directory)}", flush=True)
        except FusionError as error:
            failures.append(error)
            continue
        for warning in imported_spec.warnings:
            print(f"  {warning}")
    if failures:
        raise FusionError("\n".join(map(str, failures)))


def _find_project_root() -> Path:
    try:
        return find_project_root()
    except FusionError:
        return Path()


def _import_files(files: Sequence[Path], failures: list[FusionError]) -> Iterator[ImportedSpec]:
    for path in files:
        try:
            yield import_file(path)
        except FusionError as error:
            failures.append(error)


def _import_instance(instance: str, namespace: str | None, failures: list[FusionError]) -> Iterator[ImportedSpec]:
    seen_names: set[str] = set()
    for pipeline_namespace, name, fetch_export in iter_instance_pipelines(instance, namespace):
        try:
            imported_spec = import_export(fetch_export())
        except FusionError as error:
            failures.append(FusionError(f"{pipeline_namespace}/{name}: {error}"))
            continue
        if imported_spec.name.lower() in seen_names:
            warning = f"another namespace has a '{name}' too, so this one, from '{pipeline_namespace}', is renamed"
            imported_spec = replace(
                imported_spec,
                name=f"{imported_spec.name}_{pipeline_namespace}",
                warnings=[warning, *imported_spec.warnings],
            )
        seen_names.add(imported_spec.name.lower())
        yield imported_spec
    if not seen_names and not failures:
        raise FusionError("the instance has no batch pipeline")
