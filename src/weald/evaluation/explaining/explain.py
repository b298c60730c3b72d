"""`explain`: one pass over a model and a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from weald._columns.inputs import check_target
from weald.evaluation.explaining.copies import fit_copies
from weald.evaluation.explaining.dependence import partial_dependence
from weald.evaluation.explaining.probe import Probe, sample
from weald.evaluation.explaining.provenance import CROSS_VALIDATED, OUT_OF_BAG, trace_rows
from weald.evaluation.explaining.result import Explanation
from weald.evaluation.explaining.shuffling import importances
from weald.forest.importance import column_names, read_truth

_MOST_SCORED_ROWS = 100_000
_MOST_SCORED_CELLS = 2**24  # rows x classes
_CELLS_AT_ONCE = 2**24
_COLUMNS_PLOTTED = 9


def explain(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: Sequence[str] | None = None,
    held_out: bool = False,
    n_repeats: int = 5,
    random_state: Any = 0,
) -> Explanation:
    """Scores, errors, calibration, importances and partial dependence of a fitted model on a table.

    A model's own training table is scored out of bag, or else by copies fitted on part of it. The result
    always says whether the model has seen the rows.
    Large tables are sampled, and rows without a target are left out.

    Parameters
    ----------
    columns : the columns whose partial dependence is wanted. By default, the nine most important.
    held_out : promises that the model was not trained on these rows, where weald cannot tell by itself.
    n_repeats : how often each column is shuffled.
    """
    check_is_fitted(model)
    if not (is_regressor(model) or (is_classifier(model) and hasattr(model, "predict_proba"))):
        raise TypeError(f"explain needs a regressor, or a classifier with predict_proba, not {model!r}.")
    target = getattr(y, "name", None)
    probe, y = _labelled_rows(Probe(model, X), y)
    names = column_names(model, probe.n_columns)
    asked = None if columns is None else _positions(columns, names)
    (truth, classes), random = read_truth(model, y), check_random_state(random_state)
    seen = trace_rows(model, probe.X, truth, held_out)

    rows = sample(random, seen.rows, min(_MOST_SCORED_ROWS, _MOST_SCORED_CELLS // max(len(classes), 1)))
    copies = fit_copies(probe, y, random, to_score=seen.basis != OUT_OF_BAG) if seen.needs_copies else []
    if seen.basis == OUT_OF_BAG:
        predictions = seen.out_of_bag(model, rows)
    elif copies:
        seen.basis, rows = CROSS_VALIDATED, np.concatenate([copy.rows for copy in copies])
        predictions = np.concatenate([copy.predictions(model) for copy in copies])
    else:
        blocks = np.array_split(rows, min(1 + len(rows) * probe.n_columns // _CELLS_AT_ONCE, len(rows)))
        predictions = np.concatenate([probe.predict(block) for block in blocks])

    shuffled, its_truth, its_rows = copies[0].for_shuffling(y) if copies else (probe, truth, seen)
    found, measured = importances(shuffled, its_truth, names, its_rows, n_repeats, random)
    outputs = classes[: predictions.shape[1]] or ["prediction"]
    curves = {
        names[position]: partial_dependence(probe, position, outputs, random)
        for position in (measured[found.ranking[:_COLUMNS_PLOTTED]].tolist() if asked is None else asked)
    }
    return Explanation(
        model=model,
        target=str(target) if target not in (None, "") else "the target",
        shape=probe.X.shape,
        basis=seen.basis,
        share_seen=seen.share_seen,
        rows=rows,
        classes=classes,
        truth=truth[rows],
        predictions=np.pad(predictions, ((0, 0), (0, len(classes) - len(outputs))))
        if classes
        else predictions[:, 0],
        importances=found,
        dependence={name: curve for name, curve in curves.items() if len(curve)},
    )


def _labelled_rows(probe: Probe, y: Any) -> tuple[Probe, np.ndarray]:
    y = y.to_numpy() if hasattr(y, "to_numpy") else np.asarray(y, None if hasattr(y, "dtype") else object)
    if y.shape[:1] != (probe.n_rows,):
        raise ValueError(f"X has {probe.n_rows:,} rows, but y has shape {y.shape}.")
    labelled = np.flatnonzero(~pd.isna(y).any(axis=tuple(range(1, y.ndim))))
    if not len(labelled):
        raise ValueError("No row has a target, so there is nothing to score.")
    if len(labelled) < len(y):
        probe, y = Probe(probe.model, probe.rows(labelled)), y[labelled]
    return probe, check_target(probe.model, y, probe.X)


def _positions(columns: Sequence[str], names: list[str]) -> list[int]:
    wanted = [columns] if isinstance(columns, str) else list(map(str, columns))
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"The model has no column named {unknown[0]!r}.")
    return [names.index(name) for name in wanted]
