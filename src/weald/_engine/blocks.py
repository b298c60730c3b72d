"""Some blocks of a booster's rows, held by one worker. `block_trees` asks them for what it needs.

A block is a run of whole shards, so whatever is summed as floats is summed as in one table.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from weald._engine.boosting import BoostedRows, make_booster, make_workspace, with_normalisers
from weald._engine.buffers import Array, flat
from weald._kernels.boosting import steps
from weald._kernels.boosting.losses import LossState
from weald._kernels.boosting.state import N_PARTS, Bins
from weald._kernels.toolkit.threads import make_team

Result = TypeVar("Result")


class Block(NamedTuple):
    first_row: int  # in the whole table
    bins: Bins
    loss: LossState
    rows: BoostedRows


class Run(NamedTuple):
    """One booster."""

    number: int
    starting_values: Array
    shard_size: int
    n_nodes: int  # that a tree may try
    subsample: float


class FinishedTree(NamedTuple):
    splits: Array
    places: Array | None  # of the categories, if there are any
    tried_as: Array  # by node, its number while the tree grew
    steps: Array  # by node, times the learning rate


class _State:
    """Of one block in a run."""

    def __init__(self, block: Block, run: Run) -> None:
        self.first_row, self.bins, self.team = block.first_row, block.bins, make_team(1)[0]
        self.booster = make_booster(block.rows, run.starting_values, run.shard_size, run.n_nodes)
        self.loss, self.workspace = (
            with_normalisers(block.loss, self.booster),
            make_workspace(block.bins, self.booster, 0),
        )

    def sums(self, output: int) -> tuple[int, Array, Array]:
        steps.sum_block(self.loss, self.booster, output)
        return self.first_row, self.booster.shard_sums, self.booster.shard_losses.reshape(-1, N_PARTS)

    def draw(self, output: int, subsample: float, seed: int) -> int:
        return steps.draw_block(
            self.bins, self.loss, self.booster, self.workspace, output, subsample, seed, self.first_row
        )

    def partition(self, nodes: Array, splits: Array, places: Array | None) -> Array:
        self.workspace.splits[nodes], counts = splits, np.zeros((len(nodes), 2), np.int64)
        if places is not None:
            self.workspace.places[:] = places
        steps.partition_block(self.bins, self.booster, self.workspace, self.team, nodes, counts.reshape(-1))
        return counts

    def finish(self, tree: FinishedTree, output: int, took_part: bool) -> None:
        """Where a block was not there as the tree grew, its rows are first sent down it."""
        is_leaf = tree.splits["left"] == 0
        if not took_part:
            if output == 0:
                self.sums(output)  # the softmax's normalisers hold for the whole round
            self.draw(output, 1.0, 0)
            self.partition(np.flatnonzero(~is_leaf), tree.splits[~is_leaf], tree.places)
        leaves = flat(tree.tried_as[is_leaf], np.int64) if took_part else np.flatnonzero(is_leaf)
        steps.add_steps(self.booster, output, leaves, tree.steps[is_leaf])


class Blocks:
    """A call that fails elsewhere may be made again here, from `begin` on."""

    def __init__(self, blocks: Sequence[Block], n_threads: int = 1) -> None:
        self._blocks, self._n_threads = blocks, min(n_threads, len(blocks))
        self._pool = ThreadPoolExecutor(self._n_threads, "weald")  # calls are too short to start threads for
        self._run: Run | None = None
        self._states: list[_State] = []
        self._n_finished, self._growing = 0, -1
        self._histograms: dict[int, Array] = {}  # of the tree's leaves

    def _each(self, work: Callable[[Sequence[_State]], Result]) -> list[Result]:
        """Every thread gets some of the blocks."""
        if self._n_threads == 1:
            return [work(self._states)]
        return list(
            self._pool.map(work, (self._states[i :: self._n_threads] for i in range(self._n_threads)))
        )

    def begin(self, run: Run, first: int, trees: Sequence[FinishedTree]) -> list[tuple[int, Array, Array]]:
        """Add any of the trees from number `first` on that are new. Gives each block's sums for the next."""
        if self._run is None or self._run.number != run.number:
            self._states.clear()
            self._run, self._states = run, [_State(block, run) for block in self._blocks]
            self._n_finished, self._growing = 0, -1
        n_outputs, numbers = len(run.starting_values), range(self._n_finished, first + len(trees))

        def work(states: Sequence[_State]) -> list[tuple[int, Array, Array]]:
            found = []
            for state in states:
                for number in numbers:
                    state.finish(trees[number - first], number % n_outputs, number == self._growing)
                found.append(state.sums(numbers.stop % n_outputs))
            return found

        self._n_finished = numbers.stop
        return [each for own in self._each(work) for each in own]

    def open(self, units: Array, seed: int) -> tuple[Array, Array]:
        """The root's rows in the bag, and their histogram."""
        assert self._run is not None
        run, self._growing = self._run, self._n_finished

        def draw(state: _State) -> int:
            state.workspace.units[:] = units
            return state.draw(self._growing % len(run.starting_values), run.subsample, seed)

        count, histograms = (
            sum(self._each(lambda states: sum(map(draw, states)))),
            self._sum(np.zeros(1, np.int64)),
        )
        self._histograms = {0: histograms[0]}
        return np.array([count]), histograms

    def split(
        self, nodes: Array, splits: Array, places: Array | None, needs_histograms: Array
    ) -> tuple[Array, Array]:
        """The rows of the nodes' children, and the histograms of the left ones that are needed."""
        nodes = flat(nodes, np.int64)
        by_thread = self._each(lambda states: [each.partition(nodes, splits, places) for each in states])
        counts = np.concatenate(by_thread).sum(axis=0)
        lefts, parents = splits["left"][needs_histograms].astype(np.int64), nodes[needs_histograms].tolist()
        sides = counts[needs_histograms].argmin(axis=1)
        histograms = self._sum(lefts + sides)
        for parent, left, side, smaller in zip(
            parents, lefts.tolist(), sides.tolist(), histograms, strict=True
        ):
            self._histograms[left + 1 - side] = self._histograms.pop(parent) - smaller
            self._histograms[left + side] = smaller
        return counts.ravel(), np.array([self._histograms[left] for left in lefts.tolist()]).reshape(
            histograms.shape
        )

    def _sum(self, nodes: Array) -> Array:
        def work(states: Sequence[_State]) -> Array:
            histograms = np.zeros((len(nodes), len(states[0].bins.edges)), np.int64)
            for state in states:
                steps.add_histograms(state.bins, state.booster, state.team, nodes, histograms.reshape(-1))
            return histograms

        first, *others = self._each(work)
        return sum(others, first)

    def count_residuals(self, leaves: Array, lowest: Array, shift: int) -> tuple[Array]:
        def work(states: Sequence[_State]) -> Array:
            counts = np.zeros((len(leaves), 1 << steps.DIGIT_BITS), np.int64)
            for state in states:
                steps.count_residuals(
                    state.loss, state.booster, flat(leaves), flat(lowest), shift, counts.reshape(-1)
                )
            return counts

        return (np.sum(self._each(work), axis=0),)
