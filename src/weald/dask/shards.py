"""Forests on tables that fit no machine: the rows are dealt into random shards, each with trees of its own.

Shards are made in waves of one for each worker, and every wave reads the table again. So nothing has to be
spilled to disk, and a lost worker costs only part of one wave.
"""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle
from numbers import Integral
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed
from distributed import Client, Future, get_worker
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import check_random_state

from weald._base.dataset import Dataset
from weald._base.fingerprints import RowFingerprints, hash_rows, lowest_hashes
from weald._base.parameters import all_or_nothing, class_factors
from weald._columns.inputs import Inputs, check_weights, learn_inputs
from weald._engine.buffers import Array, starts
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._engine.table import MAX_ROWS
from weald._engine.targets import Targets
from weald._engine.tree_arrays import join
from weald._engine.trees import Trees
from weald.dask.cluster import Payload, in_order, memory_limit, place, submit_trees, workers_of
from weald.dask.partitions import (
    MAX_LEVELS,
    Part,
    TableSummary,
    check_unchanged,
    class_numbers,
    joined_parts,
    lazily,
    summarise_table,
)
from weald.forest.fitting import fit_forest
from weald.forest.forests import BaseForest

# Sizes are in bytes, and err on the large side.
_FOR_GROWING, _FOR_THE_MODEL = 1 / 4, 1 / 4  # of the limit; the rest is for libraries and partitions
_A_CELL = 20  # as dealt, joined and ranked, with the distinct values and the search's row subsets
_SCRATCH_A_ROW, _SCRATCH_A_CLASS = 250, 8  # for each thread
_A_PURE_LEAF = 28  # with its split, where a classifier stores only its leaves
_A_FULL_NODE = 36  # without its values
_ROWS_A_CLASS = 10  # in every shard, on average, as far as the class has them


def check_forest(forest: BaseEstimator, rows_per_tree: int | None) -> None:
    if not isinstance(forest, BaseForest):
        raise TypeError(
            f"{type(forest).__name__} needs its table in memory: only boosted trees, random forests and "
            "extra trees can be fitted from partitions. Pass X.compute(), or a sample of it."
        )
    forest.validate_parameters()
    for name in ("oob_score", "warm_start"):
        if getattr(forest, name):
            raise ValueError(f"{name} needs the table in memory, so a fit from partitions cannot have it.")
    if not (rows_per_tree is None or (isinstance(rows_per_tree, Integral) and 0 < rows_per_tree <= MAX_ROWS)):
        allowed = f"a whole number from 1 to {MAX_ROWS:,}"
        raise ValueError(f"rows_per_tree must be {allowed}, not {rows_per_tree!r}.")


@dataclass
class _ShardedFit:
    forest: BaseForest  # knows its columns and classes, but has no trees
    inputs: Inputs
    first_rows: Array  # of each partition, and the end
    n_shards: int
    seed: int
    extra_chances: Array  # by class: that a row of it is in any other shard too


