"""Permutation importance within a budget: on a forest's kernels, or else through a model's predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald._engine.buffers import Array
from weald.evaluation.explaining.probe import Probe, sample
from weald.evaluation.explaining.provenance import OUT_OF_BAG, TRAINING, Provenance
from weald.forest.forests import BaseForest
from weald.forest.importance import (
    Importances,
    added_loss,
    checked_scoring,
    draw_lenders,
    shuffle_columns,
    summarise,
    tally,
)

_FEWEST_ROWS = 100
_MOST_FOREST_ROWS = 20_000
_MOST_FOREST_CHANGES = 2**28  # rows x columns x repeats x classes
_MOST_PREDICTIONS = 200_000
_MOST_CELLS = 2**21  # of one table that is handed to the model, and of its answer
_MOST_COLUMNS = 60


def importances(
    probe: Probe, truth: Array, names: list[str], seen: Provenance, n_repeats: int, random: Any
) -> tuple[Importances, Array]:
    """The importances, and the positions in the table of the columns that they cover."""
    model, columns = probe.model, np.arange(probe.n_columns)
    scoring, width = checked_scoring(model, None), len(getattr(model, "classes_", [0]))
    lenders = draw_lenders(random, probe.n_rows, n_repeats)
    if isinstance(model, BaseForest):
        most = min(_MOST_FOREST_CHANGES // (len(columns) * n_repeats * width), _MOST_FOREST_ROWS)
        rows = sample(random, seen.rows, max(most, _FEWEST_ROWS))
        found = shuffle_columns(model, seen.X, truth, rows, lenders, seen.left_out, scoring, seen.basis)
        return replace(found, names=names), columns

    most = min(_MOST_PREDICTIONS // min(len(columns), _MOST_COLUMNS), _MOST_CELLS // max(len(columns), width))
    rows = sample(random, seen.rows, max(most // n_repeats, _FEWEST_ROWS))
    before = probe.predict(rows)

    def losses(group: Sequence[int], lenders: Array) -> Array:
        changes = probe.predict_borrowing(rows, group, lenders[:, rows]) - before
        return added_loss(scoring, truth[rows], before, changes.transpose(1, 0, 2)[:, None])

    while len(columns) > _MOST_COLUMNS:  # shuffle whole groups, and look further into those that matter
        groups = np.array_split(columns, _MOST_COLUMNS)
        harm = np.array([losses(group.tolist(), lenders[:1]).mean() for group in groups])
        share = max(_MOST_COLUMNS / len(columns), 1 / 4)
        kept = np.argsort(-harm, kind="stable")[: int(share * _MOST_COLUMNS)]
        columns = np.sort(np.concatenate([groups[i] for i in kept]))
    sums = np.concatenate([tally(losses([column], lenders)) for column in columns.tolist()])
    basis = TRAINING if seen.basis == OUT_OF_BAG else seen.basis  # `predict` asks every member
    return summarise([sums], truth[rows], [names[i] for i in columns], scoring, basis), columns
