"""Trees' votes: noting them, weighing them, and the loss and gradient of their weights.

A ballot is the number of a class, or the number of classes for "no vote". A row's ballots lie side by side,
padded to whole lanes. Weights are classes x padded trees, so one comparison picks a class's voters among
sixteen trees. Only classes that got a vote are visited, so an epoch's time does not grow with the others.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types

from .probabilities import FLOOR
from .toolkit.jit import kernel, part, primitive
from .toolkit.lanes import LANES, Lanes, load, store, where, zeros
from .toolkit.scalars import greater
from .toolkit.spans import Span, spans, window
from .walk import Block, Forest, collect


class Ballots(NamedTuple):
    ballots: Span  # rows x padded trees
    stride: int
    choices: Span  # the leading class of each stored value


class WeightedVotes(NamedTuple):
    """A tree adds its weight for the class that leads in the leaf."""

    totals: Span  # rows x classes
    weights: Span  # trees x classes
    choices: Span


class WeightedValues(NamedTuple):
    """A tree adds the leaf's share of each class, times its weight for that class."""

    totals: Span
    weights: Span


@part
def _choice(forest: Forest, choices: Span, tree: int, leaf: int) -> int:
    value = forest.nodes[leaf].bar
    return ~value if value < 0 else choices[forest.value_starts[tree] + value]


@collect.register(Ballots)
def _note_votes(sink: Ballots, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    for i in range(len(rows)):
        at = (block.first_row + rows[i]) * sink.stride + tree
        sink.ballots[at] = _choice(forest, sink.choices, tree, leaves[i])


@collect.register(WeightedVotes)
def _add_votes(
    sink: WeightedVotes, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span
) -> None:
    width = forest.value_width
    for i in range(len(rows)):
        choice = _choice(forest, sink.choices, tree, leaves[i])
        sink.totals[(block.first_row + rows[i]) * width + choice] += sink.weights[tree * width + choice]


@collect.register(WeightedValues)
def _add_shares(
    sink: WeightedValues, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span
) -> None:
    width, first_value = forest.value_width, forest.value_starts[tree]
    weights = window(sink.weights, tree * width, width)
    for i in range(len(rows)):
        at, value = (block.first_row + rows[i]) * width, forest.nodes[leaves[i]].bar
        if value < 0:
            sink.totals[at + ~value] += weights[~value]
        else:
            for c in range(width):
                sink.totals[at + c] += weights[c] * forest.values[(first_value + value) * width + c]


class Poll(NamedTuple):
    ballots: Span
    stride: int
    voted: Span  # for each row in turn, the classes that got a vote
    voted_starts: Span  # rows + 1
    labels: Span


@kernel
def list_voted(poll: Poll, last_seen: Span) -> None:
    """Fill `voted_starts`, and `voted` unless it is empty. `last_seen` is -1 for each class, and one more."""
    poll, last_seen = spans((poll, last_seen))
    n_listed, no_vote = 0, len(last_seen) - 1
    for row in range(len(poll.labels)):
        last_seen[no_vote] = row
        for at in range(row * poll.stride, (row + 1) * poll.stride):
            ballot = poll.ballots[at]
            if n_listed < len(poll.voted):
                poll.voted[n_listed] = ballot
            n_listed += last_seen[ballot] != row
            last_seen[ballot] = row
        poll.voted_starts[row + 1] = n_listed


def _lane_sum(values: Lanes) -> float:
    """Added in halves, which takes four steps and has one fixed order."""
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return float(values[0])


@primitive(_lane_sum, lambda values: types.float64)
def _emit_lane_sum(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    values, size = args[0], LANES
    while size := size // 2:
        picks = (ir.VectorType(ir.IntType(32), size)(list(range(at, at + size))) for at in (0, size))
        values = builder.fadd(*[builder.shuffle_vector(values, values, each) for each in picks])
    return builder.extract_element(values, ir.IntType(32)(0))


@part
def _tally(ballots: Span, choice: int, weights: Span) -> float:
    sums, first = zeros(), choice * len(ballots)
    for t in range(0, len(ballots), LANES):
        sums = sums + where(load(ballots, t) == choice, load(weights, first + t), 0.0)
    return _lane_sum(sums)


@part
def _credit(ballots: Span, choice: int, amount: float, gradient: Span) -> None:
    first = choice * len(ballots)
    for t in range(0, len(ballots), LANES):
        before = load(gradient, first + t)
        store(gradient, first + t, where(load(ballots, t) == choice, before + amount, before))


@part
def _softmax_loss(sums: Span, voted: Span, label: int, n_classes: int) -> float:
    """The sums are logits. Returns the cross-entropy, and replaces each sum by the derivative by it."""
    n_silent, of_label = n_classes - len(voted), 0.0
    top = 0.0 if n_silent else sums[0]
    for i in range(len(voted)):
        top = greater(top, sums[i])
        of_label += sums[i] * (voted[i] == label)
    whole = n_silent * math.exp(-top) if n_silent else 0.0
    for i in range(len(voted)):
        sums[i] = math.exp(sums[i] - top)
        whole += sums[i]
    for i in range(len(voted)):
        sums[i] = sums[i] / whole - (voted[i] == label)
    return math.log(whole) + top - of_label


@part
def _share_loss(sums: Span, voted: Span, label: int, n_classes: int) -> float:
    """The same, where a class's probability is in proportion to its share of the sums plus `FLOOR`."""
    whole, of_label = 1e-100, 0.0  # a row whose voters all weigh nothing must not divide by zero
    for i in range(len(voted)):
        whole += sums[i]
        of_label += sums[i] * (voted[i] == label)
    share = of_label / whole
    slope = (whole > 1e-100) / (of_label + FLOOR * whole)
    for i in range(len(voted)):
        sums[i] = slope * (share - (voted[i] == label))
    return math.log((1 + n_classes * FLOOR) / (share + FLOOR))


@kernel
def vote_loss(
    poll: Poll, rows: Span, row_weights: Span, weights: Span, as_logits: bool, sums: Span, gradient: Span
) -> float:
    """The weighted sum of `rows`' cross-entropies. Adds its derivatives to `gradient`, if not empty."""
    poll, rows, row_weights, weights, sums, gradient = spans(
        (poll, rows, row_weights, weights, sums, gradient)
    )
    loss = 0.0
    for j in range(len(rows)):
        row = rows[j]
        ballots, first = window(poll.ballots, row * poll.stride, poll.stride), poll.voted_starts[row]
        voted = window(poll.voted, first, poll.voted_starts[row + 1] - first)
        for i in range(len(voted)):
            sums[i] = _tally(ballots, voted[i], weights)
        if as_logits:
            loss += row_weights[j] * _softmax_loss(sums, voted, poll.labels[row], len(sums))
        else:
            loss += row_weights[j] * _share_loss(sums, voted, poll.labels[row], len(sums))
        if len(gradient):
            for i in range(len(voted)):
                _credit(ballots, voted[i], row_weights[j] * sums[i], gradient)
    return loss
