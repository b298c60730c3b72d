"""Gradient boosting on binned columns. A booster's trees are stored and walked like any others."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from weald._engine.buffers import Array, aligned, flat, round_up, starts
from weald._engine.scramble import scramble
from weald._engine.trees import Trees
from weald._kernels.boosting.losses import QUANTILE, SOFTMAX, LossState
from weald._kernels.boosting.rounds import boost
from weald._kernels.boosting.state import (
    EXTENT,
    MOST_CELLS,
    N_PARTS,
    SHARD_SUMS,
    SPLIT,
    Bins,
    Booster,
    BoostingParameters,
    GrownTrees,
    Workspace,
)
from weald._kernels.nodes import NODE
from weald._kernels.toolkit.lanes import LANES
from weald._kernels.toolkit.threads import BROKEN, Team, make_team

SHARD_ROWS = 2**14  # at most. A table of up to two shards' worth is a single one, and has one thread.
_SHARDS_TOGETHER = 8  # their number is a multiple, so that two, four or eight threads get as many each
_MOST_ROUNDS_AT_ONCE = 10
_CELLS_AT_ONCE = 2**29  # rounds x outputs x rows x columns; between calls, Ctrl-C takes effect
_CELLS_A_SECOND = 2e7  # of its time, that a booster may go through between two looks at the clock
QUICKEST_RATE, _LEAST_TOTAL_RATE = 0.4, 12.0  # the second is rounds times the rate
_PATIENCE = 0.15  # a booster stops once this fraction of its rounds has gained less than the tolerance
_LEAST_PATIENCE = 1.9  # rounds times the learning rate
_TOLERANCE = 3e-4  # as a fraction of the loss
_SOLVED = 1e-3  # of the first loss


def padded_to_lanes(by_row: Array) -> Array:
    """Flat float64, with zeros after each output's rows."""
    by_row = np.atleast_2d(by_row)
    padded = np.zeros((len(by_row), round_up(by_row.shape[1], LANES)))
    padded[:, : by_row.shape[1]] = by_row
    return padded.reshape(-1)


