"""Parquet tables that only the workers of a cluster read, stretch by stretch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weald._columns.labels import MAX_CLASSES
from weald._engine.buffers import Array
from weald.cli.options import Reading
from weald.cli.targets import kind_of_target, understand_target
from weald.cli.training import TrainingTable, refuse_infinities
from weald.dask.cluster import new_key, place
from weald.dask.executor import in_order
from weald.dask.parcels import Parcel
from weald.dask.partitions import Part, Partitions, lazily
from weald.dask.shares import check_forest, fit_on_shares
from weald.io.tables import Stretch, read_stretch, split_table

_SAMPLE_CELLS = 2**22
_AHEAD_A_THREAD = 2


def _call(job: Parcel, stretch: Parcel) -> Any:
    return job.content(stretch.content)


@dataclass
class Folder:
    """Or a single file. Workers must find it under the same absolute path."""

    path: Path
    stretches: list[Stretch]
    reading: Reading
    client: Any

    @classmethod
    def open(cls, path: Path, reading: Reading, client: Any) -> "Folder":
        if (stretches := split_table(path)) is None:
            raise ValueError(f"{path}: with --scheduler, this table must be Parquet, or a folder of it.")
        return cls(path.expanduser().resolve(), stretches, reading, client)

    def each(self, job: Callable[[Stretch], Any]) -> Iterator[Any]:
        """`job(stretch)` on the workers, in order, with only a few results waiting at a time."""
        placed = place(self.client, Parcel.of(job))
        futures = (
            self.client.submit(_call, placed, Parcel.of(stretch), key=new_key("stretch"))
            for stretch in self.stretches
        )
        return in_order(futures, _AHEAD_A_THREAD * sum(self.client.nthreads().values()) + 1)

    def reader(self, **options: Any) -> Callable[[Stretch], pd.DataFrame]:
        path, options = self.path, options | vars(self.reading)
        return lambda stretch: read_stretch(path, stretch, **options)

    def sample(self, kinds: dict[str, str]) -> pd.DataFrame:
        """Rows to tell the task and the useless columns by. A small table comes whole."""
        read, n_rows = self.reader(kinds=kinds), sum(stretch.n_rows for stretch in self.stretches)
        samples = list(self.each(lambda stretch: _sampled(read(stretch), n_rows)))
        for stretch, sample in zip(self.stretches, samples, strict=True):
            if odd := set(sample.columns) ^ set(samples[0].columns):
                raise ValueError(f"{self.path}: {stretch.part} and the first file differ in {min(odd)!r}.")
        return pd.concat(samples)

    def fit(
        self, forest: Any, sample: TrainingTable, target: str, rows_per_tree: int | None
    ) -> dict[str, Any]:
        """Fit on all rows, and correct the `sample` by them. Returns the facts that it cannot give."""
        check_forest(forest, rows_per_tree)
        kinds = {target: kind_of_target(sample.task)}
        counts, n_rows, labels = self._tally(target, sample.task)
        read = self.reader(columns=[*sample.X.columns, target], kinds=kinds)
        categories = list(sample.X.select_dtypes("category").columns)
        job = place(self.client, Parcel.of(_Rows(read, self.path, target, categories, counts.index, labels)))
        parts = [lazily(_call, job, Parcel.of(stretch)) for stretch in self.stretches]
        fit_on_shares(forest, Partitions(parts), self.client, rows_per_tree)
        n_without = sum(stretch.n_rows for stretch in self.stretches) - n_rows
        sample.n_without_target = n_without
        sample.y = counts.index.to_numpy(np.float64) if labels is None else labels
        baseline = 0.0 if labels is None else counts.max() / n_rows
        return {"rows": n_rows, "baseline": baseline, "rows_per_tree": forest.rows_per_tree_}

    def _tally(self, target: str, task: str) -> tuple[pd.Series, int, Array | None]:
        """The counts of the classes or extreme amounts, the rows with a target, and the classes' labels."""
        read = self.reader(columns=[target], kinds={target: kind_of_target(task)})
        tallies, sizes = zip(*self.each(lambda stretch: _counted(read(stretch)[target], task)), strict=True)
        counts = pd.concat([each for each in tallies if len(each)]).groupby(level=0, sort=False).sum()
        cells = pd.Series(counts.index, name=target)
        if task == "regression":
            return counts, sum(sizes), None
        return counts, sum(sizes), understand_target(cells, task, self.path, None).values


def _sampled(frame: pd.DataFrame, n_rows_in_all: int) -> pd.DataFrame:
    """Random rows, and for each column one that is filled and one that differs from it, if there are such."""
    share = _SAMPLE_CELLS / (n_rows_in_all * frame.shape[1])
    chosen = np.random.default_rng(frame.index[0]).random(len(frame)) < share
    for _, cells in frame.items():
        if (filled := cells.notna().to_numpy()).any() and np.isscalar(first := cells.iloc[filled.argmax()]):
            chosen[(filled & cells.ne(first).to_numpy(bool, na_value=False)).argmax()] = True
        chosen[filled.argmax()] = True
    return frame[chosen]


def _counted(cells: pd.Series, task: str) -> tuple[pd.Series, int]:
    cells = cells.dropna()
    if task == "regression":
        return cells[(cells == cells.min()) | (cells == cells.max())].value_counts(), len(cells)
    counts = cells.value_counts(sort=False)
    return counts[counts > 0].iloc[: MAX_CLASSES + 1], len(cells)


@dataclass
class _Rows:
    """Reads a stretch as `read_training_table` would."""

    read: Callable[[Stretch], pd.DataFrame]
    path: Path
    target: str
    categories: list[str]
    cells: pd.Index  # the target's distinct ones
    labels: Array | None  # for each of those; None for regression

    def __call__(self, stretch: Stretch) -> Part:
        X = self.read(stretch)
        X = X if (present := X[self.target].notna()).all() else X[present]
        cells = X.pop(self.target)
        refuse_infinities(X, self.path)
        y = cells.to_numpy(np.float64) if self.labels is None else self.labels[self.cells.get_indexer(cells)]
        return Part(X.astype(dict.fromkeys(self.categories, "category")), y)
