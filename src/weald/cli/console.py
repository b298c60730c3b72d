"""What a command says. Results go to standard output, and everything else to standard error.

Warnings and errors come as single lines, and so does word of a first compile.
"""

import functools
import json
import logging
import math
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TextIO

from weald._text import printable

# By the option of `read_table` that an error names.
_ADVICE = {
    "header": "Pass --header or --no-header.",
    "skip_rows": "If the names are in that row, pass over the rows above it with --skip-rows.",
    "separator": "Pass --separator.",
    "decimal": "Pass --decimal . or --decimal ,",
    "day_first": "Pass --day-first or --month-first.",
    "encoding": "Pass its encoding, such as --encoding cp1252 or --encoding utf-16.",
    "sheet": "Choose one with --sheet.",
    "kinds": "If it does, name it with --category.",
}
_FLAGS = {"client": "--scheduler", "ids": "--id"}  # where an `OptionError` names one otherwise
FAILURES = logging.getLogger("weald.failures")  # has the exceptions that are caught and told in one line


def print_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Control characters, and letters that the stream's encoding lacks, are written as escapes."""
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def note(text: object) -> None:
    print_lines([" ".join(str(text).splitlines())], sys.stderr)


def show(lines: Iterable[str], facts: Mapping[str, Any], as_json: bool) -> None:
    """A result, in words for people or as one JSON object for scripts."""
    print_lines([json.dumps(_plain(facts), allow_nan=False)] if as_json else lines, sys.stdout)


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def with_flags(advice: str) -> str:
    """How to overrule what was found in a table, in the command line's terms."""
    return advice.replace("pass groups=False", "pass --group none").replace(
        "pass time=False", "pass --time none"
    )


@contextmanager
def noting_warnings() -> Iterator[None]:
    say_once, log = functools.cache(note), logging.getLogger("weald.compiler")

    def announce(record: logging.LogRecord) -> bool:
        say_once("Compiling for this machine. That takes some seconds, and later runs skip it.")
        return False

    log.setLevel(logging.INFO)
    log.addFilter(announce)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say_once(f"Warning: {with_flags(str(message))}")
            yield
    finally:
        log.removeFilter(announce)


@contextmanager
def noting_failures() -> Iterator[None]:
    """Silent until `show_tracebacks`."""

    def tell(record: logging.LogRecord) -> bool:
        text = "".join(traceback.format_exception(*record.exc_info)) if record.exc_info else ""
        print_lines([record.getMessage(), *text.splitlines()], sys.stderr)
        return False

    level = FAILURES.level
    FAILURES.setLevel(logging.INFO)
    FAILURES.addFilter(tell)
    try:
        yield
    finally:
        FAILURES.removeFilter(tell)
        FAILURES.setLevel(level)


def show_tracebacks(wanted: bool) -> None:
    if wanted:
        FAILURES.setLevel(logging.DEBUG)


def explained(error: Exception) -> str:
    from weald.io.tables import TableError
    from weald.io.training import OptionError

    if isinstance(error, OptionError):
        before, option, after = error.args
        return before + _FLAGS.get(option, f"--{option}") + after
    if isinstance(error, TableError) and error.option in _ADVICE:
        return f"{error.problem} {_ADVICE[error.option]}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "there is not enough memory."
