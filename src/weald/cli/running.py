"""What surrounds every command: warnings and errors as single lines, and word of a first compile."""

import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from weald.cli.console import note
from weald.cli.options import ADVICE

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as shells report those signals


def as_command(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def surrounded(**options: Any) -> None:
        with warnings.catch_warnings(), _announcing_compilation():
            say_once = functools.cache(note)
            warnings.showwarning = lambda message, *_: say_once(f"Warning: {message}")
            command(**options)
        sys.stdout.flush()

    return surrounded


@contextmanager
def _announcing_compilation() -> Iterator[None]:
    say_once = functools.cache(note)

    def announce(record: logging.LogRecord) -> bool:
        say_once("Compiling for this machine. That takes some seconds, and later runs skip it.")
        return False

    log = logging.getLogger("weald.compiler")
    log.setLevel(logging.INFO)
    log.addFilter(announce)
    try:
        yield
    finally:
        log.removeFilter(announce)


def exit_status(invoke: Callable[[], Any]) -> int:
    """What is not the user's to mend keeps its traceback."""
    try:
        return invoke() or 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return _PIPE_CLOSED
    except (ValueError, TypeError, OSError, MemoryError) as error:
        note(f"Error: {_explained(error)}")
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # the mark of Typer's usage errors, whose class is private
            raise
        note(f"Error: {error.format_message()} See --help.")
        return 2


def _explained(error: Exception) -> str:
    from weald.io.tables import TableError

    if isinstance(error, TableError) and error.option in ADVICE:
        return f"{error.problem} {ADVICE[error.option]}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "there is not enough memory."
