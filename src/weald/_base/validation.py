"""A model's own scores, and what they are true of."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald._base.metrics import METRICS
from weald._base.ties import Basis, Tie, Ties
from weald._engine.buffers import Array
from weald._rules import NONE, array, instance, one_of
from weald._saving import Field, Saveable, require

Scores = dict[str, float]
BASES: dict[Basis, str] = {
    "random_rows": "on rows like those that it learned from",
    "new_groups": "on other groups than it learned from",
    "later_rows": "on later rows than it learned from",
}


@dataclass(frozen=True, eq=False)
class Validation(Saveable, saved_as="validation"):
    """The groups and times of the training rows are kept, so that `explain` holds the same rows together."""

    basis: Basis
    scores: Scores  # the task's default metric first
    groups: Array | None = None
    time: Array | None = None
    group_column: str | None = None

    saved_fields: ClassVar = {
        "basis": Field("basis", one_of(*BASES)),
        "scores": Field("scores", instance(dict)),
        "groups": Field("groups", array("iu") | NONE),
        "time": Field("time", array("iu") | NONE),
        "group_column": Field("group_column", instance(str) | NONE),
    }

    @classmethod
    def of(cls, ties: Ties, scores: Scores) -> "Validation":
        groups, time = (_narrowed(each) for each in (ties.groups, ties.time))
        return cls(ties.basis, scores, groups, time, None if ties.identifier is None else ties.group_column)

    def check_fields(self) -> None:
        are_scores = all(name in METRICS and isinstance(score, float) for name, score in self.scores.items())
        require(self.scores and are_scores, "bad validation scores")

    def ties_for(self, n_rows: int, groups: Tie, time: Tie) -> tuple[Tie, Tie]:
        """For the training table: those of `fit`, in place of a None."""
        own = [
            each if each is not None and len(each) == n_rows else False for each in (self.groups, self.time)
        ]
        return (self.group_column or own[0]) if groups is None else groups, own[1] if time is None else time

    def __str__(self) -> str:
        name, score = next(iter(self.scores.items()))
        return f"{METRICS[name].title} {score:.4f} {BASES[self.basis]}."


def _narrowed(numbers: Array | None) -> Array | None:
    return None if numbers is None else numbers.astype(np.min_scalar_type(numbers.max()))


def mean_scores(by_split: list[Scores]) -> Scores:
    """Of each metric, over the splits on which it is defined."""
    defined = {name: [each[name] for each in by_split if not np.isnan(each[name])] for name in by_split[0]}
    return {name: float(np.mean(scores)) if scores else np.nan for name, scores in defined.items()}
