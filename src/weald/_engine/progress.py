"""A progress bar on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_SECONDS = 15.0
_ESTIMATE_SECONDS = 600.0  # of past progress, from which the time left follows


@contextmanager
def progress_bar(
    description: str, total: int, show: bool, *, quiet_seconds: float = 0.0, in_percent: bool = False
) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the number of steps just done.

    Nothing appears for `quiet_seconds`. Then a terminal gets a live bar, and a log a line now and then.
    """
    if not show:
        yield lambda steps: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn() if in_percent else progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        speed_estimate_period=_ESTIMATE_SECONDS,
    )
    task, due = bar.add_task(description, total=total), time.monotonic() + (quiet_seconds or _LOG_SECONDS)

    def advance(steps: float) -> None:
        nonlocal due
        bar.advance(task, steps)
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            bar.start()
            if not (bar.console.is_interactive or bar.console.is_jupyter or bar.finished):
                bar.console.print(bar)

    try:
        if not quiet_seconds:
            bar.start()
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
