"""Trees that saw only some columns, made to read the whole table, so that one walk serves them all."""

from dataclasses import replace

import numpy as np

from .buffers import Array, starts
from .categories import UNSEEN
from .trees import Trees


def widened(tree: Trees, features: Array, n_features: int, n_levels: Array | None) -> Trees:
    """One tree, whose column i is column `features[i]` of a table with these numbers of categories."""
    if np.array_equal(features, np.arange(n_features)):
        return tree
    wide = tree.relinked(features, n_features)
    if n_levels is None:
        return wide
    columns = np.flatnonzero(n_levels > 2)
    first_slots = starts(n_levels[columns] + 1)
    places = np.full(first_slots[-1], UNSEEN, np.int32)
    for own, at in enumerate(columns.searchsorted(features[tree.category_columns])):
        own_slots = slice(*tree.category_starts[own : own + 2])
        places[first_slots[at] : first_slots[at + 1]] = tree.category_places[own_slots]
    return replace(wide, category_columns=columns, category_starts=first_slots, category_places=places)