@all_or_nothing
def fit_on_shards(
    forest: BaseForest, partitions: list[Delayed], client: Client, rows_per_tree: int | None
) -> BaseForest:
    unfitted = clone(forest)
    found = summarise_table(partitions, unfitted, client)
    inputs, sizes = _learn_columns(unfitted, found), found.sizes
    n_rows = sum(sizes)
    n_shards = -(-n_rows // int(rows_per_tree or rows_that_fit(unfitted, workers_of(client).values())))
    random = check_random_state(forest.random_state)
    seeds = draw_seeds(random, forest.n_estimators)
    fit = _ShardedFit(
        unfitted, inputs, starts(sizes), n_shards, int(seeds[0]), _extra_chances(unfitted, found, n_shards)
    )
    parts, hashes = [], []
    with progress_bar("Growing trees", len(seeds), bool(forest.verbose)) as advance:
        for trees, lowest in _grow_in_waves(fit, partitions, seeds, client):
            parts.append(trees)
            hashes.append(lowest)
            advance(len(trees))
    forest.copy_columns_from(unfitted)
    forest.__dict__.update({name: value for name, value in vars(unfitted).items() if name.endswith("_")})
    forest.sampler_, forest.row_fingerprints_ = None, RowFingerprints(lowest_hashes(np.concatenate(hashes)))
    forest.set_trees(join(parts), seeds, inputs)
    forest.rows_per_tree_ = -(-n_rows // n_shards)
    return forest


def _learn_columns(unfitted: BaseForest, found: TableSummary) -> Inputs:
    """Teach an unfitted forest the table's columns and classes."""
    _, inputs = learn_inputs(unfitted, found.table(), unfitted.categorical_features)
    for column in inputs.schema.columns if inputs.schema else ():
        if len(column.levels) > MAX_LEVELS:
            raise ValueError(f"Column {column.name!r} has over {MAX_LEVELS:,} labels. Is it an identifier?")
    unfitted.learn_targets(found.labels.repeat(2))  # or they would look like amounts, which never recur
    if isinstance(weights := getattr(unfitted, "class_weight", None), dict | list):
        (weights,) = [weights] if isinstance(weights, dict) else weights
        by_number = class_factors(weights, unfitted.classes_)
        unfitted.class_weight = dict(enumerate(by_number))  # shards hold class numbers, and may lack some
    return inputs


def _extra_chances(forest: BaseForest, found: TableSummary, n_shards: int) -> Array:
    """Dealt evenly, a rare class would miss most shards, whose trees would then outvote the others."""
    if not is_classifier(forest):
        return np.zeros(1)
    counts = np.bincount(class_numbers(forest.classes_, found.labels), found.counts)
    return np.where(counts < _ROWS_A_CLASS * n_shards, _ROWS_A_CLASS / counts, 0.0)


def _grow_in_waves(
    fit: _ShardedFit, partitions: list[Delayed], seeds: Array, client: Client
) -> Iterator[tuple[Trees, Array]]:
    placed = place(client, Payload.of(fit))
    seeds_by_shard = np.array_split(seeds, min(fit.n_shards, len(seeds)))
    done = 0
    while done < len(seeds_by_shard):
        addresses = list(workers_of(client))
        wave = {shard: seeds_by_shard[shard] for shard in range(done, len(seeds_by_shard))[: len(addresses)]}
        for payload in in_order(_submit_wave(placed, partitions, wave, addresses, client)):
            yield payload.content
        done += len(wave)


def _submit_wave(
    fit: Future, partitions: list[Delayed], wave: dict[int, Array], addresses: list[str], client: Client
) -> Iterator[Future]:
    """`wave` has the seeds of each shard. Where workers outnumber the shards, several get the same one."""
    dealt = [lazily(_deal, part, number, list(wave), fit) for number, part in enumerate(partitions)]
    pieces = client.compute([lazily(getitem, each, shard) for shard in wave for each in dealt])
    workers = cycle(addresses)
    for i, seeds in enumerate(wave.values()):
        shard = pieces[i * len(dealt) : (i + 1) * len(dealt)]
        for turn, some in enumerate(np.array_split(seeds, min(len(addresses) // len(wave), len(seeds)))):
            yield submit_trees(client, next(workers), _grow, fit, some.tolist(), turn == 0, *shard)


def _deal(part: Part, number: int, shards: list[int], payload: Payload) -> dict[int, Part | None]:
    """A partition's rows for each of these shards, as numbers. Every shard gets an even part of them."""
    fit: _ShardedFit = payload.content
    first, last = fit.first_rows[number : number + 2]
    check_unchanged(part, last - first)
    dealt = (first + np.random.default_rng([fit.seed, number]).permutation(last - first)) % fit.n_shards
    chances = np.zeros(1)
    if is_classifier(fit.forest):
        part = part._replace(y=class_numbers(fit.forest.classes_, part.y))
        chances = fit.extra_chances[part.y]

    def rows_of(shard: int) -> Array:
        lots = np.random.default_rng([fit.seed, number, shard]).random(len(dealt)) if chances.any() else 1.0
        return np.flatnonzero((dealt == shard) | (lots < chances))

    return {shard: _encoded(part, rows_of(shard), fit) for shard in shards}


def _encoded(part: Part, rows: Array, fit: _ShardedFit) -> Part | None:
    if not len(rows):
        return None
    X, _ = learn_inputs(fit.forest, part.X.take(rows, axis=0), known=fit.inputs)
    return Part(X, part.y[rows], None if part.weights is None else part.weights[rows])


def _grow(payload: Payload, seeds: list[int], fingerprints: bool, *pieces: Part | None) -> Payload:
    """Trees on one shard, and the fingerprints by which its rows can be recognised."""
    fit: _ShardedFit = payload.content
    forest = copy.copy(fit.forest)
    X, y, weights, *_ = joined_parts(list(filter(None, pieces)))
    targets = Targets.classes(y, forest.n_classes_) if is_classifier(forest) else forest.learn_targets(y)
    sampler = forest.learn_sampler(y, targets, check_weights(weights, len(y)))
    data, n_threads = Dataset(X, fit.inputs.n_levels, targets), get_worker().state.nthreads
    trees = fit_forest(forest.make_tree(), data, sampler, np.array(seeds, np.int64), n_threads)
    lowest = lowest_hashes(hash_rows(X, targets.values)) if fingerprints else np.empty(0, np.uint64)
    return Payload.of((trees, lowest))


def rows_that_fit(forest: BaseForest, workers: Iterable[dict[str, Any]]) -> int:
    """The smallest worker must be able to grow trees on a shard, and to predict with the whole model."""
    width, rows = getattr(forest, "n_classes_", 1), float(MAX_ROWS)
    for worker in workers:
        limit = memory_limit(worker)
        scratch = worker["nthreads"] * (_SCRATCH_A_ROW + _SCRATCH_A_CLASS * width)
        a_row = _A_CELL * forest.n_features_in_ + scratch
        rows = min(rows, _FOR_GROWING * limit / a_row, _rows_for_model(forest, width, _FOR_THE_MODEL * limit))
    return max(int(rows), 1)


def _rows_for_model(forest: BaseForest, width: int, memory: float) -> float:
    """Fully grown trees have leaves in proportion to their rows; most of all if the target is noise."""
    least = forest.min_samples_leaf
    if is_classifier(forest) and forest.class_weight is None and not forest.max_leaf_nodes:
        mixed = least != 1 or forest.max_depth is not None
        a_leaf, leaves_a_row = _A_PURE_LEAF + (8 * width if mixed else 0), 1 - 1 / max(width, 2)
    else:
        a_leaf, leaves_a_row = 2 * (_A_FULL_NODE + 8 * width), 1.0
    leaves = memory / (a_leaf * forest.n_estimators)
    depth = min(forest.max_depth or 62, 62)
    if min(forest.max_leaf_nodes or np.inf, 2**depth, 1 / least if least < 1 else np.inf) <= leaves:
        return MAX_ROWS
    return leaves * max(least, 1) / (leaves_a_row * (0.632 if forest.bootstrap else 1.0))
