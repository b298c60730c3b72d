"""Passes over the partitions of a table whose size is known."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed
from distributed import Client

from weald._columns.errors import expecting_new_labels
from weald._engine.buffers import Array, starts
from weald.dask.cluster import Payload, place
from weald.dask.partitions import Part, check_unchanged, lazily

_MERGED_AT_ONCE = 8


def _on_part(job: Payload, part: Part, n_rows: int, *arguments: Any) -> Any:
    check_unchanged(part, n_rows)
    with expecting_new_labels():
        return job.content(part, *arguments)


def _reduced(join: Payload, *values: Any) -> Any:
    return reduce(join.content, values)


def rows_of(part: Part, rows: Array) -> Part:
    return Part(part.X.take(rows, axis=0), *(None if each is None else each[rows] for each in part[1:]))  # type: ignore[arg-type]


class PartitionedTable:
    def __init__(self, client: Client, parts: list[Delayed], sizes: list[int]) -> None:
        """Empty partitions are dropped."""
        self.client, self.parts = client, [part for part, size in zip(parts, sizes, strict=True) if size]
        self.starts = starts([size for size in sizes if size])
        self._jobs: list[Any] = []  # a lazy graph may keep only their keys

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def first_rows(self) -> dict[int, tuple[int]]:
        """As arguments for `lazily`."""
        return {at: (first,) for at, first in enumerate(self.starts[:-1].tolist())}

    def lazily(self, job: Callable[..., Any], arguments: Mapping[int, tuple[Any, ...]]) -> list[Delayed]:
        """`job(part, *arguments)` for the partitions of those numbers."""
        self._jobs.append(placed := place(self.client, Payload.of(job)))
        sizes = np.diff(self.starts).tolist()
        return [lazily(_on_part, placed, self.parts[at], sizes[at], *own) for at, own in arguments.items()]

    def reduce(self, results: list[Delayed], join: Callable[[Any, Any], Any]) -> Any:
        while len(results) > 1:
            firsts = range(0, len(results), _MERGED_AT_ONCE)
            results = [
                lazily(_reduced, Payload.of(join), *results[first : first + _MERGED_AT_ONCE])
                for first in firsts
            ]
        return self.client.compute(results[0]).result()

    def take(self, rows: Array, read: Callable[[Part], Any] = lambda part: part) -> list[Any]:
        """What is read from each partition's share of these rows, which are in order."""
        shares = enumerate(np.split(rows, rows.searchsorted(self.starts[1:-1])))
        arguments = {at: (own - self.starts[at],) for at, own in shares if len(own)}
        return self.client.gather(
            self.client.compute(self.lazily(lambda part, own: read(rows_of(part, own)), arguments))
        )
