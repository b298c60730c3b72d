"""Fair figures from a model's own training table, by fitting copies of it that each leave some rows out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from weald._engine.buffers import Array
from weald.evaluation.explaining.probe import Probe
from weald.evaluation.explaining.provenance import CROSS_VALIDATED, Provenance
from weald.forest.importance import prepared, read_truth

_N_FOLDS = 4
_FEWEST_ROWS = 40
_MOST_TRAINING_ROWS = 50_000
_ENOUGH_SCORED_ROWS = 5_000


@dataclass
class Copy:
    probe: Probe  # of the copy and the rows that it has not seen
    rows: Array
    answers: Array  # the copy's, for those rows

    def for_shuffling(self, y: Array) -> tuple[Probe, Array, Provenance]:
        model, own = self.probe.model, np.arange(len(self.rows))
        seen = Provenance(CROSS_VALIDATED, 0.0, own, prepared(model, self.probe.X))
        return self.probe, read_truth(model, y[self.rows])[0], seen

    def predictions(self, original: Any) -> Array:
        """With a column for each of the original's classes, though the copy may have met fewer."""
        own = self.answers
        if not hasattr(original, "classes_"):
            return own
        shares = np.zeros((len(own), len(original.classes_)))
        shares[:, original.classes_.searchsorted(self.probe.model.classes_)] = own
        return shares


def fit_copies(probe: Probe, y: Array, random: np.random.RandomState, to_score: bool) -> list[Copy]:
    """One copy, or enough `to_score` the model. Empty if it cannot be fitted on a part of the table."""
    if probe.n_rows < _FEWEST_ROWS:
        return []
    folds, copies = np.array_split(random.permutation(probe.n_rows), _N_FOLDS), []
    for i, fold in enumerate(folds):
        training = np.sort(np.concatenate(folds[:i] + folds[i + 1 :])[:_MOST_TRAINING_ROWS])
        unseen, model = np.sort(fold[:_ENOUGH_SCORED_ROWS]), clone(probe.model)
        model.set_params(**{name: False for name in ("oob_score", "verbose") if hasattr(model, name)})
        try:
            held = Probe(model.fit(probe.rows(training), y[training]), probe.rows(unseen))
            copies.append(Copy(held, unseen, held.predict(np.arange(len(unseen)))))
        except ValueError:  # such as a frozen forest, which refuses other rows than its own
            return []
        if not to_score or (i + 1) * len(fold) >= _ENOUGH_SCORED_ROWS:
            break
    return copies
