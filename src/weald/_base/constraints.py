"""Monotonic constraints, as an array or by the columns' names."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from weald._columns.errors import TableError
from weald._columns.names import match_columns, model_names
from weald._engine.buffers import Array
from weald._engine.targets import Targets
from weald._rules import ARRAY_LIKE, NONE, instance

Constraints: TypeAlias = ArrayLike | Mapping[Any, int] | None
CONSTRAINTS = ARRAY_LIKE | instance(dict) | NONE


def by_position(given: Constraints, model: object) -> Any:
    """A dict as an array. The model has read its columns; without names, the keys are positions."""
    if not isinstance(given, Mapping):
        return given
    if not hasattr(model, "n_features_in_"):
        raise ValueError("monotonic_cst must be an array here, since this estimator sees no column names.")
    names = [str(name) for name in model_names(model)]
    try:
        matches = match_columns(map(str, given), names)
    except TableError as error:
        raise error.within("monotonic_cst") from None
    by_name = {matches[str(name)]: sign for name, sign in given.items()}
    return [by_name.get(name, 0) for name in names]


def checked_constraints(given: ArrayLike, n_features: int, n_levels: Array | None, targets: Targets) -> Array:
    """For the target, or the second class's probability: 1 where it may only rise with a column, -1 fall."""
    constraints = np.asarray(given)
    if targets.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if constraints.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {len(constraints)} but the input data X has {n_features} features."
        )
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(constraints)}"
        )
    if targets.width > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification")
    if n_levels is not None and constraints[n_levels > 0].any():
        raise ValueError("A categorical feature has no order, so it cannot have a monotonic constraint.")
    return constraints.astype(np.int8)
