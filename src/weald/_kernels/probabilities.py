"""From summed votes to probabilities, in place. Most classes get no vote, and those cost no logarithm."""

import math

from .toolkit.jit import kernel, part
from .toolkit.scalars import greater
from .toolkit.spans import Span, spans, window

FLOOR = 0.003  # added to a share before its logarithm is taken: about a third of one vote in a hundred


@part
def _normalise(row: Span) -> None:
    whole = 0.0
    for c in range(len(row)):
        whole += row[c]
    if whole != 0:
        for c in range(len(row)):
            row[c] /= whole


@kernel
def calibrate_rows(table: Span, terms: Span, odds_of_none: Span) -> None:
    """`terms` are those of `weighting.calibration`, and `odds_of_none` what they make of a share of 0."""
    table, terms, odds_of_none = spans((table, terms, odds_of_none))
    width = len(odds_of_none)
    for first in range(0, len(table), width):
        row = window(table, first, width)
        _normalise(row)
        for c in range(width):
            share = row[c]
            if share == 0:
                row[c] = odds_of_none[c]
            else:
                common = terms[0] * math.log(share + FLOOR) - terms[1] * math.log(1 + FLOOR - share)
                row[c] = math.exp(common + terms[2 + c] + terms[2 + width + c] * share)
        _normalise(row)


@kernel
def softmax_rows(table: Span, width: int) -> None:
    table = spans(table)
    for first in range(0, len(table), width):
        row, top = window(table, first, width), table[first]
        for c in range(width):
            top = greater(top, row[c])
        odds_of_none = math.exp(-top)
        for c in range(width):
            row[c] = odds_of_none if row[c] == 0 else math.exp(row[c] - top)
        _normalise(row)
