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


def shard_size(n_rows: int) -> int:
    return -(-n_rows // (count_shards(n_rows) * LANES)) * LANES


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
        bins, parameters, folds = self.bins[number], self.parameters[number], self.held_out[number]
        team, n_nodes = (
            make_team(min(self.n_threads, count_shards(bins.n_rows))),
            2 * parameters.max_leaf_nodes - 1,
        )
        held_out = np.flatnonzero(np.isin(self.folds, folds)) if folds else np.empty(0, np.int64)
        rows = BoostedRows(
            self.weights,
            held_out,
            self.held_out_weights[held_out],
            np.searchsorted(folds, self.folds[held_out]),
        )
        booster = make_booster(rows, self.starting_values, shard_size(bins.n_rows), n_nodes, len(team))
        n_refitted = len(booster.weights) if self.loss.kind == QUANTILE else 0
        booster = booster._replace(
            histograms=aligned(len(team) * parameters.max_leaf_nodes * len(bins.edges), np.int64),
            residuals=np.empty(n_refitted),
            residual_weights=np.empty(n_refitted),
        )
        loss, workspaces = (
            with_normalisers(self.loss, booster),
            [make_workspace(bins, booster, self.seeds[number]) for _ in team],
        )
        with _together(team) as run:

            def grow(parameters: BoostingParameters, grown: GrownTrees) -> None:
                own = zip(workspaces, team, strict=True)
                run(
                    [(bins, parameters, loss, booster, workspace, member, grown) for workspace, member in own]
                )

            schedule = Schedule(
                self.max_rounds, bool(folds), self.seconds, self.advance, lambda: self.abandoned
            )
            return run_rounds(grow, bins, parameters, len(self.starting_values), schedule)


class BoostedRows(NamedTuple):
    weights: Array
    held_out: Array  # rows, in order
    held_out_weights: Array  # by those, like the next
    held_out_parts: Array


def make_booster(
    rows: BoostedRows, starting_values: Array, size: int, n_nodes: int, n_threads: int = 1
) -> Booster:
    """With shards of that size. It has no room for histograms or residuals yet."""
    weights = padded_to_lanes(rows.weights)
    weights[rows.held_out] = 0
    n_rows, n_shards = len(weights), -(-len(weights) // size)
    return Booster(
        weights=weights,
        raw=starting_values.repeat(n_rows),
        shard_size=size,
        held_out_rows=flat(rows.held_out, np.int64),
        held_out_weights=flat(rows.held_out_weights, np.float64),
        held_out_parts=flat(rows.held_out_parts, np.int64),
        held_out_starts=rows.held_out.searchsorted(np.arange(n_shards + 1) * size),
        packed=aligned(n_rows, np.int64),
        partition=np.empty(n_rows, np.int32),
        extents=np.zeros(n_shards * n_nodes, EXTENT),
        shard_sums=np.zeros(n_shards, SHARD_SUMS),
        shard_losses=np.zeros(n_shards * N_PARTS),
        histograms=np.empty(0, np.int64),
        slots=np.zeros(n_threads * n_nodes, np.int64),
        totals=np.zeros(n_threads, np.int64),
        candidates=np.zeros(2 * n_threads, SPLIT),
        residuals=np.empty(0),
        residual_weights=np.empty(0),
        refitted=np.zeros(n_nodes),
    )


def with_normalisers(loss: LossState, booster: Booster) -> LossState:
    return loss._replace(normalisers=np.zeros(len(booster.weights) if loss.kind == SOFTMAX else 0))


def make_workspace(bins: Bins, booster: Booster, seed: Array | int) -> Workspace:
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
        units=np.ones(2),
        stream=scramble(np.array([seed, 0])).view(np.int64),
    )


class Schedule(NamedTuple):
    max_rounds: int
    stops_early: bool  # once the held-out loss no longer gains
    seconds: float = math.inf
    advance: Callable[[int], None] | None = None
    is_abandoned: Callable[[], bool] = bool


def run_rounds(
    grow: Callable[[BoostingParameters, GrownTrees], None],
    bins: Bins,
    first: BoostingParameters,
    n_outputs: int,
    schedule: Schedule,
) -> BoosterTrees:
    """`grow` fills the space that it is given with trees, a few rounds at a time."""
    max_rounds, seconds, started, parameters = schedule.max_rounds, schedule.seconds, monotonic(), first
    n_cells = (len(bins.stored_cells) if len(bins.row_starts) else bins.n_rows * len(bins.n_bins)) * n_outputs
    step = int(
        np.clip(min(_CELLS_AT_ONCE, seconds * _CELLS_A_SECOND) // (n_cells + 1), 1, _MOST_ROUNDS_AT_ONCE)
    )
    parts, losses, advance = [], np.empty(0), schedule.advance or (lambda _: None)
    while not (schedule.is_abandoned() or len(losses) >= max_rounds):
        parts.append(trees := _space_for(bins, first, min(step, max_rounds - len(losses)), n_outputs))
        grow(parameters, GrownTrees(*(each.reshape(-1) for each in trees)))
        losses = np.append(losses, trees.losses.sum(axis=1))
        advance(len(trees.losses))
        affordable = seconds / max(monotonic() - started, 1e-9) * len(losses)
        if affordable < len(losses) + step or (schedule.stops_early and _has_stalled(losses, parameters)):
            break
        parameters = _with_higher_rate(first, affordable, max_rounds)
    advance(max_rounds - len(losses))
    return BoosterTrees(
        *map(np.concatenate, zip(*parts or [_space_for(bins, first, 0, n_outputs)], strict=True))
    )


def _space_for(bins: Bins, parameters: BoostingParameters, n_rounds: int, n_outputs: int) -> BoosterTrees:
    shape = n_rounds, n_outputs
    nodes = np.zeros((*shape, 2 * parameters.max_leaf_nodes - 1), NODE)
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


def _with_higher_rate(
    parameters: BoostingParameters, affordable: float, max_rounds: int
) -> BoostingParameters:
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
