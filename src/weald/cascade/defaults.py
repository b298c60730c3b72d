"""Members by name, sized for a table, and the members of the default deep forest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from weald._base.dataset import Dataset
from weald._base.losses import LOG_LOSS, Loss
from weald._columns.preprocessor import UnsuitableTableError
from weald.boosting.estimators import BaseBoostedTrees
from weald.cascade.members.base import CrossFitted, Member, check_suitable
from weald.cascade.members.booster import CrossFittedBooster
from weald.cascade.members.forest import ForestMember
from weald.cascade.members.kernel_ridge import NystroemRidge
from weald.cascade.members.neural import NeuralNetwork
from weald.cascade.members.oblique import DiscriminantForest, RotationForest
from weald.forest import forests

_SUBSAMPLE = 0.75
_MANY_COLUMNS = 60
_DISCRIMINANT_FEATURES = 0.35  # with more columns at a split, every tree follows the same directions
_MOST_TREES, _FEWEST_TREES = 100, 30
_LARGE = 5000  # rows
_ROWS_FOR_ALL_TREES = 2**14
_MOST_LEAVES = 2**14  # roughly, of a tree
_FEW_OUTPUTS = 6  # boosting grows a tree for each, every round
_ROWS_AN_OUTPUT = 1000
_MANY_OUTPUTS = 32
_MOST_HISTOGRAMS = 2000  # columns x outputs
_BOOSTING_WORK = 4e9  # rounds x rows x columns x outputs
_SHALLOW_LEAVES = 16
_FOLDS = 5
_NETWORK_DRAWS = 6e5  # of rows, by each network
_FEWEST_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 3, 24, 100


def count_trees(n_rows: int) -> int:
    """On a large table each tree varies less and costs more."""
    return int(np.clip(_MOST_TREES * (_ROWS_FOR_ALL_TREES / n_rows) ** 0.5, _FEWEST_TREES, _MOST_TREES))


def count_leaf_rows(data: Dataset) -> int:
    """A class soon makes a leaf pure, but a regression tree would go on to single rows."""
    least = 1 if data.n_classes else min(1 + 2 * len(data) // _LARGE, 3)
    return max(len(data) // (2 * _MOST_LEAVES), least)


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """What a member's factory knows: the cascade's parameters, and the shape of the user's table."""

    loss: Loss
    n_trees: int
    criterion: str
    min_samples_leaf: int
    n_rows: int = 1
    n_columns: int = 1
    n_outputs: int = 1  # raw scores that a row needs: one for two classes
    made_features: bool = False
    effort: str = "medium"

    @property
    def n_folds(self) -> int:
        """Of boosters and networks. With more, each learns from more of the rows."""
        return 2 * _FOLDS if self.effort == "high" else _FOLDS

    @property
    def classifies(self) -> bool:
        return self.loss is LOG_LOSS

    @property
    def wide(self) -> float:
        """A `max_features` well above the usual square root."""
        return 0.6 if self.n_columns <= _MANY_COLUMNS else min(0.25, 4 / self.n_columns**0.5)

    def random_forest(self, **options: Any) -> forests.BaseForest:
        kind = forests.RandomForestClassifier if self.classifies else forests.RandomForestRegressor
        return kind(self.n_trees, criterion=self.criterion, min_samples_leaf=self.min_samples_leaf, **options)

    def extra_trees(self, **options: Any) -> forests.BaseForest:
        kind = forests.ExtraTreesClassifier if self.classifies else forests.ExtraTreesRegressor
        return kind(self.n_trees, criterion=self.criterion, min_samples_leaf=self.min_samples_leaf, **options)


