"""Creation of a new project's files."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

import stack
from stack.compiler.project import SPECS_DIRECTORY
from stack.errors import FusionError
from stack.scaffold.pipeline_generator import GeneratedPipeline
from stack.spec.writer import SCHEMA_FILE, format_json_schema

STARTER_PIPELINE = "invoices"

_PACKAGE_DIRECTORY = Path(stack.__file__).parent
# A wheel contains the template files inside the package; a checkout uses its own files as templates.
_TEMPLATE_DIRECTORY = next(
    path for path in (_PACKAGE_DIRECTORY / "scaffold" / "_starter", _PACKAGE_DIRECTORY.parent) if path.is_dir()
)
_GITIGNORE_PATTERNS = (".venv/", ".fusion/", "__pycache__/", ".pytest_cache/", "gha-creds-*.json")
_README_TEMPLATE = """\
# {project}

Data Fusion pipelines as code, made with Fusion Stack. Each directory of `pipeline_specs/` is a pipeline.

The project requires Python {python_version}.

```sh
python{python_version} -m venv .venv && . .venv/bin/activate
pip install -r requirements.txt
fusion run {pipeline}       # on its sample, or name a file after it
fusion report {pipeline}
fusion test    # the pipelines' data tests
pytest         # tests/test_stack.py: what the stack declares, on Pulumi mocks
```

To deploy, put your project's id in `Pulumi.dev.yaml`. Then `fusion plan` lists the resources and their cost, and
`pulumi up --stack dev` creates them. `fusion doctor --smoke-test` then checks the deployed stack end to end.
"""
_STACK_TEST_TEMPLATE = '''\
"""Assert what `pulumi up` would create. It runs on mocks, with no Pulumi CLI, credentials or network."""

from stack.testing import declare_stack


def test_dev_declares_the_pipeline_its_table_and_private_buckets():
    stack = declare_stack("dev")

    stack.get_resource("cdap:Pipeline", name="{pipeline}")
    stack.get_resource("bigquery/table", tableId="{pipeline}")
    buckets = stack.get_resources("storage/bucket")
    assert {{bucket["publicAccessPrevention"] for bucket in buckets}} == {{"enforced"}}
'''


def load_starter_pipeline() -> GeneratedPipeline:
    directory = _TEMPLATE_DIRECTORY / SPECS_DIRECTORY / STARTER_PIPELINE
    files = {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }
    return GeneratedPipeline(STARTER_PIPELINE, files, [])


def write_project(project_directory: Path, pipeline: GeneratedPipeline, source_file: Path | None = None) -> list[str]:
    """Write `pipeline` and any missing project files, and return notes for the user."""
    pipeline_directory = project_directory / SPECS_DIRECTORY / pipeline.name
    if pipeline_directory.exists():
        raise FusionError(f"{pipeline_directory} already exists")
    is_new = not (project_directory / "Pulumi.yaml").exists()
    files = {f"{SPECS_DIRECTORY}/{pipeline.name}/{name}": content for name, content in pipeline.files.items()}
    files[f"{SPECS_DIRECTORY}/{SCHEMA_FILE}"] = format_json_schema().encode()
    if is_new:
        files |= {name: text.encode() for name, text in _build_project_files(project_directory, pipeline.name).items()}
    notes = list(pipeline.notes)
    for name, content in files.items():
        path = project_directory / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        elif name in ("requirements.txt", "__main__.py"):
            notes.append(f"{path} already exists and is unchanged; it must contain:\n{content.decode()}")
    ignore_patterns = list(_GITIGNORE_PATTERNS)
    # The source file contains real rows, which must not be committed.
    if source_file and source_file.resolve().is_relative_to(project_directory.resolve()):
        relative_path = source_file.resolve().relative_to(project_directory.resolve()).as_posix()
        ignore_patterns.append("/" + re.sub(r"[][*?\\!# ]", r"\\\g<0>", relative_path))
    _append_ignore_patterns(project_directory / ".gitignore", ignore_patterns)
    if not is_new:
        notes.append(f"To deploy it, add {pipeline.name} to 'pipelines' in the stack's config.")
    return notes


def _build_project_files(project_directory: Path, pipeline_name: str) -> dict[str, str]:
    project_name = re.sub(r"[^a-z0-9]+", "-", project_directory.resolve().name.lower()).strip("-")[:60] or "pipelines"
    files = {
        name: (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8").replace("fusion-stack", project_name)
        for name in (".python-version", "Pulumi.yaml", "Pulumi.dev.yaml", "__main__.py")
    }
    files["Pulumi.dev.yaml"] = files["Pulumi.dev.yaml"].replace(f"- {STARTER_PIPELINE}", f"- {pipeline_name}")
    files["README.md"] = _README_TEMPLATE.format(
        project=project_name, pipeline=pipeline_name, python_version=files[".python-version"].strip()
    )
    files["requirements.txt"] = f"{_get_requirement()}\npytest>=9.2\n"
    files["tests/test_stack.py"] = _STACK_TEST_TEMPLATE.format(pipeline=pipeline_name)
    for workflow in ("deploy", "pull-request", "pulumi"):
        name = f".github/workflows/{workflow}.yml"
        files[name] = (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")
    return files


def _get_requirement() -> str:
    """Return the requirement that installs this build of the package from its original location."""
    package = distribution("fusion-stack")
    direct_url = json.loads(package.read_text("direct_url.json") or "{}")
    if vcs := direct_url.get("vcs_info"):
        return f"fusion-stack @ {vcs['vcs']}+{direct_url['url']}@{vcs['commit_id']}"
    return f"fusion-stack @ {direct_url['url']}" if direct_url else f"fusion-stack=={package.version}"


def _append_ignore_patterns(path: Path, patterns: list[str]) -> None:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    path.write_text(
        "".join(f"{line}\n" for line in lines + [pattern for pattern in patterns if pattern not in lines]),
        encoding="utf-8",
    )
