"""Permutation importance: how much worse a model scores when one column is shuffled."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import column_or_1d

from weald._engine.buffers import Array, Matrix
from weald._engine.executors import count_threads, run_tasks
from weald._engine.predict import permuted_predictions, unpack_mask
from weald._rules import integer
from weald.forest.base import TreeModel

if TYPE_CHECKING:
    import pandas as pd

_CHANGES_A_BLOCK = 2**20  # float64s
_MOST_ROWS_A_BLOCK = 1024
_LOSSES = {"brier": "Rise in Brier score", "accuracy": "Fall in accuracy", "r2": "Fall in R²"}


@dataclass(frozen=True, repr=False, eq=False)
class Importances:
    """Larger means that the model leans more on the column.

    Attributes
    ----------
    importances : array of columns x repeats
        How much the score worsened. `importances_mean` and `importances_std` are over the repeats.
    standard_error : array
        Of the mean, from its spread over the rows: how much it might differ on other rows.
    """

    names: list[str]
    importances: Array
    standard_error: Array
    scoring: str
    n_rows: int
    basis: str  # which rows, in a word or two
    is_expected: bool = False  # the loss is against the model's own predictions, not the targets

    @property
    def importances_mean(self) -> Array:
        return self.importances.mean(axis=1)

    @property
    def importances_std(self) -> Array:
        return self.importances.std(axis=1)

    @property
    def ranking(self) -> Array:
        """Positions in `names`, the most important first."""
        return np.argsort(-self.importances_mean, kind="stable")

    @property
    def measure(self) -> str:
        return _LOSSES[self.scoring] + (" that the model expects" if self.is_expected else "")

    def to_frame(self) -> "pd.DataFrame":
        """A row a column, the most important first."""
        import pandas as pd

        columns = {"importance": self.importances_mean, "standard_error": self.standard_error}
        return pd.DataFrame(columns, index=self.names).iloc[self.ranking]

    @property
    def caption(self) -> str:
        return f"{self.measure} when a column is shuffled, on {self.n_rows:,} {self.basis} rows"

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.to_frame().round(4)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.caption}</p>{self.to_frame().round(4).to_html(max_rows=40)}"


def added_loss(scoring: str, truth: Array, before: Array, changes: Array) -> Array:
    """Rows x columns x repeats: how each row's loss grows when `changes` are added to its prediction.

    `before` is rows x width and `changes` is rows x columns x repeats x width. A class number in `truth`
    that is past the width is one that the model does not know.
    """
    if scoring == "accuracy":
        after = (before[:, None, None] + changes).argmax(axis=-1) == truth[:, None, None]
        return (before.argmax(axis=1) == truth).astype(float)[:, None, None] - after
    errors = before - (truth[:, None] if scoring == "r2" else truth[:, None] == np.arange(before.shape[1]))
    return np.einsum("rcnw,rcnw->rcn", changes, changes) + np.einsum("rcnw,rw->rcn", changes, 2 * errors)


def loss_sums(losses: Array) -> Array:
    """Columns x (repeats + 1): the sums of `added_loss` over rows, and of the squares of the rows' means."""
    return np.column_stack([losses.sum(axis=0), (losses.mean(axis=2) ** 2).sum(axis=0)])


def summarise(sums: Iterable[Array], truth: Array, names: list[str], scoring: str, basis: str) -> Importances:
    means = np.sum(list(sums), axis=0) / len(truth)
    rises, squares = means[:, :-1], means[:, -1]
    error = np.sqrt(np.maximum(squares - rises.mean(axis=1) ** 2, 0) / max(len(truth) - 1, 1))
    error[len(truth) < 2] = np.nan
    unit = (truth.var() or 1.0) if scoring == "r2" else 1.0
    return Importances(names, rises / unit, error / unit, scoring, len(truth), basis)


def checked_scoring(model: BaseEstimator, scoring: str | None) -> str:
    allowed = ("brier", "accuracy") if is_classifier(model) else ("r2",)
    if scoring not in (None, *allowed):
        raise ValueError(
            f"scoring must be {' or '.join(map(repr, allowed))} for this model, not {scoring!r}."
        )
    return scoring or allowed[0]


def column_names(model: BaseEstimator, n_columns: int) -> list[str]:
    others = getattr(model, "non_string_names_", ())
    if others != tuple(map(str, range(len(others)))):
        return list(others)
    return list(getattr(model, "feature_names_in_", (f"x{i}" for i in range(n_columns))))


def encode_truth(model: BaseEstimator, y: Array) -> tuple[Array, list[Any]]:
    """Float targets, or class numbers and the classes: the model's own, and then any others in y."""
    if getattr(model, "n_outputs_", 1) > 1 or y.shape[1:] not in ((), (1,)):
        raise ValueError("Only a model with a single target can be explained.")
    if not is_classifier(model):
        return column_or_1d(y, dtype=np.float64), []
    numbers = {label: number for number, label in enumerate(model.classes_.tolist())}
    truth = np.array([numbers.setdefault(label, len(numbers)) for label in y.ravel().tolist()])
    if truth.min() >= len(model.classes_):
        raise ValueError(
            f"No label in y is one of the model's classes: y starts with {y.ravel().tolist()[0]!r}, "
            f"and the first class is {next(iter(numbers))!r}."
        )
    return truth, list(numbers)


def draw_permutations(random: np.random.RandomState, n_rows: int, n_repeats: int) -> Array:
    """Repeats x rows: the permutation indices, each the row whose value a row gets."""
    if not integer(1).allows(n_repeats):
        raise ValueError(f"n_repeats must be a whole number of at least 1, not {n_repeats!r}.")
    return np.array([random.permutation(n_rows) for _ in range(n_repeats)])


def permutation_importances(
    forest: TreeModel,
    X: Matrix,
    truth: Array,
    rows: Array,
    permutations: Array,
    row_mask: Array | None,
    scoring: str,
    basis: str,
) -> Importances:
    """Score `rows` of a float32 X. With `row_mask`, each must have a tree that left it out."""
    trees = forest.ensemble_.trees
    size = _CHANGES_A_BLOCK // (trees.n_features * len(permutations) * trees.value_width)
    size = min(max(size, 1), _MOST_ROWS_A_BLOCK)  # whatever the threads, so that sums keep their bits

    def measure(first: int) -> Array:
        block = rows[first : first + size]
        mask = np.ones((len(trees), len(block)), "u1") if row_mask is None else unpack_mask(row_mask, block)
        before, changes = permuted_predictions(trees, X, block, permutations[:, block], mask)
        return loss_sums(added_loss(scoring, truth[block], before, changes))

    firsts, n_threads = range(0, len(rows), size), count_threads(forest.n_jobs)
    rounds = (firsts[i : i + 64] for i in range(0, len(firsts), 64))  # a wide table has many large sums
    sums = (np.sum(run_tasks(measure, each, n_threads), axis=0) for each in rounds)
    return summarise(sums, truth[rows], column_names(forest, trees.n_features), scoring, basis)
