"""The command line. A command imports what is heavy inside its function, so that `--help` is quick."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from weald import __version__
from weald.cli.running import as_command, exit_status

# Each is a function of that name in the module of that name.
COMMANDS = (
    "demo",
    "fit",
    "predict",
    "evaluate",
    "explain",
    "compare",
    "warmup",
)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _name in COMMANDS:
    app.command(_name)(as_command(getattr(import_module(f"weald.cli.{_name}"), _name)))


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Forests for tables: from a file to a model, predictions and a report."""
    if version or context.invoked_subcommand is None:
        print(f"weald {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: Sequence[str]) -> int:
    """Run a command in this process, and return its exit status."""
    return exit_status(lambda: app(list(arguments), prog_name="weald", standalone_mode=False))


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
