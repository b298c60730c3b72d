"""Growing a booster's trees from histograms that are summed over blocks of rows on other machines.

One machine splits the best leaf, and then the next. A question for each would take longer than its answer, so
here all leaves that are likely to be split are tried at once. The tree is made of those that the
best-first order reaches, and is the same, bit for bit.
"""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from weald._engine.blocks import FinishedTree, Run
from weald._engine.boosting import BoostedRows, make_booster, make_workspace, shard_size
from weald._engine.buffers import Array, aligned
from weald._kernels.boosting import steps
from weald._kernels.boosting.losses import QUANTILE, LossState
from weald._kernels.boosting.refitting import ALMOST
from weald._kernels.boosting.state import LOW_HALF, N_PARTS, Bins, BoostingParameters, GrownTrees
from weald._kernels.toolkit.lanes import LANES
from weald._kernels.toolkit.threads import make_team

Ask = Callable[..., list[Any]]  # calls a method of every `Blocks`, and gives their answers

_SPARE_NODES = 0.5  # as a fraction of a tree's: room for splits that are tried in vain
_TRIED = 0.7  # of the splits that are left. Later ones would mostly give way to the children of those.
_run_numbers = count()


class LostBlocksError(ConnectionError):
    """Some `Blocks` have been replaced by new ones, which know nothing of the run."""


