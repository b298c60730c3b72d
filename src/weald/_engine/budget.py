"""The time and the progress bar of a whole fit, handed down in parts.

Whatever can stop early asks for its own. Threads do not inherit a budget, so a job is told of it when it
is made.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

from weald._engine.progress import progress_bar

_QUIET_SECONDS = 2.0


@dataclass
class Budget:
    deadline: float = math.inf
    report: Callable[[float], None] | None = None  # is told of each further fraction that is done
    done: float = 0.0
    is_abandoned: bool = False

    def advance(self, fraction: float) -> None:
        if self.is_abandoned:
            raise InterruptedError
        if self.report is not None:
            fraction = min(fraction, 1 - self.done)
            self.done += fraction
            self.report(fraction)


_UNLIMITED = Budget()
_current: ContextVar[Budget] = ContextVar("budget", default=_UNLIMITED)


def current() -> Budget:
    return _current.get()


def seconds_left() -> float:
    return current().deadline - monotonic()


def seconds_each(n_tasks: int, n_threads: int) -> float:
    """For tasks that share all the time that is left."""
    return seconds_left() / -(-n_tasks // n_threads)


@contextmanager
def spending(budget: Budget) -> Iterator[None]:
    token = _current.set(budget)
    try:
        yield
        budget.advance(1.0)
    finally:
        _current.reset(token)


@contextmanager
def stopping_others() -> Iterator[None]:
    """After an error or Ctrl-C, threads that work on parts of this budget stop at their next report."""
    try:
        yield
    except BaseException:
        current().is_abandoned = current() is not _UNLIMITED
        raise


@contextmanager
def part(time: float, work: float = 0.0) -> Iterator[None]:
    """These fractions of the time that is left, and of the work that is."""
    whole = current()
    size = work * (1 - whole.done)
    with spending(
        Budget(monotonic() + time * seconds_left(), lambda fraction: whole.advance(fraction * size))
    ):
        yield


@contextmanager
def reporting(description: str, show: bool) -> Iterator[None]:
    """Work without a deadline, with a progress bar once it takes a while. Without one, any outer is told."""
    if not show:
        yield
        return
    with (
        progress_bar(description, 1, True, quiet_seconds=_QUIET_SECONDS, in_percent=True) as advance,
        spending(Budget(report=advance)),
    ):
        yield
