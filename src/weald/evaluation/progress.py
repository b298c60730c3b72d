"""A line on standard error that says how far a long comparison has come."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 3.0
_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 15.0


def with_progress(finished: Iterable[T], total: int, stored: int) -> Iterator[T]:
    """Pass the items on. Short runs stay silent; a terminal or notebook gets one line, a log a few."""
    live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    start, due, shown = time.monotonic(), QUIET_SECONDS, False
    try:
        for done, item in enumerate(finished, start=1):
            yield item
            elapsed, left = time.monotonic() - start, total - stored - done
            if elapsed >= due or (shown and not left):
                line = f"{stored + done} of {total} folds done in {_clock(elapsed)}"
                line += f", about {_clock(elapsed / done * left)} left" if left else ""
                print(
                    f"\r{line:<70}" if live else line, end="" if live else "\n", file=sys.stderr, flush=True
                )
                due, shown = elapsed + (_REDRAW_SECONDS if live else _LOG_SECONDS), True
    finally:
        if shown and live:
            print(file=sys.stderr)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
