"""Whether a deep forest's loaded members fit the columns and classes of their level."""

from functools import singledispatch
from typing import Any

import numpy as np

from weald._engine.trees import Trees
from weald.cascade.design import Design
from weald.cascade.members import ForestVoter
from weald.cascade.oblique import ObliqueVoter, View
from weald.io.models.checks import _is_vector
from weald.io.models.errors import require


def check_trees(trees: Any, n_columns: int, width: int) -> None:
    fit = isinstance(trees, Trees) and (trees.n_features, trees.value_width) == (n_columns, width)
    require(fit, "a forest does not fit its columns or classes")


def _is_table(array: Any, kinds: str) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind in kinds and array.ndim == 2 and array.size > 0


def _check_design(design: Any, n_columns: int) -> None:
    require(isinstance(design, Design) and len(design), "a member has no design")
    size = len(design)
    whole = all(_is_vector(each, "i", size) for each in (design.sources, design.levels))
    scaled = all(_is_vector(each, "f", size) for each in (design.centres, design.scales))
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
