"""The command line. A command imports what is heavy inside its function, so that `--help` is quick."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from weald._version import __version__
from weald.cli.builtin import demo, warmup
from weald.cli.comparing import compare
from weald.cli.console import FAILURES, explained, note, noting_failures, noting_warnings, show_tracebacks
from weald.cli.files import export, info
from weald.cli.fitting import fit
from weald.cli.saved import evaluate, explain, predict

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as shells report those signals
COMMANDS = (demo, fit, predict, evaluate, explain, compare, info, export, warmup)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in COMMANDS:
    app.command()(_command)


_TRACEBACK = typer.Option(
    "--traceback",
    help="Show where an error arose.",
    callback=show_tracebacks,
    expose_value=False,
    is_eager=True,
)


@app.callback(invoke_without_command=True)
def _overview(
    ctx: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    traceback: Annotated[bool, _TRACEBACK] = False,
) -> None:
    """Forests for tables: from a file to a model, predictions and a report."""
    if version or ctx.invoked_subcommand is None:
        print(f"weald {__version__}" if version else ctx.get_help())
        raise typer.Exit


def _program() -> Any:
    """The parser, in which every command takes --traceback too."""
    program: Any = typer.main.get_command(app)
    flag = next(each for each in program.params if each.name == "traceback")
    for command in program.commands.values():
        command.params.append(flag)
    return program


@noting_failures()
def run(arguments: Sequence[str]) -> int:
    """Run a command here, and return its exit status. What is not the user's to mend keeps its traceback."""
    try:
        with noting_warnings():
            status = _program()(list(arguments), prog_name="weald", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return _PIPE_CLOSED
    except (ValueError, TypeError, OSError, MemoryError) as error:
        FAILURES.debug("The command failed.", exc_info=True)
        note(f"Error: {explained(error)}")
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # the mark of Typer's usage errors, whose class is private
            raise
        note(f"Error: {error.format_message()} See --help.")
        return 2


def main() -> None:
    # Importing makes a million lasting objects. Searching them for cycles, then and at exit, is wasted time.
    gc.set_threshold(200_000, 20, 20)
    if sys.argv[1:2] in (["predict"], ["evaluate"]):
        # A model is written to memory once. Huge pages save little on that, and a virtual machine is slow to
        # supply fresh ones.
        os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