class BlockTrees:
    def __init__(
        self,
        ask: Ask,
        bins: Bins,
        parameters: BoostingParameters,
        loss: LossState,
        starting_values: Array,
        seed: Array | int,
    ) -> None:
        """`bins` and `loss` hold no rows, but the first has their number."""
        self._ask, self._bins, self._loss, self._team = ask, bins, loss, make_team(1)[0]
        self._n_splits = parameters.max_leaf_nodes - 1
        n_nodes = 1 + 2 * round((1 + _SPARE_NODES) * self._n_splits)
        self._run = Run(
            next(_run_numbers), starting_values, shard_size(bins.n_rows), n_nodes, parameters.subsample
        )
        # To the kernels, all rows are one shard, in which each node has as many as the blocks have counted.
        no_rows = BoostedRows(np.ones(LANES), *np.empty((3, 0), np.int64))
        booster = make_booster(no_rows, starting_values, LANES, n_nodes)
        self._booster = booster._replace(
            histograms=aligned(n_nodes * len(bins.edges), np.int64), slots=np.arange(n_nodes)
        )
        self._histograms = self._booster.histograms.reshape(n_nodes, -1)
        self._workspace = make_workspace(bins, booster, seed)
        self._finished: list[FinishedTree] = []

    def grow(self, parameters: BoostingParameters, grown: GrownTrees) -> None:
        """As the kernel `boost`."""
        for tree in range(len(grown.sizes)):
            stream, n_known = self._workspace.stream.copy(), max(len(self._finished) - 1, 0)
            while True:
                try:
                    self._grow_tree(parameters, grown, tree, n_known)
                    break
                except LostBlocksError:
                    self._workspace.stream[:], n_known = stream, 0

    def _summed(self, method: str, *arguments: Any) -> list[Array]:
        return [sum(each[1:], each[0]) for each in zip(*self._ask(method, *arguments), strict=True)]

    def _grow_tree(self, parameters: BoostingParameters, grown: GrownTrees, tree: int, n_known: int) -> None:
        booster, workspace, n_outputs = self._booster, self._workspace, len(self._run.starting_values)
        answers = self._ask("begin", self._run, n_known, self._finished[n_known:])
        _, sums, losses = zip(
            *sorted((each for own in answers for each in own), key=lambda each: each[0]), strict=True
        )
        if tree % n_outputs == 0:  # added shard by shard, as the kernel does
            grown.losses.reshape(-1, N_PARTS)[tree // n_outputs] = np.concatenate(losses).cumsum(axis=0)[-1]
        seed = steps.begin_tree(booster._replace(shard_sums=np.concatenate(sums)), workspace)
        booster.extents["end"][:1], self._histograms[:1] = self._summed("open", workspace.units, seed)
        tried_as, lefts = self._find_splits(parameters)

        splits, extents = workspace.splits[tried_as], booster.extents[tried_as]
        splits["left"], grown.sizes[tree] = lefts, len(splits)
        if self._loss.kind == QUANTILE:
            booster.refitted[: len(splits)][lefts == 0] = self._quantiles(tried_as[lefts == 0])
        workspace.splits[: len(splits)], booster.extents[: len(splits)] = splits, extents
        most_nodes = workspace._replace(splits=workspace.splits[: 2 * self._n_splits + 1])
        steps.end_tree(self._bins, parameters, self._loss, booster, most_nodes, grown, tree)
        values = parameters.learning_rate * workspace.splits["step"][: len(splits)]
        self._finished.append(FinishedTree(splits, self._places(), tried_as, values))

    def _places(self) -> Array | None:
        return self._workspace.places.copy() if self._bins.is_categorical.any() else None

    def _find_splits(self, parameters: BoostingParameters) -> tuple[Array, Array]:
        """By node of the tree: its number among those that were tried, and its left child, or 0."""
        booster, workspace, histograms = self._booster, self._workspace, self._histograms
        gains, n_tried, searched = np.zeros(self._run.n_nodes), 1, np.zeros(1, np.int64)
        while True:
            steps.search_nodes(self._bins, parameters, self._loss, booster, workspace, self._team, searched)
            gains[searched] = workspace.splits["gain"][searched]
            tried_as, lefts, wanted, n_left = self._best_first(
                gains.tolist(), workspace.splits["left"].tolist()
            )
            if not wanted:
                return np.array(tried_as), np.array(lefts)
            n_spare = (self._run.n_nodes - n_tried) // 2 - n_left
            nodes = np.array(wanted[: 1 + min(int(_TRIED * n_left), n_spare)])
            steps.split_nodes(parameters, workspace, nodes, n_tried)
            splits, children = workspace.splits[nodes], slice(n_tried, n_tried + 2 * len(nodes))
            goes_on = (splits["depth"] + 1 < parameters.max_depth) & (n_left > 1)
            places = self._places() if n_tried == 1 else None
            booster.extents["end"][children], found = self._summed("split", nodes, splits, places, goes_on)
            firsts = splits["left"][goes_on].astype(np.int64)
            histograms[firsts], histograms[firsts + 1] = found, histograms[nodes[goes_on]] - found
            gains[children], n_tried, searched = 0, children.stop, np.r_[firsts, firsts + 1]

    def _best_first(
        self, gains: list[float], tried_lefts: list[int]
    ) -> tuple[list[int], list[int], list[int], int]:
        """The tree as far as it is known, the leaves that it would split next, and the splits left.

        Of equal gains the earlier node's wins, as in the kernel.
        """
        tried_as, lefts, waiting, n_left = [0], [0], [(-gains[0], 0)], 0
        wanted: list[int] = []
        for n_done in range(self._n_splits):
            if not waiting or waiting[0][0] >= 0:
                break
            node = heapq.heappop(waiting)[1]
            if left := tried_lefts[tried_as[node]]:
                lefts[node] = len(tried_as)
                for child in (left, left + 1):
                    heapq.heappush(waiting, (-gains[child], len(tried_as)))
                    tried_as.append(child)
                    lefts.append(0)
            else:
                n_left = n_left or self._n_splits - n_done
                wanted.append(tried_as[node])
        return tried_as, lefts, wanted, n_left

    def _quantiles(self, leaves: Array) -> Array:
        """Of each leaf's residuals, found a few bits at a time from the top."""
        wanted = self._loss.parameter * (self._workspace.splits["total"][leaves] & LOW_HALF) * ALMOST
        lowest, rows = np.full(len(leaves), np.iinfo(np.int64).min), np.arange(len(leaves))
        for shift in range(64 - steps.DIGIT_BITS, -1, -steps.DIGIT_BITS):
            (counts,) = self._summed("count_residuals", leaves, lowest, shift)
            totals = counts.cumsum(axis=1)
            digits = (totals >= wanted[:, None]).argmax(axis=1)
            wanted, lowest = wanted - (totals - counts)[rows, digits], lowest + (digits << shift)
        return (lowest ^ (lowest >> 63 & 2**63 - 1)).view(np.float64)
