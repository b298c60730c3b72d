"""What our own models share: their own scores, and what else they learn from held-out predictions."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from weald._base.dataset import Dataset
from weald._base.decisions import Decision, cross_decide, decided_positive, read_decision
from weald._base.estimators import CLASSES, Classifier, TableEstimator
from weald._base.metrics import Metric, metrics_for, positive_class
from weald._base.ties import Basis, Ties
from weald._base.validation import HeldOutRows, HeldOutSample, Scores, Validation
from weald._columns.background import make_background
from weald._columns.features.word_scores import Words
from weald._columns.inputs import TableLike
from weald._engine.buffers import Array, Matrix
from weald._rules import NONE, array, instance
from weald._saving import Field, require


class ValidatedEstimator(TableEstimator):
    """One of our own models, which scores itself as it is fitted."""

    validation_: Validation
    background_: Array | None = None  # made-up rows, as numbers
    n_jobs: int | None

    saved_fields: ClassVar = {
        "validation": Field("validation_", instance(Validation)),
        "background": Field("background_", array("f", 2, finite=False) | NONE, optional=True),
    }

    def check_fields(self) -> None:
        super().check_fields()
        if self.validation_.sample is not None:
            self.validation_.sample.check_width(self.width)
        if (background := self.background_) is not None:
            fits = len(background) and background.shape[1] == self.n_features_in_
            require(fits and not np.isinf(background).any(), "the background does not fit its columns")

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        """Rows x classes, or rows x outputs, for checked numbers."""
        raise NotImplementedError

    def validate(self, data: Dataset, ties: Ties, held_out: HeldOutRows | None) -> None:
        """The end of a fit to `data`."""
        self.background_ = make_background(data.X[:, : self.n_features_in_], self.inputs_.scaling)
        positive = self._positive_class(data)
        metrics = metrics_for("classification" if is_classifier(self) else "regression", positive)
        scored, kept = self._learn_from_held_out(data, held_out)
        scores = {each.name: np.nan for each in metrics} if scored is None else scored.scores(metrics)
        self.validation_ = Validation.of(ties, scores, positive, HeldOutSample.of(kept) if kept else None)

    def _positive_class(self, data: Dataset) -> int | None:
        return None

    def goal(self, data: Dataset) -> Metric | Array | None:
        """What a classifier's `decision` aims at. A fit asks early, to refuse a bad one."""
        return None

    def _learn_from_held_out(
        self, data: Dataset, held_out: HeldOutRows | None
    ) -> tuple[HeldOutRows | None, HeldOutRows | None]:
        """The rows to score, and those to keep."""
        raise NotImplementedError

    @property
    def validation_basis_(self) -> Basis:
        self._check_fitted()
        return self.validation_.basis

    @property
    def validation_scores_(self) -> Scores:
        self._check_fitted()
        return dict(self.validation_.scores)

    @property
    def validation_score_(self) -> float:
        """The accuracy, or R²."""
        return next(iter(self.validation_scores_.values()))


class ValidatedClassifier(Classifier, ValidatedEstimator):
    """Of one output. It predicts the likeliest class, unless it has a `decision`."""

    classes_: Array
    decision: Any
    decision_: Decision | None = None

    saved_fields: ClassVar = {
        "classes": Field("classes_", CLASSES),
        "decision_rule": Field("decision_", instance(Decision) | NONE, optional=True),
    }

    def check_fields(self) -> None:
        super().check_fields()
        if self.decision_ is not None:
            self.decision_.check_classes(len(self.classes_))

    def _positive_class(self, data: Dataset) -> int | None:
        return decided_positive(self.decision, self.classes_, _class_totals(data))

    def goal(self, data: Dataset) -> Metric | Array | None:
        return (
            None
            if self.decision is None
            else read_decision(self.decision, self.classes_, _class_totals(data))
        )

    def _learn_from_held_out(
        self, data: Dataset, held_out: HeldOutRows | None
    ) -> tuple[HeldOutRows | None, HeldOutRows | None]:
        goal, self.decision_ = self.goal(data), None
        if goal is not None and held_out is not None:
            self.decision_, decided = cross_decide(goal, held_out.data, held_out.predictions)
            held_out = replace(held_out, decided=decided)
        elif isinstance(goal, Metric):
            raise ValueError(f"No row is held out, so no threshold can be chosen for {goal.name}.")
        elif goal is not None:
            self.decision_ = Decision(np.ones(data.n_classes), goal)
        return held_out, held_out and held_out.sample()

    def _positive(self) -> int:
        self._check_fitted()
        if len(self.classes_) != 2:
            raise AttributeError("Only a model of two classes has a positive class and a threshold.")
        return 1 if self.validation_.positive is None else self.validation_.positive

    @property
    def positive_class_(self) -> Any:
        return self.classes_.tolist()[self._positive()]

    @property
    def threshold_(self) -> float:
        """The probability of the positive class above which it is predicted."""
        positive = self._positive()
        return 0.5 if self.decision_ is None else self.decision_.threshold(positive)

    def choose(self, proba: Array) -> Array:
        """The numbers of the classes that `predict` gives for these probabilities."""
        return proba.argmax(axis=1) if self.decision_ is None else self.decision_.choose(proba)

    def decide(self, proba: Array) -> Array:
        return self.classes_.take(self.choose(proba))

    def predict_proba(self, X: TableLike) -> Array:
        """Rows x classes."""
        return self.predict_rows(*self._prepare_rows(X), self.n_jobs)

    def predict_log_proba(self, X: TableLike) -> Array:
        return np.log(self.predict_proba(X))

    def predict(self, X: TableLike) -> Array:
        return self.decide(self.predict_proba(X))


def _class_totals(data: Dataset) -> Array:
    return np.bincount(
        data.labels, None if data.copy_counts is None else data.copy_counts > 0, data.n_classes
    )


def chosen_classes(model: BaseEstimator, proba: Array) -> Array:
    """The numbers of those that a weald classifier predicts."""
    return model.choose(proba) if isinstance(model, ValidatedClassifier) else proba.argmax(axis=1)


def positive_of(model: BaseEstimator, classes: list[Any], truth: Array) -> int | None:
    """Of any model with two classes: as in its fit if it knows, and else by these class numbers."""
    if len(classes) != 2:
        return None
    known = model.validation_.positive if isinstance(model, ValidatedEstimator) else None
    return positive_class(classes, np.bincount(truth, minlength=2)) if known is None else known
