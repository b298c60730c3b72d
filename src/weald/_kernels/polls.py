"""The two products of an epoch: weights to each row's sums by class, and those sums' slopes back to weights.

A ballot is the number of a class, or the number of classes for "no vote". Rows are cut into tiles, where
each voter's ballots lie side by side, so one comparison finds a class's votes in sixteen rows. A tile lists
for each class the voters that chose it there, so the time does not grow with classes that get no vote.
"""

from typing import Any, NamedTuple

from .toolkit.jit import kernel, part
from .toolkit.lanes import LANES, Lanes, float_total, load, repeated, store, where
from .toolkit.scalars import lesser
from .toolkit.spans import Span, spans, window

_STRIP = 4 * LANES  # four sums at once hide each addition's delay
TILE = 2 * _STRIP


class Tiles(NamedTuple):
    ballots: Span  # tiles x voters x TILE
    voters: Span  # for each tile and class in turn
    voter_starts: Span  # tiles x classes, and one more
    n_voters: int
    n_classes: int


@kernel
def fill_tiles(ballots: Span, rows: Span, tiles: Tiles, seen: Span) -> None:
    """Copy `rows` of voters x rows into tiles of "no vote". `seen` is zeroed: (classes + 1) x voters."""
    ballots, rows, tiles, seen = spans((ballots, rows, tiles, seen))
    n_voters, n_listed = tiles.n_voters, 0
    n_rows = len(ballots) // n_voters
    for tile in range(len(tiles.ballots) // (n_voters * TILE)):
        own = window(rows, tile * TILE, lesser(TILE, len(rows) - tile * TILE))
        for voter in range(n_voters):
            for i in range(len(own)):
                ballot = ballots[voter * n_rows + own[i]]
                tiles.ballots[(tile * n_voters + voter) * TILE + i] = ballot
                seen[ballot * n_voters + voter] = 1
        for choice in range(tiles.n_classes):
            for voter in range(n_voters):
                tiles.voters[n_listed] = voter
                n_listed += seen[choice * n_voters + voter]
                seen[choice * n_voters + voter] = 0
            tiles.voter_starts[tile * tiles.n_classes + choice + 1] = n_listed


@part
def _voters_for(tiles: Tiles, tile: int, choice: int) -> Span:
    first = tiles.voter_starts[tile * tiles.n_classes + choice]
    return window(tiles.voters, first, tiles.voter_starts[tile * tiles.n_classes + choice + 1] - first)


@part
def _add_if(sums: Lanes, amounts: Lanes, ballots: Span, at: int, choice: int) -> Lanes:
    return where(load(ballots, at) == choice, sums + amounts, sums)


@kernel
def sum_weights(tiles: Tiles, first_tile: int, weights: Span, sums: Span) -> None:
    """From `weights`, classes x voters, fill `sums`: classes x the rows of some tiles."""
    tiles, weights, sums = spans((tiles, weights, sums))
    n_rows, ballots = len(sums) // tiles.n_classes, tiles.ballots
    for row in range(0, n_rows, _STRIP):
        tile = first_tile + row // TILE
        first = tile * tiles.n_voters * TILE + row % TILE
        for choice in range(tiles.n_classes):
            voters = _voters_for(tiles, tile, choice)
            a = b = c = d = repeated(sums, 0.0)
            for i in range(len(voters)):
                at, weight = (
                    first + voters[i] * TILE,
                    repeated(sums, weights[choice * tiles.n_voters + voters[i]]),
                )
                a = _add_if(a, weight, ballots, at, choice)
                b = _add_if(b, weight, ballots, at + LANES, choice)
                c = _add_if(c, weight, ballots, at + 2 * LANES, choice)
                d = _add_if(d, weight, ballots, at + 3 * LANES, choice)
            at = choice * n_rows + row
            store(sums, at, a)
            store(sums, at + LANES, b)
            store(sums, at + 2 * LANES, c)
            store(sums, at + 3 * LANES, d)


@part
def _load_strip(slopes: Span, at: int) -> Any:
    return (
        load(slopes, at),
        load(slopes, at + LANES),
        load(slopes, at + 2 * LANES),
        load(slopes, at + 3 * LANES),
    )


@part
def _sum_strip(strip: Any, ballots: Span, at: int, choice: int) -> Lanes:
    sums = where(load(ballots, at) == choice, strip[0], 0.0)
    sums = _add_if(sums, strip[1], ballots, at + LANES, choice)
    sums = _add_if(sums, strip[2], ballots, at + 2 * LANES, choice)
    return _add_if(sums, strip[3], ballots, at + 3 * LANES, choice)


@kernel
def credit_voters(tiles: Tiles, first_tile: int, slopes: Span, gradient: Span) -> None:
    """The transpose of `sum_weights`, added to `gradient`."""
    tiles, slopes, gradient = spans((tiles, slopes, gradient))
    n_rows, ballots = len(slopes) // tiles.n_classes, tiles.ballots
    for row in range(0, n_rows, TILE):
        tile = first_tile + row // TILE
        for choice in range(tiles.n_classes):
            voters, at = _voters_for(tiles, tile, choice), choice * n_rows + row
            low, high = _load_strip(slopes, at), _load_strip(slopes, at + _STRIP)
            for i in range(len(voters)):
                at = (tile * tiles.n_voters + voters[i]) * TILE
                sums = _sum_strip(low, ballots, at, choice) + _sum_strip(high, ballots, at + _STRIP, choice)
                gradient[choice * tiles.n_voters + voters[i]] += float_total(sums)
