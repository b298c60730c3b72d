"""Parquet tables that only the workers of a cluster read, a few row groups at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client
from sklearn.base import BaseEstimator

from weald._base.metrics import Task
from weald._columns.inputs import MAX_CLASSES
from weald._columns.spellings import note_spellings, spellings_of
from weald.boosting import stages
from weald.boosting.estimators import BaseBoostedTrees
from weald.dask.boosting import fit_boosted
from weald.dask.cluster import Payload, in_order, new_key, place
from weald.dask.partitions import Part, lazily
from weald.dask.shards import check_forest, fit_on_shards
from weald.io.novelty import Novelty
from weald.io.row_columns import RowColumns
from weald.io.saved import Answer, SavedModel
from weald.io.tables.base import ReadOptions, RowGroupRange
from weald.io.tables.reading import read_row_groups, split_table
from weald.io.training import (
    Kinds,
    OptionError,
    TrainingTable,
    in_own_unit,
    kind_of_target,
    read_target,
    refuse_infinities,
)

_SAMPLE_CELLS = 2**22
_SMALL_CELLS = 2**24
_AHEAD_A_THREAD = 2


def _call(job: Payload, row_range: Payload) -> Any:
    return job.content(row_range.content)


class Folder:
    """Or a single file. Workers must find it under the same absolute path."""

    def __init__(self, path: Path, reading: ReadOptions, client: Client) -> None:
        if (ranges := split_table(path)) is None:
            raise OptionError(f"{path}: with ", "client", ", this table must be Parquet, or a folder of it.")
        self.path, self.reading, self.client = path.expanduser().resolve(), reading, client
        self.ranges, self.n_rows = ranges, sum(each.n_rows for each in ranges)

    def is_small(self) -> bool:
        """Whether the client can read it whole, and boosted trees would then learn more from it."""
        if self.n_rows >= stages.LARGE_ROWS or not self.ranges:
            return not self.ranges
        read = self._reader()
        n_columns = next(self._map(lambda each: read(each).shape[1], self.ranges[:1]))
        return self.n_rows * n_columns <= _SMALL_CELLS

    def _map(
        self, job: Callable[[RowGroupRange], Any], ranges: Sequence[RowGroupRange] = ()
    ) -> Iterator[Any]:
        """`job` of each range on the workers, in order, with only a few results waiting at a time."""
        client, placed = self.client, place(self.client, Payload.of(job))
        futures = (
            client.submit(_call, placed, Payload.of(one), key=new_key("rows"))
            for one in ranges or self.ranges
        )
        return in_order(futures, _AHEAD_A_THREAD * sum(client.nthreads().values()) + 1)

    def _reader(self, **options: Any) -> Callable[[RowGroupRange], pd.DataFrame]:
        return partial(read_row_groups, self.path, **options, **vars(self.reading))

    def sample(self, kinds: Kinds) -> pd.DataFrame:
        """Rows to tell the task and the useless columns by. A small table comes whole."""
        read, n_rows = self._reader(kinds=kinds), self.n_rows
        samples = list(self._map(lambda row_range: _sampled(read(row_range), n_rows)))
        for row_range, sample in zip(self.ranges, samples, strict=True):
            if odd := set(sample.columns) ^ set(samples[0].columns):
                raise ValueError(f"{self.path}: {row_range.part} and the first file differ in {min(odd)!r}.")
        rows = pd.concat(samples)
        note_spellings(rows, spellings_of(samples[0]))
        return rows

    def fit(
        self,
        model: BaseEstimator,
        sample: TrainingTable,
        target: str,
        row_columns: RowColumns,
        rows_per_tree: int | None,
    ) -> None:
        """Fit on all rows, read as the `sample` was, and correct its counts by them."""
        if not isinstance(model, BaseBoostedTrees):
            check_forest(model, rows_per_tree)
        path, task, kinds = self.path, sample.task, {target: kind_of_target(sample.task)}
        read_cells = self._reader(columns=[target], kinds=kinds)
        found, sizes = zip(*self._map(lambda each: _counted(read_cells(each)[target], task)), strict=True)
        counts = pd.concat([each for each in found if len(each)]).groupby(level=0, sort=False).sum()
        written, spelling = counts.index, sample.target_spelling
        labels = in_own_unit(written.to_numpy(), spelling)
        if task == "classification":
            labels = read_target(pd.Series(written, name=target), task, path, None).values
        names = list(dict.fromkeys([*sample.X.columns, *row_columns.kinds, target]))
        beside = {name: kind for name, kind in row_columns.kinds.items() if kind}
        read, features = self._reader(columns=names, kinds=kinds | beside), list(sample.X.columns)
        categories = dict.fromkeys(sample.X.select_dtypes("category"), "category")

        def read_part(row_range: RowGroupRange) -> Part:
            X = read(row_range)
            X = X if (present := X[target].notna()).all() else X[present]
            (groups, time, weights), cells = row_columns.values(X, path), X[target]
            by_row = weights, *(each.to_numpy() if np.ndim(each) else None for each in (groups, time))
            X = X.drop(columns=X.columns.difference(features))
            refuse_infinities(X, path)
            if task == "regression":
                return Part(X.astype(categories), in_own_unit(cells.to_numpy(np.float64), spelling), *by_row)
            return Part(X.astype(categories), labels[written.get_indexer(cells)], *by_row)

        job = place(self.client, Payload.of(read_part))
        parts = [lazily(_call, job, Payload.of(each)) for each in self.ranges]
        if isinstance(model, BaseBoostedTrees):
            ties = (False if each is False else None for each in sample.by_row[:2])
            fit_boosted(model, parts, self.client, *ties)
        else:
            fit_on_shards(model, parts, self.client, rows_per_tree)
        sample.n_rows, sample.target_counts = sum(sizes), counts.set_axis(labels)
        sample.n_without_target = self.n_rows - sample.n_rows

    def predictions(self, saved: SavedModel, ids: Sequence[str], answer: Answer) -> Iterator[pa.Table]:
        """`SavedModel.predictions`, made by the workers. Their warnings are given here."""
        predict = partial(saved.predict_rows, self.path, self.reading, ids, answer)

        def on_worker(row_range: RowGroupRange) -> tuple[list[pa.Table], Novelty]:
            found = Novelty()
            return list(predict(row_range, found)), found

        new = Novelty()
        for pieces, found in self._map(on_worker):
            new.add(found)
            yield from pieces
        new.warn()


def _sampled(frame: pd.DataFrame, n_rows_in_all: int) -> pd.DataFrame:
    """Random rows, and for each column one that is filled and one that differs from it, if there are such."""
    fraction = _SAMPLE_CELLS / (n_rows_in_all * frame.shape[1])
    chosen = np.random.default_rng(frame.index[0]).random(len(frame)) < fraction
    for _, cells in frame.items():
        if (filled := cells.notna().to_numpy()).any() and np.isscalar(first := cells.iloc[filled.argmax()]):
            chosen[(filled & cells.ne(first).to_numpy(bool, na_value=False)).argmax()] = True
        chosen[filled.argmax()] = True
    note_spellings(rows := frame[chosen], spellings_of(frame))
    return rows


def _counted(cells: pd.Series, task: Task) -> tuple[pd.Series, int]:
    """The counts of the classes or of the extreme amounts, and the number of rows with a target."""
    cells = cells.dropna()
    if task == "regression":
        return cells[(cells == cells.min()) | (cells == cells.max())].value_counts(), len(cells)
    counts = cells.value_counts(sort=False)
    return counts[counts > 0].iloc[: MAX_CLASSES + 1], len(cells)
