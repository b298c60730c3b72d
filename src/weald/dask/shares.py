"""Forests on tables that fit no machine: the rows are dealt into random shares, each with trees of its own.

Shares are made in waves of one for each worker, and every wave reads the table again. So nothing has to be
spilled to disk, and a lost worker costs only part of one wave.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from numbers import Integral
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client, Future, get_worker
from sklearn.base import clone, is_classifier
from sklearn.utils import check_random_state, compute_class_weight

from weald._columns.inputs import Inputs, check_weights, learn_inputs
from weald._columns.marks import hash_rows, mark_some_rows
from weald._engine.buffers import Array, starts
from weald._engine.fitting import grow_forest
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._engine.table import MAX_ROWS, Table
from weald._engine.targets import Targets
from weald._engine.tree_arrays import join
from weald._engine.trees import Trees
from weald.dask.budget import rows_that_fit
from weald.dask.cluster import new_key, place, workers_of
from weald.dask.executor import in_order
from weald.dask.parcels import Parcel
from weald.dask.partitions import Part, Partitions, lazily
from weald.dask.survey import MAX_LEVELS, survey
from weald.forest.checks import all_or_nothing
from weald.forest.forests import BaseForest


def check_forest(forest: Any, rows_per_tree: int | None) -> None:
    if not isinstance(forest, BaseForest):
        raise TypeError(
            f"{type(forest).__name__} needs its table in memory: only random forests and extra trees can be "
            "fitted from partitions. Pass X.compute(), or a sample of it."
        )
    forest._check_parameters()
    for name in ("oob_score", "warm_start"):
        if getattr(forest, name):
            raise ValueError(f"{name} needs the table in memory, so a fit from partitions cannot have it.")
    if not (rows_per_tree is None or (isinstance(rows_per_tree, Integral) and 0 < rows_per_tree <= MAX_ROWS)):
        raise ValueError(
            f"rows_per_tree must be a whole number from 1 to {MAX_ROWS:,}, not {rows_per_tree!r}."
        )


@dataclass
class _Plan:
    forest: Any  # knows its columns and classes, but has no trees
    inputs: Inputs
    first_rows: Array  # of each partition, and the end
    n_shares: int
    seed: int


@all_or_nothing
def fit_on_shares(forest: Any, partitions: Partitions, client: Client, rows_per_tree: int | None) -> Any:
    blank = clone(forest)
    inputs, sizes = _agree(blank, partitions, client)
    n_rows = sum(sizes)
    n_shares = -(-n_rows // int(rows_per_tree or rows_that_fit(blank, workers_of(client).values())))
    random = check_random_state(forest.random_state)
    seeds = draw_seeds(random, forest.n_estimators)
    plan = _Plan(blank, inputs, starts(sizes), n_shares, int(seeds[0]))
    parts, hashes = [], []
    with progress_bar("Growing trees", len(seeds), bool(forest.verbose)) as advance:
        for trees, lowest in _grow_in_waves(plan, partitions, seeds, client):
            parts.append(trees)
            hashes.append(lowest)
            advance(len(trees))
    learned = {name: value for name, value in vars(blank).items() if name.endswith("_")}
    for name in ("_bag", "feature_names_in_"):  # of an earlier fit
        vars(forest).pop(name, None)
    vars(forest).update(learned, _row_marks=mark_some_rows(np.concatenate(hashes)))
    forest._hold(join(parts), seeds, inputs)
    forest.rows_per_tree_ = -(-n_rows // n_shares)
    return forest


def _agree(blank: Any, partitions: Partitions, client: Client) -> tuple[Inputs, list[int]]:
    """Teach an unfitted forest the table's columns and classes. Also returns the partitions' sizes."""
    found = client.compute(survey(partitions.parts, place(client, Parcel.of(blank)))).result()
    if not found.columns:
        raise ValueError("X has no rows or no columns.")
    _, inputs = learn_inputs(blank, found.table(), blank.categorical_features)
    for column in inputs.schema.columns if inputs.schema else ():
        if len(column.levels) > MAX_LEVELS:
            raise ValueError(f"Column {column.name!r} has over {MAX_LEVELS:,} labels. Is it an identifier?")
    blank._learn_targets(found.labels.repeat(2))  # or they would look like amounts, which never recur
    if isinstance(weights := getattr(blank, "class_weight", None), dict | list):
        (weights,) = [weights] if isinstance(weights, dict) else weights
        by_number = compute_class_weight(weights, classes=blank.classes_, y=blank.classes_)
        blank.class_weight = dict(enumerate(by_number))  # shares hold class numbers, and may lack some
    return inputs, found.sizes


def _grow_in_waves(
    plan: _Plan, partitions: Partitions, seeds: Array, client: Client
) -> Iterator[tuple[Trees, Array]]:
    placed = place(client, Parcel.of(plan))
    seeds_by_share = np.array_split(seeds, min(plan.n_shares, len(seeds)))
    done = 0
    while done < len(seeds_by_share):
        addresses = list(workers_of(client))
        wave = {share: seeds_by_share[share] for share in range(done, len(seeds_by_share))[: len(addresses)]}
        for parcel in in_order(_submit_wave(placed, partitions, wave, addresses, client)):
            yield parcel.content
        done += len(wave)


def _submit_wave(
    plan: Future, partitions: Partitions, wave: dict[int, Array], addresses: list[str], client: Client
) -> Iterator[Future]:
    """`wave` has the seeds of each share. Where workers outnumber the shares, several get the same one."""
    dealt = [lazily(_deal, part, number, list(wave), plan) for number, part in enumerate(partitions.parts)]
    hands = client.compute([lazily(getitem, each, share) for share in wave for each in dealt])
    workers = cycle(addresses)
    for i, seeds in enumerate(wave.values()):
        for turn, some in enumerate(np.array_split(seeds, min(len(addresses) // len(wave), len(seeds)))):
            yield client.submit(
                _grow,
                plan,
                some.tolist(),
                turn == 0,
                *hands[i * len(dealt) : (i + 1) * len(dealt)],
                key=new_key("trees"),
                workers=[next(workers)],
                allow_other_workers=True,
            )


def _deal(part: Part, number: int, shares: list[int], parcel: Parcel) -> dict[int, Part | None]:
    """A partition's rows for each of these shares, as numbers. Every share gets an even part of them."""
    plan: _Plan = parcel.content
    first, last = plan.first_rows[number : number + 2]
    if len(part.y) != last - first:
        raise ValueError("The table changed during the fit. If it is computed at random, persist it first.")
    dealt = (first + np.random.default_rng([plan.seed, number]).permutation(last - first)) % plan.n_shares
    return {share: _encoded(part, np.flatnonzero(dealt == share), plan) for share in shares}


