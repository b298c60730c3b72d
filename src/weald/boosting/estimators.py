"""The boosted trees classifier and regressor."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, column_or_1d

from weald._base.constraints import CONSTRAINTS, Constraints
from weald._base.dataset import Dataset
from weald._base.decisions import DECISION
from weald._base.estimators import regression_targets
from weald._base.losses import LOG_LOSS, SQUARED_ERROR, Huber, Loss, Quantile, Tweedie
from weald._base.parameters import CLASS_WEIGHT, ClassWeight, Seed, all_or_nothing, check_parameters
from weald._base.ties import Tie
from weald._base.validated import ValidatedClassifier, ValidatedEstimator
from weald._base.validation import HeldOutRows
from weald._base.weights import refuse_negative
from weald._columns.features.word_scores import Words
from weald._columns.inputs import ByRow, TableLike, check_target, check_weights
from weald._engine.binning import MAX_BINS
from weald._engine.boosting import best_rounds
from weald._engine.buffers import Array, Matrix
from weald._engine.samples import draw_seeds
from weald._engine.table import check_size
from weald._engine.targets import Targets
from weald._rules import ARRAY_LIKE, BOOLEAN, NONE, Rule, integer, number, one_of
from weald._saving import Field
from weald.boosting import defaults
from weald.boosting.intervals import IntervalRegressor
from weald.boosting.outliers import with_tame_targets
from weald.boosting.selection import choose_features, features_without_selection
from weald.boosting.stages import Outline, Stages, StagesInMemory, is_large, is_never_negative, plan_stages
from weald.boosting.training import BoostedEstimator, Folds, Settings, Trainer
from weald.boosting.validation_rows import with_validation_rows

_AUTO = one_of("auto")
_RULES = {
    "n_estimators": integer(1) | _AUTO,
    "learning_rate": number("(0.0, inf)") | _AUTO,
    "max_leaf_nodes": integer(2) | _AUTO | NONE,
    "max_depth": integer(1) | NONE,
    "min_samples_leaf": integer(1) | _AUTO,
    "l2_regularization": number("[0.0, inf)") | _AUTO,
    "subsample": number("(0.0, 1.0]") | _AUTO,
    "max_features": number("(0.0, 1.0]") | _AUTO,
    "max_bins": integer(2, MAX_BINS + 1) | _AUTO,
    "monotonic_cst": CONSTRAINTS,
    "made_features": BOOLEAN,
    "text_features": ARRAY_LIKE | NONE,
}
_LEAST_HESSIAN = 1e-3  # of a leaf, where the user says how many rows it needs
_MOST_LEAVES = 2**12  # where `max_leaf_nodes` is None


@dataclass(eq=False, repr=False, kw_only=True)
class BaseBoostedTrees(BoostedEstimator, ValidatedEstimator):
    loss: str = field(kw_only=False)
    n_estimators: int | str = "auto"
    learning_rate: float | str = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_depth: int | None = None
    min_samples_leaf: int | str = "auto"
    l2_regularization: float | str = "auto"
    subsample: float | str = "auto"
    max_features: float | str = "auto"
    max_bins: int | str = "auto"
    monotonic_cst: Constraints = None
    made_features: bool = True
    categorical_features: ArrayLike | None = None
    text_features: ArrayLike | None = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]]
    saved_fields: ClassVar = {
        "n_rounds": Field("n_estimators_", integer(1)),
        "learning_rate": Field("learning_rate_", number("(0.0, inf)")),
        "max_leaf_nodes": Field("max_leaf_nodes_", integer(2)),
    }

    def check_fields(self) -> None:
        super().check_fields()
        self.check_trees(self.n_table_columns, self.width, self.inputs_)

    @all_or_nothing
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ByRow = None,
        groups: Tie = None,
        time: Tie = None,
        *,
        X_val: TableLike = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ByRow = None,
    ) -> Self:
        """`groups` and `time` are as for a deep forest. `X_val` and `y_val` take the place of folds."""
        check_parameters(self, self._rules)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together, and sample_weight_val needs them.")
        decides = getattr(self, "decision", None) is not None
        holds_out = X_val is None and (self.n_estimators == "auto" or decides)
        if not holds_out:
            groups, time = (False if each is None else each for each in (groups, time))
        check_size(X)
        y = y if y is None or is_classifier(self) else column_or_1d(check_target(self, y, X), warn=True)
        data, ties = self._learn_dataset(X, y, sample_weight, groups, time, looks_for_copies=holds_out)
        ties.warn()
        self.goal(data)
        given = None if X_val is None else self._validation_rows(data, X_val, y_val, sample_weight_val)
        random = check_random_state(self.random_state)
        if self.n_estimators == "auto":
            held_out = self._fit_automatically(data, given, random)
        else:
            settings = self.settings_for(data, len(data))
            self._fit_all_rows(data, settings, random)
            held_out = self._predict_by_copies(data, settings, random) if holds_out else None
            if given is not None:
                held_out = HeldOutRows(given, self.predict_rows(given.X, given.words, self.n_jobs))
        self.validate(data, ties, held_out)
        return self

    @property
    def loss_function(self) -> Loss:
        raise NotImplementedError

    def _validation_rows(self, data: Dataset, X: TableLike, y: Any, sample_weight: ByRow) -> Dataset:
        self.inputs_.prepare_float32(self, X)  # refuses infinities
        table, words = self._prepare_rows(X)
        y = column_or_1d(check_target(self, y, table), warn=True)
        if data.n_classes:
            if len(unknown := y[~np.isin(y, self.classes_)]):
                raise ValueError(f"y_val has the class {unknown.tolist()[0]!r}, which y has not.")
            targets = Targets.classes(self.classes_.searchsorted(y), data.n_classes)
        else:
            self._check_amounts(targets := regression_targets(y))
        weights = check_weights(sample_weight, len(y))
        refuse_negative(weights)
        return Dataset(
            table.astype(np.float32), data.n_levels, targets, weights, score_weights=weights, words=words
        )

    def chosen_settings(self) -> dict[str, Any]:
        """Those of `Settings` that the user has not left to us."""
        check_parameters(self, self._rules)
        chosen: dict[str, Any] = {each.name: getattr(self, each.name, "auto") for each in fields(Settings)}
        chosen |= {"max_iter": self.n_estimators, "max_leaf_nodes": self.max_leaf_nodes or _MOST_LEAVES}
        if self.min_samples_leaf != "auto":
            chosen["min_child_weight"] = _LEAST_HESSIAN
        return {name: value for name, value in chosen.items() if value != "auto"}

    def settings_for(self, data: Dataset, n_rows: int) -> Settings:
        """`data` may be a sample of the rows."""
        if self.n_estimators != "auto":
            return replace(defaults.FIXED_SETTINGS, **self.chosen_settings())
        return replace(
            defaults.automatic_settings(data, self.loss_function, n_rows), **self.chosen_settings()
        )

    def fit_stages(self, stages: Stages, outline: Outline, random: RandomState) -> HeldOutRows | None:
        """Grow the single booster of a large table, wherever its rows are."""
        settings, verbose = self.settings_for(outline.sample, outline.n_rows), bool(self.verbose)
        trainer, held_out = stages.trainer(0, settings, random), None
        if self.n_estimators != "auto":
            self.keep(trainer, trainer.fit_all_rounds(settings, random, verbose))
            self._note(settings, settings.max_iter, outline.never_negative)
            return None
        if self.max_leaf_nodes == "auto":
            settings = defaults.with_best_size(trainer, settings, self.learning_rate != "auto", random)
        for stage in range(len(stages)):
            trainer = stages.trainer(stage, settings, random) if stage else trainer
            (booster,) = trainer.grow(settings, draw_seeds(random, 1), verbose)
            n_rounds = best_rounds(list(booster.losses.T))
            if stage == 0:
                self.keep(trainer, trainer.ensemble(booster, n_rounds))
                self._note(settings, n_rounds, outline.never_negative)
                self._balance(outline.sample, outline.prior)
                n_rounds = best_rounds([booster.losses[:, 0]])  # as the scored fold has not chosen it
            if (scored := stages.scored(stage)) is not None:
                held_out = HeldOutRows(scored, trainer.predict(trainer.ensemble(booster, n_rounds), scored))
        return held_out

    def _trainer(self, data: Dataset, folds: Folds, settings: Settings, random: RandomState) -> Trainer:
        """Beside a number of rounds, only what no split could learn from is made into features."""
        if self.made_features and self.n_estimators == "auto":
            made = choose_features(data, folds.seen, random, self.n_jobs)
        else:
            made = features_without_selection(
                data, folds.seen, MAX_BINS if self.made_features else None, random
            )
        return Trainer(data, self.loss_function, folds, made, settings.max_bins, self.n_jobs)

    def _fit_all_rows(self, data: Dataset, settings: Settings, random: RandomState) -> None:
        trainer = self._trainer(data, Folds.none(len(data)), settings, random)
        self.keep(trainer, trainer.fit_all_rounds(settings, random, bool(self.verbose)))
        self._note(settings, settings.max_iter, is_never_negative(data))

    def _note(self, settings: Settings, n_rounds: int, never_negative: bool) -> None:
        self.n_estimators_, self.learning_rate_ = int(n_rounds), float(settings.learning_rate)
        self.max_leaf_nodes_ = int(settings.max_leaf_nodes)

    def _fit_automatically(
        self, data: Dataset, given: Dataset | None, random: RandomState
    ) -> HeldOutRows | None:
        if self.loss_function is SQUARED_ERROR:
            data = with_tame_targets(data, random, self.n_jobs)
        settings = self.settings_for(data, len(data))
        if given is None and is_large(data):
            return self.fit_stages(
                StagesInMemory(
                    plan_stages(data, random), self.loss_function, self.made_features, self.n_jobs
                ),
                Outline.of(data),
                random,
            )
        if given is not None:
            data, folds = with_validation_rows(data, given, random)
        elif len(data) > 1:
            folds = defaults.held_out_folds(data, random)
        else:
            self._fit_all_rows(data, replace(settings, max_iter=1), random)
            return None
        trainer = self._trainer(data, folds, settings, random)
        if tries_sizes := self.max_leaf_nodes == "auto" and defaults.is_size_tried(folds.by_row):
            settings = defaults.with_best_size(trainer, settings, self.learning_rate != "auto", random)
        boosted = trainer.fit(settings, random, bool(self.verbose))
        self.keep(trainer, boosted.ensemble)
        self._note(settings, boosted.n_rounds, is_never_negative(data))
        self._balance(data, data.prior)
        if given is None and (later := self._predict_later_rows(data, settings, random)):
            return later
        is_scored: Array | slice = slice(None)
        if tries_sizes:  # fold 0 chose the size
            is_scored = folds.by_row[boosted.rows] != 0
        return HeldOutRows(data.take(boosted.rows[is_scored]), boosted.predictions[is_scored])

    def _balance(self, data: Dataset, mean: Array) -> None:
        """Under a log link, scale the predictions to the targets' mean, which an early stop misses."""
        if self.ensemble_.link != "log":
            return
        predicted = np.average(
            self.predict_rows(data.X, data.words, self.n_jobs), axis=0, weights=data.weights
        )
        self.ensemble_ = replace(
            self.ensemble_, base_score=self.ensemble_.base_score + np.log(mean / predicted)
        )

    def _predict_later_rows(
        self, data: Dataset, settings: Settings, random: RandomState
    ) -> HeldOutRows | None:
        """By a single booster that learns from earlier rows only, which choose its length too."""
        predicted = []
        for split in data.holdout.later_splits():
            earlier = data.take(split.train)
            if earlier.holdout.n_units > 2:
                folds = Folds(earlier.holdout.folds(10, random), [[0, 1]])
                trainer = self._trainer(earlier, folds, settings, random)
                ensemble = trainer.fit(settings, random).ensemble
                predicted.append((split.test, trainer.predict(ensemble, data.take(split.test))))
        return HeldOutRows.in_periods(data, predicted)

    def _predict_by_copies(
        self, data: Dataset, settings: Settings, random: RandomState
    ) -> HeldOutRows | None:
        predicted = []
        for split in data.holdout.splits(3, random) if data.holdout.n_units > 1 else ():
            trainer = self._trainer(data.take(split.train), Folds.none(len(split.train)), settings, random)
            ensemble = trainer.fit_all_rounds(settings, random)
            predicted.append((split.test, trainer.predict(ensemble, data.take(split.test))))
        held_out = HeldOutRows.in_periods(data, predicted)
        return held_out if held_out is None or data.time is not None else replace(held_out, periods=None)

    @property
    def n_iter_(self) -> int:
        return self.n_estimators_


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesClassifier(BaseBoostedTrees, ValidatedClassifier, saved_as="boosted_trees_classifier"):
    """Gradient-boosted trees on binned columns, which choose their own rounds, rate and size.

    Parameters
    ----------
    n_estimators : int or "auto"
        A number is that many rounds on all rows. "auto" averages five boosters that each leave a fold out,
        or fits one beside `X_val`, and stops when the held-out loss does.
    learning_rate, max_leaf_nodes, min_samples_leaf, l2_regularization, subsample, max_features, max_bins
        As in scikit-learn's histogram boosting; `subsample` is the fraction of the rows that a tree draws.
        Beside a number of rounds "auto" is 0.1, 31, 10, 3, 1, 1 and 255. Otherwise it goes by the table.
    max_depth : int or None
        As in scikit-learn's histogram boosting.
    monotonic_cst : array or dict of 1, -1 and 0, or None
        The prediction, or the second of two classes' probability, only rises or falls with these columns.
    made_features, text_features
        As for a deep forest. Beside a number of rounds, no ratio or combination is chosen.
    decision
        As for a deep forest. Beside a number of rounds, three more boosters are fitted to choose thresholds.
    class_weight, categorical_features, n_jobs, random_state, verbose
        As in `RandomForestClassifier`.

    Attributes
    ----------
    n_estimators_, learning_rate_, max_leaf_nodes_ : as chosen. `n_iter_` is the first.
    feature_importances_ : each column's part in how much the splits lowered the loss.
    validation_scores_, validation_score_, validation_basis_ : as for a deep forest; NaN with no row held out.
    """

    loss: str = field(default="log_loss", kw_only=False)
    class_weight: ClassWeight = None
    decision: Any = None

    _rules: ClassVar = _RULES | {
        "loss": one_of("log_loss"),
        "class_weight": CLASS_WEIGHT,
        "decision": DECISION,
    }

    @property
    def loss_function(self) -> Loss:
        return LOG_LOSS


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesRegressor(BaseBoostedTrees, IntervalRegressor, saved_as="boosted_trees_regressor"):
    """Gradient-boosted trees on binned columns, which choose their own rounds, rate and size.

    Parameters and attributes are those of `BoostedTreesClassifier`, and these.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie"
    quantile : float
        The one that `loss="quantile"` predicts.
    power : float
        Of `loss="tweedie"`, from Poisson's 1 to the gamma distribution's 2.
    """

    loss: str = field(default="squared_error", kw_only=False)
    quantile: float = 0.5
    power: float = 1.5

    _rules: ClassVar = _RULES | {
        "loss": one_of("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"),
        "quantile": number("(0.0, 1.0)"),
        "power": number("[1.0, 2.0]"),
    }
    saved_fields: ClassVar = {
        "never_negative": Field("never_negative_", BOOLEAN),
    }

    @property
    def loss_function(self) -> Loss:
        losses = {"squared_error": SQUARED_ERROR, "absolute_error": Quantile(), "huber": Huber()}
        losses |= {"quantile": Quantile(self.quantile), "tweedie": Tweedie(self.power)}
        return (losses | {"poisson": Tweedie(1.0), "gamma": Tweedie(2.0)})[self.loss]

    def _check_amounts(self, targets: Targets) -> None:
        self.loss_function.check_targets(targets.values[:, 0])

    def _note(self, settings: Settings, n_rounds: int, never_negative: bool) -> None:
        super()._note(settings, n_rounds, never_negative)
        self.never_negative_ = never_negative

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return self._clipped(super().predict_rows(X, words, n_jobs))
