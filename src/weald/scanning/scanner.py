"""Multi-grained scanning: forests turn each window of a sequence or an image into class probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from weald._base.dataset import Dataset
from weald._base.ensemble import TreeEnsemble
from weald._base.estimators import CLASSES, Estimator
from weald._base.fingerprints import hash_examples
from weald._base.holdout import HoldOut, join_groups, number_groups
from weald._base.losses import LOG_LOSS
from weald._base.parameters import Seed, all_or_nothing, check_parameters
from weald._base.weights import usable_weights
from weald._columns.inputs import ByRow, TableLike, check_target, check_weights, encode_labels
from weald._engine.buffers import Array, Matrix
from weald._engine.predict import unpack_mask
from weald._engine.progress import progress_bar
from weald._engine.samples import draw_seeds
from weald._engine.targets import Targets
from weald._rules import BOOLEAN, FLOATS, NONE, Rule, array, instance, integer, list_of
from weald._saving import Field, Saveable, require
from weald.cascade.defaults import Defaults, make_member
from weald.cascade.estimators import MEMBER_LIST, Members
from weald.cascade.members.forest import ForestMember
from weald.scanning.windows import ExampleReader, Grain, default_sizes, flatten

Size = int | Sequence[int]
_VALUES_A_BLOCK = 2**22
_MOST_TRAINING_VALUES = 2**26  # in one size's windows; the engine needs about three times as much again


def _is_size(value: Any) -> bool:
    sides = value if isinstance(value, list | tuple) else [value]
    return 0 < len(sides) <= 2 and all(map(integer(1).allows, sides))


def _as_size(value: Any, n_axes: int = 1) -> tuple[int, ...]:
    return tuple(map(int, value if isinstance(value, list | tuple) else [value] * n_axes))


_RULES = {
    "shape": Rule("a length or a (height, width)", _is_size) | NONE,
    "windows": Rule("a list of sizes", lambda value: MEMBER_LIST.allows(value) and all(map(_is_size, value)))
    | NONE,
    "stride": integer(1) | NONE,
    "pool": integer(1),
    "keep_features": BOOLEAN,
    "members": MEMBER_LIST,
    "n_trees": integer(1),
    "min_samples_leaf": integer(1),
    "max_windows": integer(1),
}


@dataclass(frozen=True, eq=False)
class WindowForest(Saveable, saved_as="window_forest"):
    """One forest on one size of window."""

    ensemble: TreeEnsemble
    in_bag: Array  # trees x bytes: a bit for each known example, and a last, never set, for new ones
    prior: Array

    saved_fields: ClassVar = {
        "ensemble": Field("ensemble", instance(TreeEnsemble)),
        "in_bag": Field("in_bag", array("u", 2)),
        "prior": Field("prior", FLOATS),
    }

    def check_shape(self, n_values: int, n_classes: int, n_examples: int) -> None:
        self.ensemble.check_shape(n_values, n_classes)
        shape = len(self.ensemble.trees), n_examples // 8 + 1
        bags = self.in_bag.dtype == np.uint8 and self.in_bag.shape == shape
        require(bags and len(self.prior) == n_classes, "a forest does not fit its examples")

    def predict(self, windows: Array, known: Array, n_jobs: int | None) -> Array:
        """Each window's probabilities, from the trees that never saw its example."""
        out_of_bag = (unpack_mask(self.in_bag, known) == 0).repeat(len(windows) // len(known), axis=1)
        found = self.ensemble.predict(windows, n_jobs, np.packbits(out_of_bag, axis=1, bitorder="little"))
        found[np.isnan(found[:, 0])] = self.prior
        return found


@dataclass(eq=False, repr=False, kw_only=True)
class MultiGrainedScanner(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator, saved_as="multi_grained_scanner"
):
    """Turns sequences or images into the class vectors of their windows, for a deep forest to learn from.

    An example that was in the training set is recognised, and described only by trees that never saw it.
    So `fit(X, y).transform(X)` is as safe as `fit_transform(X, y)`.

    Parameters
    ----------
    shape : int, (height, width) or None
        An example's length or size. Whatever is left of a row is channels, which come last. With None,
        two-dimensional X holds sequences, and X of three or four dimensions holds images.
    windows : list or None
        Lengths, sides of squares or (height, width). None takes 1/16, 1/8 and 1/4 of an example.
    stride : int or None
        None spreads up to 64 positions evenly over an example.
    pool : int
        Vectors are averaged over this many positions along each axis.
    keep_features : bool
        The example's own values follow the vectors. The paper passes on the vectors alone, which loses
        whatever detail the windows' forests could not use.
    members, n_trees, min_samples_leaf
        The forests for each size of window: names or weald forests, and the size of those given by name.
    max_windows : int
        A size's forests learn from a random sample of this many windows, or of 2**26 values if that is less.
    n_jobs, random_state, verbose
        As in `RandomForestClassifier`.
    """

    shape: Size | None = None
    windows: Sequence[Size] | None = None
    stride: int | None = None
    pool: int = 2
    keep_features: bool = True
    members: Members = ("random", "completely_random")
    n_trees: int = 30
    min_samples_leaf: int = 10
    max_windows: int = 200_000
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    saved_fields: ClassVar = {
        "classes": Field("classes_", CLASSES),
        "layout": Field("_reader", instance(ExampleReader)),
        "windows": Field("_grains", list_of(instance(Grain))),
        "forests": Field("_forests", list_of(list_of(instance(WindowForest)))),  # by window and member
        "example_hashes": Field("_known", array("u")),
        "pool": Field("_pool", integer(1, 2**62)),
        "n_columns_kept": Field("_n_kept", integer(0)),
    }

    def check_fields(self) -> None:
        super().check_fields()
        reader = self._reader
        require(prod(reader.shape) * reader.n_channels == self.n_features_in_, "a bad shape of examples")
        require(len(self._known) and self._n_kept in (0, self.n_features_in_), "bad training examples")
        for grain, forests in zip(self._grains, self._forests, strict=True):
            grain.check_shape(reader.shape)
            for forest in forests:
                forest.check_shape(prod(grain.size) * reader.n_channels, len(self.classes_), len(self._known))

    @property
    def windows_(self) -> list[tuple[int, ...]]:
        return [grain.size for grain in self._grains]

    @property
    def _n_features_out(self) -> int:
        pairs = zip(self._grains, self._forests, strict=True)
        n_cells = sum(len(forests) * grain.n_cells(self._pool) for grain, forests in pairs)
        return n_cells * len(self.classes_) + self._n_kept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.required, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags

    @all_or_nothing
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ByRow = None, groups: ByRow = None) -> Self:
        """Examples that share a value of `groups` are held out together."""
        check_parameters(self, _RULES)
        members, random = list(map(self._member, self.members)), check_random_state(self.random_state)
        X = self._learn_layout(X)
        self.classes_, labels = encode_labels(column_or_1d(check_target(self, y, X), warn=True))
        hashes = np.concatenate([hash_examples(block) for _, block in self._blocks(X)])
        self._known, copies = np.unique(hashes, return_inverse=True)
        units = join_groups(copies, number_groups(groups, len(labels)))  # what is bagged whole
        unit_of_known = np.empty(len(self._known), np.intp)
        unit_of_known[copies] = units
        rows, weights = usable_weights(check_weights(sample_weight, len(labels)))
        rows = np.arange(len(labels)) if rows is None else rows
        self._forests: list[list[WindowForest]] = []
        with progress_bar("Learning windows", len(self._grains), bool(self.verbose)) as advance:
            for grain in self._grains:
                windows, owners = self._sample(X, grain, rows, random)
                n_levels, targets = self._reader.inputs.n_levels, labels[rows[owners]]
                data = Dataset(
                    windows,
                    None if n_levels is None else np.tile(n_levels, prod(grain.size)),
                    Targets.classes(targets, len(self.classes_)),
                    None if weights is None else weights[owners],
                )
                bagged = units[rows[owners]], unit_of_known
                self._forests.append([self._grow(member, data, *bagged, random) for member in members])
                advance(1)
        self._pool, self._n_kept = self.pool, X.shape[1] if self.keep_features else 0
        return self

    def transform(self, X: TableLike) -> Array:
        """Examples x (sizes x members x pooled positions x classes, then any values kept), as float32."""
        check_is_fitted(self)
        X, shape = flatten(self, X, reset=False)
        n_axes = min(len(shape), len(self._reader.shape))
        if len(shape) > 1 and shape[:n_axes] != self._reader.shape:
            raise ValueError(
                f"X has examples of shape {shape}, but the scanner learned {self._reader.shape}."
            )
        features = np.empty((X.shape[0], self._n_features_out), np.float32)
        with progress_bar("Scanning", len(features), bool(self.verbose)) as advance:
            for first, block in self._blocks(X):
                features[first : first + len(block)] = np.hstack(list(self._describe(block)))
                advance(len(block))
        return features

    def _member(self, given: str | BaseEstimator) -> ForestMember:
        defaults = Defaults(
            loss=LOG_LOSS, n_trees=self.n_trees, criterion="gini", min_samples_leaf=self.min_samples_leaf
        )
        member = make_member(given, defaults)
        if not isinstance(member, ForestMember):
            raise ValueError(f"A scanner's member must be a forest's name or a weald forest, not {given!r}.")
        return member

    def _learn_layout(self, X: TableLike) -> Matrix:
        X, shape = flatten(self, X, reset=True)
        shape = shape[:2] if self.shape is None else _as_size(self.shape)
        self._reader = ExampleReader.learn(X, shape)
        sizes = [_as_size(size, len(shape)) for size in self.windows or default_sizes(shape)]
        self._grains = [Grain.on(shape, size, self.stride) for size in sizes]
        return X

    def _blocks(self, X: Matrix) -> Iterator[tuple[int, Array]]:
        n_channels, n_classes = self._reader.n_channels, len(self.classes_)
        n_values = max(each.n_positions * (prod(each.size) * n_channels + n_classes) for each in self._grains)
        return self._reader.blocks(X, max(_VALUES_A_BLOCK // max(n_values, X.shape[1]), 1))

    def _sample(self, X: Matrix, grain: Grain, rows: Array, random: RandomState) -> tuple[Array, Array]:
        """Windows of the examples in `rows`, and the place in `rows` of each one's example."""
        n_values, n_each = prod(grain.size) * self._reader.n_channels, grain.n_positions
        size = min(len(rows) * n_each, self.max_windows, max(_MOST_TRAINING_VALUES // n_values, 1))
        drawn = np.random.default_rng(draw_seeds(random, 1)).choice(len(rows) * n_each, size, replace=False)
        owners, places = np.divmod(np.sort(drawn), n_each)
        numbers, windows = rows[owners] * n_each + places, np.empty((size, n_values), np.float32)
        for first, block in self._blocks(X):
            start, end = numbers.searchsorted([first * n_each, (first + len(block)) * n_each])
            if start < end:
                windows[start:end] = grain.cut(block, numbers[start:end] - first * n_each)
        return windows, owners

    def _grow(
        self, member: ForestMember, data: Dataset, units: Array, unit_of_known: Array, random: RandomState
    ) -> WindowForest:
        """`units` says for each window what it is bagged with."""
        present, firsts, groups = np.unique(units, return_index=True, return_inverse=True)
        seeds, fraction = draw_seeds(random, member.template.n_estimators), member.draw_fraction(len(data))
        bags = HoldOut(data.labels, groups).bootstrap(fraction)
        ensemble = member.grow(data, data.sampler_in_bags(bags, fraction), seeds, self.n_jobs)
        seen = np.zeros((len(seeds), unit_of_known.max() + 2), bool)
        for tree in range(len(seeds)):
            seen[tree, present] = bags.weights(seeds[tree : tree + 1])[0, firsts] > 0
        in_bag = np.packbits(seen[:, np.r_[unit_of_known, -1]], axis=1, bitorder="little")
        return WindowForest(ensemble, in_bag, data.prior)

    def _describe(self, examples: Array) -> Iterator[Array]:
        hashes = hash_examples(examples)
        known = self._known.searchsorted(hashes)
        known[self._known.take(known, mode="clip") != hashes] = len(self._known)
        for grain, forests in zip(self._grains, self._forests, strict=True):
            windows = grain.cut(examples, np.arange(len(examples) * grain.n_positions))
            for forest in forests:
                yield grain.pooled(forest.predict(windows, known, self.n_jobs), self._pool)
        yield examples.reshape(len(examples), -1)[:, : self._n_kept]
