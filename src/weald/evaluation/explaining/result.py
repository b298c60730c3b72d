"""What `explain` returns: predictions beside the truth, and the tables derived from them."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald._engine.buffers import Array
from weald.evaluation import metrics
from weald.evaluation.explaining import wording
from weald.forest.importance import Importances
from weald.io.atomic import atomic_write

_BINS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Print it for the main figures. A notebook shows the whole page.

    Attributes
    ----------
    basis : str
        What the rows are: "out-of-bag", "held-out", "training", "partly seen" or "possibly seen".
        Only the first two give scores that will hold on new rows.
    share_seen : float
        About what share of the rows equal a training row; NaN if unknown.
    rows : array
        The scored rows' positions among those that have a target.
    truth, predictions : arrays
        Positions in `classes` and rows x classes probabilities; or the targets and their predictions.
    dependence : dict
        For each column, a DataFrame of the mean prediction at each value tried.
    """

    model: Any
    target: str
    shape: tuple[int, int]
    basis: str
    share_seen: float
    rows: Array
    classes: list[Any]  # the model's, then any that only the table has; empty for regression
    truth: Array
    predictions: Array
    importances: Importances
    dependence: dict[str, pd.DataFrame]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row a metric: the model, and a baseline that knows only this table's class shares or mean."""
        truth, n_classes = self.truth, len(self.classes)
        constant = np.bincount(truth, minlength=n_classes) / len(truth) if n_classes else truth.mean()
        both = {"model": self.predictions, "baseline": np.broadcast_to(constant, self.predictions.shape)}
        return pd.DataFrame({name: self._score(predictions) for name, predictions in both.items()})

    def _score(self, predictions: Array) -> dict[str, float]:
        if not self.classes:
            return metrics.regression_scores(self.truth, predictions)
        by_label = metrics.label_scores(self.truth, predictions.argmax(axis=1), len(self.classes))
        return by_label | metrics.probability_scores(self.truth, predictions)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """A row for each pair of actual and predicted class that occurs, with its number of rows."""
        self._need(classifier=True)
        n_classes, labels = len(self.classes), np.array(self.classes, object)
        pairs, counts = np.unique(
            self.truth * n_classes + self.predictions.argmax(axis=1), return_counts=True
        )
        actual, predicted = np.divmod(pairs, n_classes)
        return pd.DataFrame({"actual": labels[actual], "predicted": labels[predicted], "rows": counts})

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each actual class and a column for each predicted one."""
        self._need(classifier=True)
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.truth, self.predictions.argmax(axis=1)), 1)
        return pd.DataFrame(
            counts, pd.Index(self.classes, name="actual"), pd.Index(self.classes, name="predicted")
        )

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """A row for each scored row. A residual is actual minus predicted."""
        self._need(classifier=False)
        table = pd.DataFrame({"actual": self.truth, "predicted": self.predictions}, index=self.rows)
        return table.assign(residual=self.truth - self.predictions)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Rows grouped by their prediction: its mean, the mean outcome and its error, and the count.

        With two classes that is the second one's probability, and with more the likeliest one's. A
        regressor's groups are tenths of the rows.
        """
        if not self.classes:
            predicted, observed = self.predictions, self.truth
            edges = np.quantile(predicted, np.arange(1, _BINS) / _BINS)
        else:
            named = 1 if len(self.classes) == 2 else self.predictions.argmax(axis=1)
            predicted, observed = self.predictions[np.arange(len(self.truth)), named], self.truth == named
            edges = np.arange(1, _BINS) / _BINS
        pairs = pd.DataFrame({"predicted": predicted, "observed": observed.astype(float)})
        groups = pairs.groupby(edges.searchsorted(predicted, "right"))
        table = groups.mean().assign(standard_error=groups["observed"].sem(), rows=groups.size())
        return table.reset_index(drop=True)

    def _need(self, classifier: bool) -> None:
        if bool(self.classes) != classifier:
            raise AttributeError(f"Only a {'classifier' if classifier else 'regressor'} has this table.")

    def save_html(self, path: str | os.PathLike) -> None:
        """Write the report, one page that needs no other file."""
        from weald.report.explanation import explanation_page

        page = explanation_page(self).encode(errors="replace")
        with atomic_write(path) as stream:
            stream.write(page)

    def _repr_html_(self) -> str:
        from weald.report.explanation import explanation_page

        return explanation_page(self, embedded=True)

    def __repr__(self) -> str:
        return wording.as_text(self)
