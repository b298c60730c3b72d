"""The engine's executor for a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from distributed import Client, Future

from weald._engine.buffers import Array
from weald.dask.cluster import new_key, place, workers_of
from weald.dask.parcels import Cargo, Parcel

_TASKS_A_THREAD = 16  # enough to even out the workers; each task pays for its own scratch arrays
_JOBS_KEPT = 4  # the forests of a cascade's level take turns between a few forms of one table


def _run_batches(shell: Parcel, batches: Sequence[Array], *cargo: Cargo) -> Parcel:
    job = Parcel(shell.version, shell.pickled, list(cargo)).content
    return Parcel.of([job(np.array(batch)) for batch in batches])


def in_order(futures: Iterable[Future], n_ahead: int | None = None) -> Iterator[Any]:
    """Each result, released once it is fetched. Only `n_ahead` futures are taken before they are needed."""
    futures = iter(futures)
    waiting = deque(islice(futures, n_ahead))
    try:
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield result
    finally:
        for future in waiting:
            future.cancel()


class ClusterExecutor:
    """Arrays are known by their content, so jobs that share a table send it once."""

    def __init__(self, client: Client) -> None:
        self.client, self.n_jobs_run = client, 0
        self._placed: dict[Any, tuple[Future, int]] = {}  # with sizes; the longest unused comes first
        self._most_bytes = 0

    @property
    def n_workers(self) -> int:
        return len(self._threads())

    def _threads(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        workers = workers_of(self.client)
        most = max(each["nthreads"] for each in workers.values())
        return [address for i in range(most) for address, each in workers.items() if i < each["nthreads"]]

    def map(self, job: Callable[[Array], Any], batches: Sequence[Array]) -> Iterator[Any]:
        self.n_jobs_run += 1
        parcel, threads = Parcel.of(job), self._threads()
        cargo, shell = self._place(parcel.cargo), Parcel(parcel.version, parcel.pickled, [])
        del parcel
        groups = np.array_split(np.arange(len(batches)), min(len(batches), _TASKS_A_THREAD * len(threads)))
        # Without a hint Dask would start every task where the table first lands. It may still move them.
        futures = (
            self.client.submit(
                _run_batches,
                shell,
                batches[group[0] : group[-1] + 1],
                *cargo,
                key=new_key("trees"),
                workers=[address],
                allow_other_workers=True,
            )
            for group, address in zip(groups, cycle(threads))
        )
        for results in in_order(futures):
            yield from results.content

    def _place(self, cargo: list[Cargo]) -> list[Future]:
        futures = []
        for each in cargo:
            digest = each.digest()
            entry = self._placed.pop(digest, None) or (place(self.client, each), each.array.nbytes)
            self._placed[digest] = entry
            futures.append(entry[0])
        self._most_bytes = max(self._most_bytes, _JOBS_KEPT * sum(each.array.nbytes for each in cargo))
        while sum(size for _, size in self._placed.values()) > self._most_bytes:
            del self._placed[next(iter(self._placed))]
        return futures
