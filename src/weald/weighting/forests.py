"""The forest whose votes are weighed, grown or given, with rows that can judge those votes honestly."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import RandomState
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from weald._base.dataset import Dataset, by_rows
from weald._base.fingerprints import RowFingerprints, hash_rows
from weald._base.parameters import ClassWeight, with_class_weights
from weald._base.weights import refuse_negative
from weald._caching import cached_property
from weald._columns.inputs import Inputs, check_weights
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import EVERY_ROW, count_masked, find_leaves, mask_of_rows, out_of_bag_mask
from weald._engine.samples import AllRows, Bootstrap, GroupBootstrap, draw_seeds
from weald._engine.tree_arrays import expand, join
from weald._engine.trees import Trees
from weald.forest.conversion import from_sklearn, unfitted_as_own
from weald.forest.fitting import count_draws, fit_forest
from weald.forest.forests import ForestClassifier
from weald.forest.namesakes import is_sklearn_namesake
from weald.weighting.objectives import Votes

_HELD_OUT_FRACTION = 0.3
_LIGHTEST_LEAF = 0.1  # of the mean row's weight
_KINDS = ("RandomForestClassifier", "ExtraTreesClassifier")
_TREES_ASKED = 5
_OTHER_WAY = "Pass rows that it never saw with votes='held_out', or pass the forest unfitted."


@dataclass(frozen=True)
class VotingForest:
    forest: ForestClassifier
    data: Dataset
    weights: Array  # by row; one of weight 0 teaches nothing
    row_mask: Array  # the trees that vote on each row: from `out_of_bag_mask`, or `EVERY_ROW`
    unseen_mask: Array | None  # likewise, the trees that never saw each row; None if there is no telling
    n_jobs: int | None
    fingerprints: RowFingerprints | None  # of all rows that trees or weights learn from, if all are known

    @property
    def trees(self) -> Trees:
        return self.forest.ensemble_.trees

    @cached_property
    def votes(self) -> Votes:
        return Votes.of_trees(self.trees, self.data.X, self.row_mask, self.n_jobs)

    def turnout(self) -> Array:
        """By row, the fraction of the trees that are known not to have seen it."""
        if self.unseen_mask is None:
            return np.zeros(len(self.data))
        if self.unseen_mask is EVERY_ROW:
            return 1.0 * (self.weights > 0)
        return count_masked(self.unseen_mask, len(self.data)) / len(self.trees)

    def subset(self, rows: Array, row_mask: Array) -> tuple[Matrix, Array]:
        """X and one of the two masks for some rows, given in order."""
        if len(rows) == len(self.data):
            return self.data.X, row_mask
        return by_rows(self.data.X)[rows], EVERY_ROW if row_mask is EVERY_ROW else mask_of_rows(
            row_mask, rows
        )


def _with_class_weights(weights: Array, class_weight: ClassWeight, data: Dataset, classes: Array) -> Array:
    if class_weight is not None:
        weights = with_class_weights(weights, class_weight, classes[data.labels], data.targets)
        check_weights(weights, len(data))
    refuse_negative(weights)
    return weights


def _row_weights(data: Dataset) -> Array:
    return np.ones(len(data)) if data.weights is None else data.weights


def sample_weighted_rows(data: Dataset, weights: Array, fraction: float, random: RandomState) -> Array:
    """A mask that holds out a fraction of the rows that weigh anything."""
    rows, mask = np.flatnonzero(weights), np.zeros(len(data), bool)
    if len(rows):
        mask[rows] = data.holdout.take(rows).sample(fraction, random)
    return mask


def own_forest(given: BaseEstimator) -> ForestClassifier:
    """A weald forest that can be changed without touching the given one. It is fitted if that is."""
    given = given.estimator if isinstance(given, FrozenEstimator) else given
    if isinstance(given, ForestClassifier):
        return copy.copy(given)
    if not (type(given).__name__ in _KINDS and is_sklearn_namesake(given)):
        raise TypeError(f"forest must be weald's or scikit-learn's {' or '.join(_KINDS)}, not {given!r}.")
    return from_sklearn(given) if hasattr(given, "estimators_") else unfitted_as_own(given)


def numbers_in(forest: ForestClassifier, classes: Array) -> Array:
    """Where the forest has each of these classes."""
    if forest.n_outputs_ > 1:
        raise ValueError("Vote weights need a forest with one output.")
    known = {name: number for number, name in enumerate(forest.classes_.tolist())}
    for name in classes.tolist():
        if name not in known:
            raise ValueError(f"y has the class {name!r}, but the forest knows only {list(known)}.")
    return np.array([known[name] for name in classes.tolist()])


def grow_voting_forest(
    forest: ForestClassifier,
    data: Dataset,
    inputs: Inputs,
    votes: str,
    extra_fraction: float,
    random: RandomState,
) -> VotingForest:
    """Fit a forest that knows its columns and classes, keeping from its trees the rows that judge them."""
    forest.validate_parameters()
    own_seed = forest.random_state
    seeds = draw_seeds(random if own_seed is None else check_random_state(own_seed), forest.n_estimators)
    for_trees = weights = _row_weights(data)
    if votes == "held_out":
        held_out = sample_weighted_rows(data, weights, _HELD_OUT_FRACTION, random)
        for_trees, weights = weights * ~held_out, weights * held_out
    sampler = forest.sampler_ = _sampler(forest, data, for_trees, votes == "out_of_bag")

    tree = forest.make_tree()
    if sampler.row_weights is not None and np.ptp(sampler.row_weights[sampler.row_weights > 0]):
        # A row that a weighted draw would hardly ever take must not get a leaf of its own.
        least = max(tree.min_weight_fraction_leaf, _LIGHTEST_LEAF / np.count_nonzero(sampler.row_weights))
        tree = replace(tree, min_weight_fraction_leaf=least, match_sklearn=False)
    # Random splits need more columns to choose from. The cap keeps their cost near that of the best splits.
    n_columns = data.X.shape[1]
    wide = min(math.ceil(n_columns / 2), 3 * math.isqrt(n_columns))
    extra_tree = replace(tree, splitter="random", max_features=wide)
    n_plain = len(seeds) - int(extra_fraction * len(seeds))
    kinds = [pair for pair in ((tree, seeds[:n_plain]), (extra_tree, seeds[n_plain:])) if len(pair[1])]
    ranked = replace(data)  # a copy, so that its ranked columns are freed with it
    parts = [
        fit_forest(kind, ranked, sampler, own, forest.n_jobs, verbose=forest.verbose) for kind, own in kinds
    ]
    forest.set_trees(join(parts), seeds, inputs, [(len(own), kind) for kind, own in kinds])

    hashes = hash_rows(data.X, data.labels)
    forest.row_fingerprints_ = RowFingerprints.of(hashes, seeds)
    fingerprints = RowFingerprints.of(hashes)
    unseen = EVERY_ROW if votes == "held_out" else out_of_bag_mask(sampler, seeds, forest.n_jobs)
    row_mask = unseen if votes == "out_of_bag" else EVERY_ROW
    return VotingForest(forest, data, weights, row_mask, unseen, forest.n_jobs, fingerprints)


def _sampler(
    forest: ForestClassifier, data: Dataset, weights: Array, must_leave_out: bool
) -> AllRows | Bootstrap | GroupBootstrap:
    weights = _with_class_weights(weights, forest.class_weight, data, forest.classes_)
    own = weights if np.ptp(weights) else None
    if not (forest.bootstrap or must_leave_out):
        return AllRows(len(data), own)
    return data.holdout.bootstrap(count_draws(forest.max_samples, len(data), None) / len(data), own)


def adopt_voting_forest(
    forest: ForestClassifier, data: Dataset, votes: str, n_jobs: int | None
) -> VotingForest:
    """Take a fitted forest, unless these rows would flatter its votes."""
    same_table, weights = _was_grown_on(forest, data.X), _row_weights(data)
    hashes, known = hash_rows(data.X, data.labels), forest.row_fingerprints_
    fingerprints = known and known.extended(hashes, forest.seeds_)
    if same_table:
        fingerprints = RowFingerprints.of(hashes)
    if votes == "held_out" and same_table:
        raise ValueError("votes='held_out' needs new rows, but the forest was grown on this table.")
    sampler, units = forest.sampler_, data.holdout.tied_units
    keeps_units = units is None or np.array_equal(units, getattr(sampler, "groups", ()))
    if votes != "out_of_bag":
        unseen = EVERY_ROW if votes == "held_out" else None
        if sampler is not None and same_table and keeps_units:
            unseen = out_of_bag_mask(sampler, forest.seeds_, n_jobs)
        return VotingForest(forest, data, weights, EVERY_ROW, unseen, n_jobs, fingerprints)
    if isinstance(sampler, AllRows):
        raise ValueError(f"The forest has bootstrap=False, so it has no out-of-bag votes. {_OTHER_WAY}")
    if sampler is None or not same_table:
        raise ValueError(f"Out-of-bag votes need the forest's training rows, in their order. {_OTHER_WAY}")
    if not keeps_units:
        raise ValueError(f"The forest's trees did not leave out whole groups. {_OTHER_WAY}")
    row_mask = out_of_bag_mask(sampler, forest.seeds_, n_jobs)
    voting = VotingForest(forest, data, weights, row_mask, row_mask, n_jobs, fingerprints)
    if sampler.row_weights is not None:
        _check_every_class_is_left_out(voting)
    return voting


def _was_grown_on(forest: ForestClassifier, X: Matrix) -> bool:
    """Do the rows that trees drew, looked up in `X`, fill their leaves as they did in training?

    A forest that came from scikit-learn has no fingerprints to tell by.
    """
    trees, sampler = forest.ensemble_.trees, forest.sampler_
    if sampler is None or sampler.n_rows != X.shape[0]:
        return False
    agree = []
    for i, drawn in enumerate(sampler.weights(forest.seeds_[:_TREES_ASKED]) > 0):
        arrays = expand(trees[i])
        filled = np.bincount(find_leaves(trees[i], X)[drawn, 0], minlength=len(arrays.feature))
        agree.append(np.array_equal(filled, arrays.n_node_samples * (arrays.feature < 0)))
    return bool(np.mean(agree) > 0.5)


def _check_every_class_is_left_out(voting: VotingForest) -> None:
    """A bootstrap that draws by weight, as class_weight="balanced" makes it, always takes a rare class."""
    labels, counts = voting.data.labels, voting.weights > 0
    n_rows, n_judged = np.bincount(labels, counts), np.bincount(labels, counts & voting.votes.has_votes)
    if len(starved := np.flatnonzero(2 * n_judged < n_rows)):
        name = voting.forest.classes_.tolist()[starved[0]]
        raise ValueError(
            f"Most rows of class {name!r} weigh so much that every tree drew them, so they have no "
            f"out-of-bag votes. {_OTHER_WAY}"
        )