def _booster(defaults: Defaults) -> CrossFittedBooster:
    """More rows bear larger trees, finer bins and more rounds. Where rounds cost too much, the rate rises."""
    n_rows, large = defaults.n_rows, defaults.n_rows >= _LARGE
    affordable = _BOOSTING_WORK / (n_rows * defaults.n_columns * defaults.n_outputs)
    max_iter = int(np.clip(affordable, 150, 1000 if large else 300))
    return CrossFittedBooster(
        max_iter=max_iter,
        learning_rate=max(0.12 if large and defaults.classifies else 0.1, 40 / max_iter),
        max_leaf_nodes=int(np.clip(n_rows**0.5 / 3, 8, 127)),
        min_child_weight=(1.0 if defaults.classifies else 10.0) * (1.0 if large else 0.5),
        max_features=0.5 if large else 0.3,
        max_bins=int(np.clip(n_rows // 16, 31, 255)),
        n_folds=defaults.n_folds,
    )


def _shallow_booster(defaults: Defaults) -> CrossFittedBooster:
    booster = _booster(defaults)
    return replace(booster, max_leaf_nodes=min(booster.max_leaf_nodes, _SHALLOW_LEAVES), max_features=0.3)


def _booster_on_features(defaults: Defaults) -> CrossFittedBooster:
    """Made features hold interactions already, so its trees are smaller and its steps shorter."""
    booster = _booster(defaults)
    return replace(
        booster,
        max_iter=booster.max_iter if defaults.n_rows >= _LARGE else 5 * booster.max_iter // 3,
        learning_rate=0.65 * booster.learning_rate,
        max_leaf_nodes=int(np.clip(defaults.n_rows**0.5 / 9, 6, 48)),
        max_features=0.3,
        made_features=defaults.made_features,
    )


def _large_booster_on_features(defaults: Defaults) -> CrossFittedBooster:
    booster = _booster_on_features(defaults)
    return replace(booster, max_leaf_nodes=4 * booster.max_leaf_nodes, max_features=0.15, max_bins=255)


def _network(defaults: Defaults) -> NeuralNetwork:
    """More rows bear larger batches at a higher rate, and need fewer passes."""
    n_rows = defaults.n_rows
    batch_size = int(2 ** np.clip(np.round(np.log2(n_rows) / 2), 5, 8))
    n_draws = np.clip(_NETWORK_DRAWS, _FEWEST_EPOCHS * n_rows, _MOST_EPOCHS * n_rows)
    return NeuralNetwork(
        n_steps=max(round(n_draws / batch_size), _FEWEST_STEPS),
        batch_size=batch_size,
        learning_rate=0.012 * (batch_size / 32) ** 0.5,
        n_folds=defaults.n_folds,
        made_features=defaults.made_features,
    )


def _large_network(defaults: Defaults) -> NeuralNetwork:
    network = _network(defaults)
    rate, n_steps = 0.6 * network.learning_rate, 2 * network.n_steps
    return replace(network, n_units=128, n_steps=n_steps, learning_rate=rate, n_folds=_FOLDS)


# A factory returns any unfitted estimator for the task.
MEMBERS: dict[str, Callable[[Defaults], BaseEstimator]] = {
    "random": lambda d: d.random_forest(),
    "extra": lambda d: d.extra_trees(),
    "completely_random": lambda d: d.extra_trees(max_features=1),
    "wide": lambda d: d.random_forest(max_features=d.wide),
    "wide_extra": lambda d: ForestMember(d.extra_trees(max_features=d.wide), subsample=_SUBSAMPLE),
    "rotated": lambda d: RotationForest(d.random_forest(max_features="sqrt"), subsample=_SUBSAMPLE),
    "discriminant": lambda d: DiscriminantForest(
        d.extra_trees(max_features=min(d.wide, _DISCRIMINANT_FEATURES))
    ),
    "kernel": lambda d: NystroemRidge(n_landmarks=int(np.clip(d.n_rows // 8, 384, 1024))),
    "neural": _network,
    "large_neural": _large_network,
    "boosted": _booster,
    "shallow_boosted": _shallow_booster,
    "boosted_features": _booster_on_features,
    "large_boosted_features": _large_booster_on_features,
}
# What a high effort tries, in turn. A name that comes again gets other seeds and folds.
_FURTHER = (
    *("large_boosted_features", "large_neural", "kernel", "boosted_features", "rotated", "shallow_boosted"),
    *("neural", "wide_extra", "boosted_features", "large_boosted_features"),
)


def count_levels(defaults: Defaults) -> int:
    """A second level gets a column for every member and class, so its cost grows with the classes' square."""
    return 1 if defaults.effort == "low" or defaults.n_outputs > _MANY_OUTPUTS else 2


def _boosting_pays(defaults: Defaults) -> bool:
    few_outputs = defaults.n_outputs <= max(_FEW_OUTPUTS, defaults.n_rows / _ROWS_AN_OUTPUT)
    return few_outputs and defaults.n_columns * defaults.n_outputs <= _MOST_HISTOGRAMS


def _usable(names: Iterable[str], defaults: Defaults, data: Dataset) -> list[str]:
    members = {name: make_member(name, defaults) for name in names}
    boosts = _boosting_pays(defaults) or data.constraints is not None
    boosts = boosts or (
        data.words is not None and not _can_take(NeuralNetwork(), data)
    )  # or none would read them
    usable = {name for name, member in members.items() if _can_take(member, data)}
    return [
        name
        for name in names
        if name in usable and (boosts or not isinstance(members[name], CrossFittedBooster))
    ]


def auto_members(defaults: Defaults, depth: int, data: Dataset) -> list[str]:
    """The default's members for a level that learns from `data`, the most useful first.

    Nowhere else is a member left out, unless the time is up.
    """
    if depth:
        forests = ["extra"] if defaults.classifies else ["wide_extra"]
        names = _usable(["shallow_boosted", *forests], defaults, data)
        return ["random", *names] if names == ["extra"] else names
    names = _usable(["boosted_features", "neural", "boosted", "wide", "discriminant"], defaults, data)
    if data.constraints is None and "boosted" not in names:
        names.append("wide_extra")
        # A regressor's tries every column, and so finds the few that matter among thousands.
        if not defaults.classifies or defaults.n_outputs > _MANY_OUTPUTS:
            names[names.index("wide")] = "random"
    if data.constraints is None and defaults.classifies and "discriminant" not in names:
        # For variety. In regression they would only repeat the wide ones.
        names += [name for name in ("random", "extra") if name not in names]
    if "boosted" in names and data.words is not None and data.words.nnz > data.X.size:
        names.remove("boosted")  # it would spend most of its time on the same word scores
    return names[:1] if defaults.effort == "low" else names


def further_members(defaults: Defaults, data: Dataset) -> list[str]:
    """For the default's first level, to be added while they help."""
    return _usable(_FURTHER, defaults, data) if defaults.effort == "high" else []


def _can_take(member: Member, data: Dataset) -> bool:
    try:
        check_suitable(member, data)
    except UnsuitableTableError:
        return False
    return True


def make_member(given: str | BaseEstimator, defaults: Defaults) -> Member:
    """An unfitted member, from a name or any estimator. The estimator itself is never changed."""
    if isinstance(given, str):
        if given not in MEMBERS:
            raise ValueError(f"There is no member named {given!r}. The names are {', '.join(MEMBERS)}.")
        estimator = MEMBERS[given](defaults)
    else:
        _check_task(given, defaults.classifies)
        estimator = clone(given)
        if isinstance(estimator, forests.BaseForest):
            replace(
                estimator, bootstrap=True
            ).validate_parameters()  # out of bag, all forests draw a bootstrap
        if isinstance(estimator, forests.BaseForest | BaseBoostedTrees):
            _check_takes_the_cascades_table(estimator)
    if isinstance(estimator, BaseBoostedTrees) and estimator.loss == defaults.loss.name:
        like = _booster_on_features(defaults) if estimator.made_features else _booster(defaults)
        estimator = replace(like, **estimator.chosen_settings())
    if isinstance(estimator, forests.BaseForest):
        estimator = ForestMember(estimator)
    member = estimator if isinstance(estimator, Member) else CrossFitted(estimator)
    return replace(member, loss=defaults.loss.name)


def member_name(given: str | BaseEstimator) -> str:
    return given if isinstance(given, str) else type(given).__name__


def _check_task(given: BaseEstimator, classifies: bool) -> None:
    needed = "predict_proba" if classifies else "predict"
    if isinstance(given, type) or not hasattr(given, needed) or hasattr(given, "predict_proba") != classifies:
        wanted = "a classifier with predict_proba" if classifies else "a regressor"
        raise ValueError(f"A member must be a name or {wanted}. Got {given!r} instead.")


def _check_takes_the_cascades_table(member: BaseEstimator) -> None:
    for name in ("class_weight", "monotonic_cst", "categorical_features", "text_features"):
        if getattr(member, name, None) is not None:
            raise ValueError(
                f"A member cannot have a {name} of its own: it takes the cascade's rows, weights and columns."
            )
