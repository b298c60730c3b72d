"""Exact SHAP values of trees. Threads take different rows, so bits never depend on them."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from weald._engine.buffers import Array, Matrix, aligned_zeros, flat, round_up
from weald._engine.executors import count_threads, reusing, run_tasks
from weald._engine.predict import as_cells
from weald._engine.tree_arrays import NO_CHILD, stored_children
from weald._engine.trees import Trees
from weald._kernels.shap import ROWS, Game, Path, add_shap_values, measure_paths
from weald._kernels.toolkit.lanes import LANES
from weald._kernels.trees import sum_upwards

_NODES_AT_ONCE = 2**17  # which stay in the processor's cache from one block of rows to the next


@cache
def _gauss_legendre(n_points: int) -> Array:
    """The points in (0, 1), and their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.stack([(points + 1) / 2, weights / 2])


class _Batch:
    """Some trees, with what the kernel needs of them whatever the output."""

    def __init__(self, trees: Trees, players: Array, by_rows: bool) -> None:
        self.trees, self._left = trees, stored_children(trees)[0]
        self._leaves, splits = np.flatnonzero(self._left == NO_CHILD), np.flatnonzero(self._left != NO_CHILD)
        stored = trees.n_rows if by_rows else trees.weights
        weights = self._summed(stored if trees.derived_by else stored[self._leaves])
        left, self._fractions = self._left[splits], np.ones(len(weights))
        with np.errstate(all="ignore"):  # negative sample weights may cancel
            self._fractions[left] = np.nan_to_num(weights[left] / weights[splits], nan=0.5).clip(0, 1)
        self._fractions[left + 1] = 1 - self._fractions[left]
        self._players = flat(np.r_[0, players], np.int64)
        n_players, depths = np.zeros((2, len(trees)), np.int64)
        self._reach = np.ones(len(weights))
        scratch = np.zeros(3 * len(weights), np.int64)
        measure_paths(
            trees.for_walking, self._players, self._fractions, scratch, self._reach, n_players, depths
        )
        self._n_points, self._n_depths = np.maximum((n_players + 1) // 2, 1), int(depths.max()) + 1
        self._stride = round_up(int(self._n_points.max()), LANES)

    def _summed(self, by_leaf: Array) -> Array:
        """By node, the sum over the leaves below it."""
        sums = np.zeros(len(self._left))
        sums[self._leaves] = by_leaf
        sum_upwards(self._left, sums)
        return sums

    def game(self, output: int) -> tuple[Game, float]:
        """Also the sum of the trees' mean values."""
        trees, codes = self.trees, self.trees.nodes["threshold"][self._leaves]
        firsts = trees.value_starts[:-1].repeat((np.diff(trees.node_starts) + 1) // 2)
        by_leaf = (~codes == output).astype(np.float64)
        by_leaf[codes >= 0] = trees.values[(firsts + codes)[codes >= 0], output]
        values = self._summed(by_leaf != 0)
        values[self._leaves] = by_leaf
        is_category = np.zeros(len(self._players), np.uint8)
        is_category[1 + trees.category_columns] = 1
        rules = np.zeros((2, self._n_points.max() + 1, self._stride))
        for count in np.unique(self._n_points).tolist():
            rules[:, count, :count] = _gauss_legendre(count)
        points, weights = rules.reshape(2, -1)
        game = Game(
            self._players, is_category, self._fractions, values, self._n_points, points, weights, self._stride
        )
        return game, float((self._reach[self._leaves] * by_leaf).sum())

    def path(self) -> Path:
        n_depths, n_products = self._n_depths, self._n_depths * int(self._n_points.max()) * ROWS
        nodes, turns, players, earlier = np.zeros((4, n_depths), np.int64)
        return Path(
            nodes=nodes,
            turns=turns,
            players=players,
            earlier=earlier,
            reach=np.ones(n_depths),
            follows=np.ones(n_depths * ROWS, np.int32),
            inverses=np.ones(n_depths * self._stride),
            products=aligned_zeros(n_products, np.float64),
            sums=aligned_zeros(n_products, np.float64),
            latest=np.zeros(self._players.max() + 1, np.int64),
            following=aligned_zeros(self._stride, np.float64),
            straying=aligned_zeros(self._stride, np.float64),
        )


def _add_output(
    batch: _Batch, output: int, blocks: list[tuple[Array, int]], totals: Array, n_jobs: int
) -> float:
    """`totals` is blocks x players x ROWS."""
    game, base = batch.game(output)
    idle: list[Path] = []

    def add(number: int) -> None:
        with reusing(idle, batch.path) as path:
            add_shap_values(batch.trees.for_walking, game, path, *blocks[number], totals[number].reshape(-1))

    run_tasks(add, range(len(blocks)), n_jobs)
    return base


def _block(trees: Trees, X: Matrix) -> tuple[Array, int]:
    cells = as_cells(trees, X)
    return flat(np.pad(cells, ((0, ROWS - len(cells)), (0, 0)), "edge").T), len(cells)


def tree_shap(
    trees: Trees, X: Matrix, players: Array, outputs: Sequence[int], by_rows: bool, n_jobs: int | None
) -> tuple[Array, Array]:
    """Rows x players x outputs, and each output's base value, summed over the trees.

    `players` numbers each column's. A node counts by its training weight, or else `by_rows`.
    """
    n_rows, n_threads = X.shape[0], count_threads(n_jobs)
    blocks = [_block(trees, X[first : first + ROWS]) for first in range(0, n_rows, ROWS)]
    totals, bases = np.zeros((len(outputs), len(blocks), players.max() + 1, ROWS)), np.zeros(len(outputs))
    firsts = np.unique(trees.node_starts[:-1] // _NODES_AT_ONCE, return_index=True)[1]
    for first, last in pairwise([*firsts.tolist(), len(trees)]):
        batch = _Batch(trees.between(first, last), players, by_rows)
        for place, output in enumerate(outputs):
            bases[place] += _add_output(batch, output, blocks, totals[place], n_threads)
    return totals.transpose(1, 3, 2, 0).reshape(len(blocks) * ROWS, -1, len(outputs))[:n_rows], bases
