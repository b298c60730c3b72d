"""Products and solutions whose bits depend on neither threads nor the number of rows in a batch."""

import numpy as np

from weald._engine.buffers import Array, flat, round_up
from weald._kernels.algebra import combine_rows, eliminate
from weald._kernels.toolkit.lanes import LANES

_BLOCK = 64
_TERMS_AT_ONCE = 128  # keeps that part of the source in the L1 cache


def combine(weights: Array, source: Array, picks: Array | None = None) -> Array:
    """`weights @ source`, in the source's type. `picks` names a row of `source` for each weight."""
    length, n_terms = source.shape[1], weights.shape[1]
    if length < LANES:
        source = np.concatenate([source, np.zeros((len(source), LANES - length), source.dtype)], axis=1)
    result = np.empty((len(weights), source.shape[1]), source.dtype)
    picks = np.arange(n_terms) if picks is None else picks
    terms = flat(weights, source.dtype), flat(picks, np.int64), n_terms
    combine_rows(*terms, flat(source), source.shape[1], result.reshape(-1))
    return result[:, :length]


def products(columns: Array) -> Array:
    """`columns @ columns.T` in float64. Only the upper blocks are computed."""
    size = len(columns)
    total = np.zeros((size, size))
    for first in range(0, columns.shape[1], _TERMS_AT_ONCE):
        part = np.ascontiguousarray(columns[:, first : first + _TERMS_AT_ONCE], np.float64)
        for left in range(0, size, _BLOCK):
            right = left + _BLOCK
            total[:right, left:right] += combine(part[:right], part[left:right].T)
    for left in range(_BLOCK, size, _BLOCK):
        total[left : left + _BLOCK, :left] = total[:left, left : left + _BLOCK].T
    return total


def solve_ridge(gram: Array, sides: Array, penalty: float) -> Array:
    """The solution of (gram + penalty·I) x = sides."""
    size, n_sides = sides.shape
    first_side = round_up(size, LANES)
    system = np.zeros((size, first_side + round_up(n_sides, LANES)))
    system[:, :size], system[:, first_side : first_side + n_sides] = gram, sides
    system.reshape(-1)[:: system.shape[1] + 1] += penalty
    eliminate(system.reshape(-1), *system.shape)
    return system[:, first_side : first_side + n_sides].copy()
