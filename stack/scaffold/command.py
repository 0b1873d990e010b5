"""The prompts and output of `fusion init`."""

import shlex
import sys
from functools import partial
from pathlib import Path

from fusion_runtime.contract.staged_schema import FileLayout
from stack.compiler.project import SPEC_FILE, SPECS_DIRECTORY
from stack.errors import FusionError
from stack.scaffold.pipeline_generator import generate_pipeline
from stack.scaffold.project import load_starter_pipeline, write_project
from stack.spec.stages import normalize_encoding


def run_init(
    project_directory: Path,
    source_file: Path | None,
    encoding: str,
    header_row: int | None,
    options: dict[str, str | None],
) -> None:
    try:
        encoding = normalize_encoding(encoding)
    except ValueError as error:
        raise FusionError(str(error)) from None
    layout_options = FileLayout((), encoding=encoding, header_row=header_row)
    pipeline = (
        generate_pipeline(source_file, layout_options, options, partial(_prompt_for_option, options))
        if source_file
        else load_starter_pipeline()
    )
    notes = write_project(project_directory, pipeline, source_file)
    steps = [
        *([f"cd {shlex.quote(str(project_directory))}"] if project_directory.resolve() != Path.cwd() else []),
        f"fusion run {pipeline.name}" + (f" {shlex.quote(str(source_file.resolve()))}" if source_file else ""),
        f"fusion report {pipeline.name}",
    ]
    print(f"Wrote {project_directory / SPECS_DIRECTORY / pipeline.name / SPEC_FILE}", *notes, "Next:", sep="\n")
    print(*(f"  {step}" for step in steps), sep="\n")


def _prompt_for_option(options: dict[str, str | None], option: str, question: str, choices: tuple[str, str]) -> str:
    """Return the value of `option`, and prompt for it if it is not set. One value applies to the entire file."""
    while not (value := options.get(option)):
        print(f"{question} [{' / '.join(choices)}] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise FusionError(f"\nThe file is ambiguous; pass --{option} {choices[0]} or --{option} {choices[1]}")
        user_input = line.strip().lower()
        options[option] = next((choice for choice in choices if user_input and choice.startswith(user_input)), None)
    return value
