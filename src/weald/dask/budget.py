"""How many rows a tree can be given. Sizes are in bytes, and err on the large side."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier

from weald._engine.table import MAX_ROWS

_ASSUMED_LIMIT = 2**32  # of a worker that has none
_FOR_GROWING, _FOR_THE_MODEL = 1 / 4, 1 / 4  # of the limit; the rest is for libraries and partitions
_A_CELL = 20  # as dealt, joined and ranked, with the distinct values and the search's excerpts
_SCRATCH_A_ROW, _SCRATCH_A_CLASS = 250, 8  # for each thread
_A_PURE_LEAF = 28  # with its split, where a classifier stores only its leaves
_A_FULL_NODE = 36  # without its values


def rows_that_fit(forest: Any, workers: Iterable[dict[str, Any]]) -> int:
    """The smallest worker must be able to grow trees on a share, and to predict with the whole model."""
    width, rows = getattr(forest, "n_classes_", 1), float(MAX_ROWS)
    for worker in workers:
        limit = worker["memory_limit"] or _ASSUMED_LIMIT
        a_row = _A_CELL * forest.n_features_in_ + worker["nthreads"] * (
            _SCRATCH_A_ROW + _SCRATCH_A_CLASS * width
        )
        rows = min(rows, _FOR_GROWING * limit / a_row, _rows_for_model(forest, width, _FOR_THE_MODEL * limit))
    return max(int(rows), 1)


def _rows_for_model(forest: Any, width: int, room: float) -> float:
    """Fully grown trees have leaves in proportion to their rows; most of all if the target is noise."""
    least = forest.min_samples_leaf
    if is_classifier(forest) and forest.class_weight is None and not forest.max_leaf_nodes:
        mixed = least != 1 or forest.max_depth is not None
        a_leaf, leaves_a_row = _A_PURE_LEAF + 8 * width * mixed, 1 - 1 / max(width, 2)
    else:
        a_leaf, leaves_a_row = 2 * (_A_FULL_NODE + 8 * width), 1.0
    leaves = room / (a_leaf * forest.n_estimators)
    caps = [
        forest.max_leaf_nodes,
        forest.max_depth and 2 ** min(forest.max_depth, 62),
        least < 1 and 1 / least,
    ]
    if any(cap and cap <= leaves for cap in caps):
        return MAX_ROWS
    return leaves * max(least, 1) / (leaves_a_row * (0.632 if forest.bootstrap else 1.0))
