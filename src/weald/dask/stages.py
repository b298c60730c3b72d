"""The stages of a boosted fit on a cluster: their rows put in bins on the workers, and trees grown there."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from distributed import Future
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._engine.binning import learn_bins, put_in_bins
from weald._engine.block_trees import BlockTrees
from weald._engine.blocks import Block
from weald._engine.boosting import BoostedRows, BoosterTrees, Schedule, run_rounds, shard_size
from weald._engine.buffers import Array
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._kernels.boosting.state import Bins
from weald.boosting.categories import FrequentCategories, count_categories
from weald.boosting.estimators import BaseBoostedTrees
from weald.boosting.features import MadeFeatures
from weald.boosting.selection import choose_ratios
from weald.boosting.training import BaseTrainer, Settings
from weald.dask.actors import HeldBlocks
from weald.dask.cluster import Payload, memory_limits, new_key
from weald.dask.partitions import Part, lazily
from weald.dask.plans import Plan, StagePlan
from weald.dask.table import PartitionedTable, rows_of

_BLOCK_BYTES, _BLOCK_ROWS = 2**25, 2**19  # at most, roughly
_SPARE_MEMORY = 0.15  # of the workers'. If the bins take less, a copy by columns speeds the fit up.
CELLS_AT_ONCE = 2**20


def _numbers(model: BaseBoostedTrees, part: Part) -> Array:
    """The model's table, with any calendar's features."""
    return model.inputs_.table_of(model, model.inputs_.as_numbers(model, part.X))


class StagesOnCluster:
    def __init__(
        self,
        model: BaseBoostedTrees,
        like: Dataset,
        table: PartitionedTable,
        plan: Future,
        planned: list[StagePlan],
        held: ExitStack,
    ) -> None:
        """`like` has the table's columns. What is put on the workers is freed with `held`."""
        self._model, self._like, self._table = copy.copy(model), like, table
        self._plan, self._planned, self._held = plan, planned, held.enter_context(ExitStack())
        self._samples: dict[int, Dataset] = {}

    def __len__(self) -> int:
        return len(self._planned)

    def _with_columns(self, thin: Dataset) -> Dataset:
        assert thin.positions is not None
        X = np.concatenate(self._table.take(thin.positions, partial(_numbers, self._model)))
        return replace(thin, X=X, n_levels=self._like.n_levels, constraints=self._like.constraints)

    def sample(self, number: int) -> Dataset:
        if number not in self._samples:
            self._samples[number] = self._with_columns(self._planned[number].outline.sample)
        return self._samples[number]

    def scored(self, number: int) -> Dataset | None:
        thin = self._planned[number].scored
        return None if thin is None else replace(self._with_columns(thin), positions=None)

    def trainer(self, number: int, settings: Settings, random: RandomState) -> BaseTrainer:
        model, sample, planned = self._model, self.sample(number), self._planned[number]
        features, n_levels = (
            MadeFeatures(),
            np.zeros(sample.X.shape[1], int) if sample.n_levels is None else sample.n_levels,
        )
        if model.n_estimators == "auto":
            own = RandomState(draw_seeds(random, 1))
            features = choose_ratios(sample, planned.is_seen, own) if model.made_features else features
        frequent = FrequentCategories.of_counts(self._count_categories(number, n_levels))
        n_levels = np.pad(frequent.count_levels(n_levels), (0, len(features)))
        bins = learn_bins(frequent.apply(features.append(sample.X, None)), n_levels, settings.max_bins)
        self._held.close()  # the stage before is done with
        binning = _Binning(model, features, frequent, bins)
        blocks = self._held.enter_context(self._blocks(number, binning))
        return _BlockTrainer(binning, blocks.ask, planned, sample)

    def _kept_rows(self, number: int, partitions: Any) -> dict[int, tuple[Any]]:
        """For each partition that has rows of the stage, which they are."""
        starts, own = self._table.starts.tolist(), self._planned[number].starts
        if own[-1] == starts[-1]:
            return dict.fromkeys(partitions, (None,))
        return {
            at: (lazily(_rows_of_partition, self._plan, number, *starts[at : at + 2]),)
            for at in partitions
            if own[at] < own[at + 1]
        }

    def _count_categories(self, number: int, n_levels: Array) -> dict[int, Array]:
        model = self._model
        if not count_categories(self.sample(number).X[:1], n_levels):
            return {}

        def count(part: Part, rows: Array | None) -> dict[int, Array]:
            return count_categories(_numbers(model, part if rows is None else rows_of(part, rows)), n_levels)

        counts = self._table.lazily(count, self._kept_rows(number, range(len(self._table.parts))))
        return self._table.reduce(counts, lambda one, other: {at: one[at] + other[at] for at in one})

    def _blocks(self, number: int, binning: "_Binning") -> HeldBlocks:
        """Runs of whole shards, as many for each thread."""
        client, planned = self._table.client, self._planned[number]
        n_rows, n_columns, size = (
            planned.outline.n_rows,
            len(binning.bins.n_bins),
            shard_size(planned.outline.n_rows),
        )
        n_threads, n_shards = sum(client.nthreads().values()) or 1, -(-n_rows // size)
        n_turns = -(-n_rows // (n_threads * min(_BLOCK_ROWS, _BLOCK_BYTES // n_columns + 1)))
        n_blocks = min(n_turns * n_threads, n_shards)
        bounds = list(
            pairwise((np.arange(n_blocks + 1) * n_shards // n_blocks * size).clip(max=n_rows).tolist())
        )
        by_column = n_rows * n_columns < _SPARE_MEMORY * sum(memory_limits(client))
        layout = Payload.of((binning.bins, planned.loss, by_column))

        def make(workers: dict[int, str]) -> dict[int, Future]:
            starts = planned.starts
            sources = {
                block: np.flatnonzero((starts[:-1] < bounds[block][1]) & (starts[1:] > bounds[block][0]))
                for block in workers
            }
            kept = self._kept_rows(number, sorted({at for own in sources.values() for at in own.tolist()}))
            binned, pieces = dict(zip(kept, self._table.lazily(binning.apply, kept), strict=True)), {}
            for block, (first, last) in ((block, bounds[block]) for block in workers):
                own = [
                    lazily(_piece, binned[at], int(first - starts[at]), int(last - starts[at]))
                    for at in sources[block].tolist()
                    if at in binned
                ]
                pieces[block] = [lazily(_rows_of_block, self._plan, number, first, last), *own]
            futures = iter(client.compute([each for own in pieces.values() for each in own]))
            return {
                block: client.submit(
                    _block,
                    layout,
                    bounds[block][0],
                    *islice(futures, len(own)),
                    key=new_key("block"),
                    workers=[workers[block]],
                    allow_other_workers=True,
                )
                for block, own in pieces.items()
            }

        return HeldBlocks(client, n_blocks, make)


@dataclass(frozen=True)
class _Binning:
    model: BaseBoostedTrees
    features: MadeFeatures
    frequent: FrequentCategories
    bins: Bins

    def apply(self, part: Part, rows: Array | None) -> Array:
        """Rows x columns of bytes. Reading a few rows at a time takes little memory."""
        rows = np.arange(len(part.y)) if rows is None else rows
        places = np.empty((len(rows), len(self.bins.n_bins)), np.uint8)
        step = max(CELLS_AT_ONCE // places.shape[1], 2**14)
        for first in range(0, len(rows), step):
            X = _numbers(self.model, rows_of(part, rows[first : first + step]))
            X = self.frequent.apply(self.features.append(X, None))
            places[first : first + step] = put_in_bins(self.bins, X, by_column=False).by_row.reshape(X.shape)
        return places


def _rows_of_partition(plan: Plan, stage: int, first: int, last: int) -> Array | None:
    return plan.rows[stage].of_partition(first, last)


def _rows_of_block(plan: Plan, stage: int, first: int, last: int) -> tuple[Array, BoostedRows]:
    return plan.rows[stage].of_block(first, last)


def _piece(places: Array, first: int, last: int) -> Array:
    """A view would keep the whole partition's."""
    return places if first <= 0 and last >= len(places) else places[max(first, 0) : last].copy()


def _block(layout: Payload, first_row: int, by_row: tuple[Array, BoostedRows], *pieces: Array) -> Block:
    (bins, loss, by_column), places = layout.content, np.concatenate(pieces)
    transposed = np.ascontiguousarray(places.T).ravel() if by_column else np.empty(0, np.uint8)
    bins = bins._replace(n_rows=len(places), by_row=places.ravel(), by_column=transposed)
    return Block(first_row, bins, loss._replace(targets=by_row[0]), BoostedRows(*by_row[1]))


class _BlockTrainer(BaseTrainer):
    def __init__(
        self, binning: _Binning, ask: Callable[..., list[Any]], planned: StagePlan, sample: Dataset
    ) -> None:
        self.features, self.frequent, self._n_jobs = binning.features, binning.frequent, binning.model.n_jobs
        self._bins, self._ask = binning.bins._replace(n_rows=planned.outline.n_rows), ask
        self._planned, self._sample, self._stops_early = planned, sample, binning.model.n_estimators == "auto"
        self._is_verbose = bool(binning.model.verbose)

    def grow(self, settings: Settings, seeds: Array, verbose: bool = False) -> list[BoosterTrees]:
        parameters, planned = settings.for_kernel(self._sample, self._bins), self._planned
        trees = BlockTrees(self._ask, self._bins, parameters, planned.loss, planned.starting_values, seeds[0])
        with progress_bar(
            "Boosting" if verbose else "Trying a size of tree", settings.max_iter, self._is_verbose
        ) as advance:
            schedule = Schedule(settings.max_iter, self._stops_early, advance=advance)
            return [run_rounds(trees.grow, self._bins, parameters, len(planned.starting_values), schedule)]

    def ensemble(self, booster: BoosterTrees, n_rounds: int) -> TreeEnsemble:
        bins, outputs = self._bins, range(booster.sizes.shape[1])
        return replace(
            self._planned.ensemble,
            outputs=[booster.trees(bins, len(bins.n_bins), each, n_rounds) for each in outputs],
        )