def _encoded(part: Part, rows: Array, plan: _Plan) -> Part | None:
    if not len(rows):
        return None
    X, _ = learn_inputs(plan.forest, part.X.take(rows, axis=0), known=plan.inputs)
    y = part.y[rows]
    if is_classifier(plan.forest):
        y = pd.Index(plan.forest.classes_).get_indexer(y).astype(np.int32)
        if y.min() < 0:  # kernels trust their input
            raise ValueError("The table changed during the fit: it has a new class.")
    return Part(X, y, None if part.weights is None else part.weights[rows])


def _grow(parcel: Parcel, seeds: list[int], marks_rows: bool, *hands: Part | None) -> Parcel:
    """Trees on one share, and the marks by which its rows can be recognised."""
    plan: _Plan = parcel.content
    forest, n_levels = copy.copy(plan.forest), plan.inputs.n_levels
    X, y, weights = (
        None if each[0] is None else np.concatenate(each) for each in zip(*filter(None, hands), strict=True)
    )
    assert X is not None and y is not None
    targets = Targets.classes(y, forest.n_classes_) if is_classifier(forest) else forest._learn_targets(y)
    sampler = forest._learn_sampler(y, targets, check_weights(weights, len(y)))
    settings = forest._settings(X.shape[1], n_levels, targets, forest._member_type.splitter == "random")
    n_threads = get_worker().state.nthreads
    trees = grow_forest(Table(X, n_levels), targets, settings, sampler, np.array(seeds, np.int64), n_threads)
    lowest = mark_some_rows(hash_rows(X, targets.values))[1:] if marks_rows else np.empty(0, np.uint64)
    return Parcel.of((trees, lowest))
