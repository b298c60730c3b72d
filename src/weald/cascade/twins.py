"""Identical rows with different targets, through which a label can reach a row's own held-out vector.

Among twins, the mean of the others is lowest where the row's own target is highest, and a later level can
read that. Left alone, it scores 98% on random labels.
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._engine.buffers import Array
from .task import Task

BLOCKS_A_SET = 3
_CELLS_AT_ONCE = 2**18


def _hash_rows(X: Any) -> Array:
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)
    if sparse.issparse(X):
        return (
            sparse.csr_array((X.data.view(np.uint32).astype(np.uint64), X.indices, X.indptr), X.shape)
            @ factors
        )
    step = max(_CELLS_AT_ONCE // X.shape[1], 1)
    blocks = (X[first : first + step] + np.float32(0) for first in range(0, len(X), step))  # -0.0 to 0.0
    return np.concatenate([block.view(np.uint32) @ factors for block in blocks])


def find_twins(task: Task) -> Array:
    """A number that a row shares with its twins if their targets differ, and -1 for every other row."""
    _, firsts, sets = np.unique(_hash_rows(task.X), return_index=True, return_inverse=True)
    targets = task.targets.values
    differs = (targets != targets[firsts[sets]]).any(axis=1)
    return np.where(np.bincount(sets, differs)[sets] > 0, sets, -1)


def twin_blocks(twins: Array, random: np.random.RandomState) -> Array | None:
    """Groups that deal each set of twins into a few blocks, so that a vector says little of one label."""
    rows = random.permutation(np.flatnonzero(twins >= 0))
    rows = rows[np.argsort(twins[rows], kind="stable")]
    firsts = twins[rows].searchsorted(twins[rows])
    places = np.arange(len(rows)) - firsts
    if places.max(initial=0) < BLOCKS_A_SET:
        return None
    leaders = np.arange(len(twins))
    leaders[rows] = rows[firsts + places % BLOCKS_A_SET]
    return np.unique(leaders, return_inverse=True)[1]
