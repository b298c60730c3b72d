"""Running tasks on threads, and the one fitting loop, which cuts seeds or folds into batches for an executor.

Kernels release the GIL, and a pool lives for one call, so forking is safe.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from joblib import effective_n_jobs

from weald._engine.buffers import Array
from weald._engine.progress import progress_bar

Task = TypeVar("Task")
Result = TypeVar("Result")
_ROWS_A_BATCH = 2**15  # trees on small tables share one call of the kernel
_QUICK_CELLS = 2**18  # a batch on such a table ends too soon for anyone to want to interrupt it
Scratch = TypeVar("Scratch")


def count_threads(n_jobs: int | None) -> int:
    """scikit-learn's meaning: None is one unless a joblib context says otherwise, and -1 is every core."""
    return int(effective_n_jobs(n_jobs))


def in_background(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int
) -> Iterator[Result]:
    """Results in order. The caller's thread only waits, so it notices Ctrl-C at once."""
    pool = ThreadPoolExecutor(n_threads, "weald")
    try:
        yield from pool.map(function, tasks)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_tasks(function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> list[Result]:
    """For short tasks: one thread means the caller's own."""
    if n_threads == 1 or len(tasks) == 1:
        return [function(task) for task in tasks]
    return list(in_background(function, tasks, n_threads))


@contextmanager
def reusing(idle: list[Scratch], make: Callable[[], Scratch]) -> Iterator[Scratch]:
    """Scratch that no other thread holds. After an error it may be dirty, so it is not used again."""
    try:
        scratch = idle.pop()  # atomic, which a test for emptiness beforehand would not be
    except IndexError:
        scratch = make()
    yield scratch
    idle.append(scratch)


class Executor(Protocol):
    @property
    def n_workers(self) -> int: ...

    def map(self, job: Callable[[Array], Result], batches: Sequence[Array]) -> Iterator[Result]:
        """`job(batch)` for each batch, in order."""


@dataclass
class Threads:
    n_workers: int
    interruptible: bool = True

    def map(self, job: Callable[[Array], Result], batches: Sequence[Array]) -> Iterator[Result]:
        if min(self.n_workers, len(batches)) == 1 and not self.interruptible:
            return map(job, batches)
        return in_background(job, batches, self.n_workers)


_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


@contextmanager
def growing_on(executor: Executor) -> Iterator[None]:
    """Every model fitted in this context grows its trees on `executor`."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def is_on_cluster() -> bool:
    return _executor.get() is not None


def run_batches(
    job: Callable[[Array], Result],
    items: Array,
    shape: tuple[int, ...],
    n_jobs: int | None,
    *,
    is_slow: bool = False,
    abandon: Callable[[], None] | None = None,
    verbose: int = 0,
) -> Generator[Result]:
    """The job's result for each batch of items, in order. `shape` is that of the job's table.

    `is_slow` is for a job that takes long even on a small table. After an error or Ctrl-C, `abandon` is
    called to stop the threads that still run.
    """
    n_rows, n_columns = shape
    executor = _executor.get() or Threads(count_threads(n_jobs), is_slow or n_rows * n_columns > _QUICK_CELLS)
    size = max(min(_ROWS_A_BATCH // n_rows, len(items) // (4 * executor.n_workers - 3)), 1)
    batches = np.array_split(items, -(-len(items) // size))
    with progress_bar("Growing trees", len(items), bool(verbose)) as advance:
        try:
            for batch, result in zip(batches, executor.map(job, batches), strict=True):
                yield result
                advance(len(batch))
        except BaseException:
            if abandon is not None:
                abandon()
            raise
