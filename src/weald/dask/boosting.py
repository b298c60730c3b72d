"""Boosted trees on a table that lies in partitions. Workers keep its rows in bins, and histograms travel."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed
from distributed import Client, get_worker
from numpy.random import RandomState
from sklearn.base import clone
from sklearn.utils import check_random_state

from weald._base.dataset import Dataset
from weald._base.fingerprints import RowFingerprints, hash_rows, lowest_hashes
from weald._base.metrics import Metric
from weald._base.ties import Tie
from weald._columns.errors import expecting_new_labels
from weald._engine.buffers import Array
from weald._engine.table import MAX_ROWS
from weald.boosting import stages
from weald.boosting.estimators import BaseBoostedTrees
from weald.dask.cluster import Payload, memory_limits, new_key
from weald.dask.partitions import Part, TableSummary, joined_parts, lazily, summarise_table
from weald.dask.plans import Plan, make_plan, without_columns
from weald.dask.reading import learn_columns, targets_of
from weald.dask.stages import CELLS_AT_ONCE, StagesOnCluster
from weald.dask.table import PartitionedTable, rows_of

_LOCAL_BYTES_A_CELL = 100  # that a fit with five boosters and made features takes


def fit_boosted(
    model: BaseBoostedTrees, parts: list[Delayed], client: Client, groups: Tie, time: Tie
) -> BaseBoostedTrees:
    """`groups` and `time` are names of columns, None or False, unless the parts hold their values."""
    model.chosen_settings()
    found = summarise_table(parts, unfitted := clone(model), client)
    table = PartitionedTable(client, parts, found.sizes)
    if len(table) > MAX_ROWS:
        raise ValueError(f"X has {len(table):,} rows, but the limit is {MAX_ROWS:,}.")
    n_bytes = len(table) * len(found.columns) * _LOCAL_BYTES_A_CELL
    if (
        model.n_estimators == "auto"
        and len(table) - found.n_weightless < stages.LARGE_ROWS
        and n_bytes < min(memory_limits(client))
    ):
        job = lazily(_fit_whole, Payload.of((unfitted, groups, time)), *table.parts)
        fitted, messages = client.compute(job).result().content
        for message in messages:
            warnings.warn(message, stacklevel=3)
    else:
        if model.n_estimators != "auto":
            groups, time = (False if each is None else each for each in (groups, time))
        with ExitStack() as held:
            fitted = _fit_in_blocks(
                unfitted, table, found, (groups, time), check_random_state(model.random_state), held
            )
    model.__dict__ = vars(fitted) | model.get_params(deep=False)
    return model


def _fit_whole(job: Payload, *parts: Part) -> Payload:
    """Five boosters suit a small table better than one, and a single worker holds it easily."""
    (model, groups, time), part = job.content, joined_parts(parts)
    model = clone(model).set_params(n_jobs=get_worker().state.nthreads, verbose=0)
    groups, time = groups if part.groups is None else part.groups, time if part.time is None else part.time
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(part.X, part.y, part.weights, groups, time)
    return Payload.of((model, [each.message for each in caught or ()]))


def _fit_in_blocks(
    model: BaseBoostedTrees,
    table: PartitionedTable,
    found: TableSummary,
    tied: tuple[Tie, Tie],
    random: RandomState,
    held: ExitStack,
) -> BaseBoostedTrees:
    if model.text_features is not None and len(model.text_features):  # type: ignore[arg-type]
        raise ValueError("A fit from partitions reads no words, so it cannot have text_features.")
    sample, ties, tied_by = learn_columns(model, table, found, *tied)
    ties.warn()
    with expecting_new_labels():
        numbers, targets = model.inputs_.prepare_float32(model, sample.X), targets_of(model, sample.y)
        data = Dataset(numbers, model.inputs_.n_levels, targets, constraints=model.constraints_for(targets))
        data = model.with_dates_and_words(data, sample.X)
    if isinstance(goal := model.goal(data), Metric) and model.n_estimators != "auto":
        raise ValueError(f"On partitions, a threshold for {goal.name} needs n_estimators='auto'.")

    thin = table.lazily(partial(without_columns, model, tied_by), table.first_rows)
    plan = table.client.compute(lazily(make_plan, Payload.of((model, table.starts, random)), *thin))
    held.callback(plan.cancel)
    planned, random = table.client.submit(_small_parts, plan, key=new_key("plan")).result().content
    on_cluster = StagesOnCluster(model, data, table, plan, planned, held)
    outline = replace(planned[0].outline, sample=on_cluster.sample(0))
    model.row_fingerprints_ = RowFingerprints(_lowest_hashes(model, table))
    held_out = model.fit_stages(on_cluster, outline, random)
    # Of the ties, the model keeps only what its score is true of.
    groups, time = (None if each is None else np.zeros(1, int) for each in (tied_by.groups, tied_by.time))
    model.validate(outline.sample, replace(ties, groups=groups, time=time), held_out)
    return model


def _lowest_hashes(model: BaseBoostedTrees, table: PartitionedTable) -> Array:
    def of_part(part: Part, first_row: int) -> Array:
        pieces = np.array_split(np.arange(len(part.y)), part.X.size // CELLS_AT_ONCE + 1)
        some = (rows_of(part, rows) for rows in pieces if len(rows))
        hashes = [
            hash_rows(model.inputs_.prepare_float32(model, each.X), targets_of(model, each.y).values)
            for each in some
        ]
        return lowest_hashes(np.concatenate(hashes))

    return table.reduce(
        table.lazily(of_part, table.first_rows), lambda one, other: lowest_hashes(np.r_[one, other])
    )


def _small_parts(plan: Plan) -> Payload:
    return Payload.of((plan.stages, plan.random))
