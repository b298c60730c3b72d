"""Whether a deep forest's loaded members fit the columns and classes of their level."""

from functools import singledispatch
from typing import Any

import numpy as np

from weald._engine.trees import Trees
from weald.cascade.boosted import BoostedVoter
from weald.cascade.design import Design
from weald.cascade.kernel import KernelVoter
from weald.cascade.members import ForestVoter
from weald.cascade.oblique import ObliqueVoter, View
from weald.io.models.checks import is_count, is_vector
from weald.io.models.errors import require


def check_trees(trees: Any, n_columns: int, width: int) -> None:
    fit = isinstance(trees, Trees) and (trees.n_features, trees.value_width) == (n_columns, width)
    require(fit, "a forest does not fit its columns or classes")


def _is_table(array: Any, kinds: str) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.ndim == 2 and array.size > 0


def _check_design(design: Any, n_columns: int) -> None:
    require(isinstance(design, Design) and len(design), "a member has no design")
    size = len(design)
    whole = all(is_vector(each, "i", size) for each in (design.sources, design.levels))
    scaled = all(is_vector(each, "f", size) for each in (design.centres, design.scales))
    require(whole and scaled, "a design's parts disagree")
    require(0 <= design.sources.min() <= design.sources.max() < n_columns, "a design has bad columns")


@singledispatch
def check_voter(voter: Any, n_columns: int, width: int) -> None:
    require(False, "a member of an unknown kind")


@check_voter.register
def _check_forest(voter: ForestVoter, n_columns: int, width: int) -> None:
    check_trees(voter.trees, n_columns, width)


@check_voter.register
def _check_oblique(voter: ObliqueVoter, n_columns: int, width: int) -> None:
    _check_design(voter.design, n_columns)
    require(isinstance(voter.views, list) and voter.views, "a member has no views")
    for view in voter.views:
        require(isinstance(view, View) and _is_table(view.weights, "f"), "a view has bad weights")
        picks, size = view.picks, len(voter.design)
        if picks is None:
            require(view.weights.shape[1] == size, "a view has bad weights")
        else:
            shaped = _is_table(picks, "i") and picks.shape == view.weights.shape
            require(shaped and 0 <= picks.min() <= picks.max() < size, "a view has bad columns")
        check_trees(view.trees, len(view.weights) + (n_columns if picks is None else 0), width)


def _check_scale(voter: BoostedVoter | KernelVoter, size: int) -> None:
    scaled = voter.scales is None or is_vector(voter.scales, "f", size)
    require(scaled and is_vector(voter.offsets, "f", size), "a member's scale does not fit its outputs")


@check_voter.register
def _check_boosted(voter: BoostedVoter, n_columns: int, width: int) -> None:
    n_outputs = 1 if width == 2 and voter.scales is None else width
    counted = isinstance(voter.outputs, list) and len(voter.outputs) == n_outputs
    require(counted and is_count(voter.n_chains, 2**31), "boosted trees do not fit their outputs")
    _check_scale(voter, n_outputs)
    for trees in voter.outputs:
        check_trees(trees, n_columns, 1)
    for column, frequent in voter.crowded.items():
        listed = len(frequent) and is_vector(frequent, "i", len(frequent))
        require(listed and column in range(n_columns), "a bad list of frequent categories")


@check_voter.register
def _check_kernel(voter: KernelVoter, n_columns: int, width: int) -> None:
    _check_design(voter.design, n_columns)
    _check_scale(voter, width)
    placed = _is_table(voter.landmarks, "f") and voter.landmarks.shape[1] == len(voter.design)
    require(placed and isinstance(voter.sharpness, float) and voter.sharpness > 0, "bad landmarks")
    weighted = _is_table(voter.weights, "f") and voter.weights.shape == (width, len(voter.landmarks))
    require(weighted, "the landmarks and their weights disagree")