def count_shards(n_rows: int) -> int:
    if n_rows <= 2 * SHARD_ROWS:
        return 1
    return -(-n_rows // (SHARD_ROWS * _SHARDS_TOGETHER)) * _SHARDS_TOGETHER


class BoosterTrees(NamedTuple):
    """A booster's trees, by round and output, and its held-out losses before each round."""

    nodes: Array  # rounds x outputs x most nodes, like `values`
    values: Array
    sizes: Array
    places: Array  # rounds x outputs x category slots
    losses: Array  # rounds x parts

    def trees(self, bins: Bins, n_features: int, output: int, n_rounds: int) -> Trees:
        own = slice(n_rounds), output
        sizes = self.sizes[own]
        used, firsts = np.arange(self.nodes.shape[2]) < sizes[:, None], starts(sizes)
        values = self.values[own][used][:, None]
        trees = Trees.pack(self.nodes[own][used], firsts, values, firsts, n_features, in_preorder=False)
        chosen = np.flatnonzero(bins.is_categorical)
        columns, slots, places = (
            bins.features[chosen],
            starts(bins.n_bins[chosen] + 1),
            flat(self.places[own], np.int32),
        )
        return replace(trees, category_columns=columns, category_starts=slots, category_places=places)


@dataclass(kw_only=True)
class BoostingJob:
    """For each number, a booster that leaves out some folds, and goes on until those stop gaining."""

    bins: Sequence[Bins]  # by booster, like the next
    parameters: Sequence[BoostingParameters]
    loss: LossState  # without normalisers
    starting_values: Array  # by output
    weights: Array  # by row, with a mean of 1; like the next
    held_out_weights: Array
    folds: Array  # by row
    held_out: Sequence[Sequence[int]]  # by booster: at most N_PARTS folds. With none it does all rounds.
    seeds: Array  # by booster
    max_rounds: int
    seconds: float = math.inf  # for each booster
    n_threads: int = 1  # inside a tree
    advance: Callable[[int], None] | None = None  # is told of rounds that are done or need no doing
    abandoned: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker has one thread for a task, and nobody to tell."""
        return vars(self) | {"n_threads": 1, "advance": None}

    def __call__(self, numbers: Array) -> list[BoosterTrees]:
        return [self._boost(number) for number in numbers]

    def abandon(self) -> None:
        self.abandoned = True

    def _boost(self, number: int) -> BoosterTrees:
        bins, parameters, started = self.bins[number], self.parameters[number], monotonic()
        team = make_team(min(self.n_threads, count_shards(bins.n_rows)))
        booster, advance = self._booster(number, len(team)), self.advance or (lambda _: None)
        loss = self.loss._replace(
            normalisers=np.empty(len(booster.weights) if self.loss.kind == SOFTMAX else 0)
        )
        workspaces = [self._workspace(bins, booster, self.seeds[number]) for _ in team]
        n_cells = (len(bins.by_row) or len(bins.stored_cells)) * len(self.starting_values)
        most = min(_CELLS_AT_ONCE, self.seconds * _CELLS_A_SECOND) // (n_cells + 1)
        step = int(np.clip(most, 1, _MOST_ROUNDS_AT_ONCE))
        parts, losses = [], np.empty(0)
        with _together(team) as run:
            while not (self.abandoned or len(losses) >= self.max_rounds):
                parts.append(trees := self._space_for(number, min(step, self.max_rounds - len(losses))))
                grown = GrownTrees(*(each.reshape(-1) for each in trees))
                own = zip(workspaces, team, strict=True)
                run(
                    [(bins, parameters, loss, booster, workspace, member, grown) for workspace, member in own]
                )
                losses = np.append(losses, trees.losses.sum(axis=1))
                advance(len(trees.losses))
                affordable = self.seconds / max(monotonic() - started, 1e-9) * len(losses)
                if affordable < len(losses) + step or (
                    self.held_out[number] and _has_stalled(losses, parameters)
                ):
                    break
                parameters = _hurried(self.parameters[number], affordable, self.max_rounds)
        advance(self.max_rounds - len(losses))
        return BoosterTrees(*map(np.concatenate, zip(*parts or [self._space_for(number, 0)], strict=True)))

    def _booster(self, number: int, n_threads: int) -> Booster:
        bins, folds, n_leaves = (
            self.bins[number],
            self.held_out[number],
            self.parameters[number].max_leaf_nodes,
        )
        weights, n_nodes = padded_to_lanes(self.weights), 2 * n_leaves - 1
        rows = np.flatnonzero(np.isin(self.folds, folds)) if folds else np.empty(0, np.int64)
        weights[rows] = 0
        n_rows, n_shards = len(weights), count_shards(bins.n_rows)
        shard_size = -(-n_rows // (n_shards * LANES)) * LANES
        n_refitted = n_rows if self.loss.kind == QUANTILE else 0
        return Booster(
            weights=weights,
            raw=self.starting_values.repeat(n_rows),
            shard_size=shard_size,
            held_out_rows=rows,
            held_out_weights=flat(self.held_out_weights[rows], np.float64),
            held_out_parts=flat(np.searchsorted(folds, self.folds[rows]), np.int64),
            held_out_starts=rows.searchsorted(np.arange(n_shards + 1) * shard_size),
            packed=aligned(n_rows, np.int64),
            partition=np.empty(n_rows, np.int32),
            extents=np.zeros(n_shards * n_nodes, EXTENT),
            shard_sums=np.zeros(n_shards, SHARD_SUMS),
            shard_losses=np.zeros(n_shards * N_PARTS),
            histograms=aligned(n_threads * n_leaves * len(bins.edges), np.int64),
            slots=np.zeros(n_threads * n_nodes, np.int64),
            totals=np.zeros(n_threads, np.int64),
            candidates=np.zeros(2 * n_threads, SPLIT),
            residuals=np.empty(n_refitted),
            residual_weights=np.empty(n_refitted),
            refitted=np.zeros(n_nodes),
        )

    def _workspace(self, bins: Bins, booster: Booster, seed: Array) -> Workspace:
        n_cells = len(bins.edges)
        return Workspace(
            splits=np.zeros(len(booster.refitted), SPLIT),
            spare=np.empty(booster.shard_size + 1, np.int32),
            goes_left=np.zeros(MOST_CELLS, np.uint8),
            order=np.arange(n_cells, dtype=np.int32),
            places=np.arange(n_cells, dtype=np.int32),
            effects=np.empty(MOST_CELLS),
            merged=aligned(MOST_CELLS, np.int64),
            ordered=aligned(MOST_CELLS, np.int64),
            units=np.empty(2),
            stream=scramble(np.array([seed])).view(np.int64),
        )

    def _space_for(self, number: int, n_rounds: int) -> BoosterTrees:
        bins, shape = self.bins[number], (n_rounds, len(self.starting_values))
        nodes = np.zeros((*shape, 2 * self.parameters[number].max_leaf_nodes - 1), NODE)
        places = np.empty((*shape, int(bins.is_categorical @ (bins.n_bins + 1))), np.int16)
        return BoosterTrees(
            nodes, np.empty(nodes.shape), np.empty(shape, np.int64), places, np.zeros((n_rounds, N_PARTS))
        )


def _has_stalled(losses: Array, parameters: BoostingParameters) -> bool:
    recent = max(int(_PATIENCE * len(losses)), round(_LEAST_PATIENCE / parameters.learning_rate), 9)
    if len(losses) <= recent:
        return False
    gain = losses[:-recent].min() - losses[-recent:].min()
    return bool(gain <= _TOLERANCE * losses.min() or losses.min() < _SOLVED * losses[0])


def _hurried(parameters: BoostingParameters, affordable: float, max_rounds: int) -> BoostingParameters:
    """With a higher rate, if there is time for only a few rounds."""
    rate = min(_LEAST_TOTAL_RATE, parameters.learning_rate * max_rounds) / affordable
    return parameters._replace(learning_rate=max(parameters.learning_rate, min(rate, QUICKEST_RATE)))


@contextmanager
def _together(team: list[Team]) -> Iterator[Callable[[list[tuple[Any, ...]]], None]]:
    """Yields a function that runs the kernel in every thread of the team, each with its own arguments."""

    def take_part(arguments: tuple[Any, ...]) -> None:
        try:
            boost(*arguments)
        except BaseException:
            team[0].state[BROKEN] = 1  # or the others would wait for this one for ever
            raise

    def run(by_thread: list[tuple[Any, ...]]) -> None:
        others = [pool.submit(take_part, arguments) for arguments in by_thread[1:]]
        take_part(by_thread[0])
        for other in others:
            other.result()

    with ThreadPoolExecutor(max(len(team) - 1, 1), "weald") as pool:
        try:
            yield run
        finally:
            team[0].state[BROKEN] = 1


def best_rounds(curves: Sequence[Array]) -> int:
    """The one length that is best for some folds, from each one's loss before every round."""
    longest = max(map(len, curves))
    return max(int(np.argmin(sum(np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves))), 1)
