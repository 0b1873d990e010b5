"""The entry point: registers the commands, and converts errors to exit codes."""

import atexit
import gc
import io
import signal
import sys
from contextlib import suppress
from typing import Any

import typer
from typer.core import TyperGroup

from stack.cli import local, operate, plan, specs
from stack.errors import FusionError

COMMAND_GROUPS = {
    "Create and validate specs": specs.app,
    "Run and inspect": local.app,
    "Review a deployment": plan.app,
    "Operate a deployed stack": operate.app,
}


class _SectionedGroup(TyperGroup):
    """A command group whose help has one section per entry of `COMMAND_GROUPS`. Typer's own sections need rich."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))
        for title, group in COMMAND_GROUPS.items():
            names = [str(command.name) for command in group.registered_commands]
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(name_width), self.commands[name].get_short_help_str(120)) for name in names]
                )


app = typer.Typer(
    cls=_SectionedGroup,
    help="Google Cloud Data Fusion pipelines as code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Importing rich for the help would double the start-up time.
    rich_markup_mode=None,
)
for _group in COMMAND_GROUPS.values():
    app.add_typer(_group)


def main() -> None:
    gc.set_threshold(100_000)  # start-up allocates many objects and no garbage
    atexit.register(gc.freeze)  # collecting them at exit would take a fifth of a small run
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())  # stdout is None after `>&-`
    if isinstance(sys.stdout, io.TextIOWrapper):  # print every character in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        _run_command()
    except BrokenPipeError:  # as after `| head`, which is not a data error
        sys.exit(128 + signal.SIGPIPE)
    except FusionError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"{error.filename}: {error.strerror}" if error.filename else error, file=sys.stderr)
        sys.exit(FusionError.exit_code)


def _run_command() -> None:
    """Run the command and flush its output. Raise any write error, which Typer and Python would report differently."""
    try:
        app()
    except SystemExit as system_exit:
        if isinstance(system_exit.__context__, BrokenPipeError):
            raise system_exit.__context__ from None
        raise
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            with suppress(OSError):
                sys.stdout.close()  # otherwise Python flushes again at exit
            raise
