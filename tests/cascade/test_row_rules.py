"""Screening, adaptive weights and bags, against worked examples and naive twins."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from weald import DeepForestClassifier
from weald._base.dataset import Dataset
from weald._engine.targets import Targets
from weald.cascade.screening import (
    EarlyExit,
    adaptive_weights,
    automatic_confidence,
    rows_to_keep,
    with_adaptive_weights,
)

SEEDS = np.arange(200)


def make_data(n_rows=60, **fields):
    return Dataset(
        np.zeros((n_rows, 1), np.float32), None, Targets.classes(np.arange(n_rows) % 2, 2), **fields
    )


@pytest.mark.parametrize(
    ("name", "weight"), [("1-p", 0.36), ("1-sqrt(p)", 0.2), ("1-p^2", 0.5904), ("distance", 0.2016**0.5)]
)
def test_weight_functions(name, weight):
    assert adaptive_weights(name, np.array([[0.12, 0.64, 0.24]]), np.array([1])) == pytest.approx(weight)


def test_a_callable_equals_the_named_function():
    X, y = load_digits(return_X_y=True)
    shares = [
        DeepForestClassifier(
            n_trees=5, max_levels=2, nested_scores=False, row_weights=function, random_state=0
        )
        .fit(X, y)
        .predict_proba(X)
        for function in (
            "1-p",
            lambda probabilities, labels: 1 - probabilities[np.arange(len(labels)), labels],
            None,
        )
    ]
    np.testing.assert_array_equal(shares[0], shares[1])
    assert not np.array_equal(shares[0], shares[2])


def test_split_weights_leave_the_draw_alone():
    data = with_adaptive_weights(make_data(), np.linspace(0, 0.5, 60), "split")
    assert (data.split_weights.min(), data.split_weights.max()) == (1, 255)
    bag = data.holdout.bootstrap()
    np.testing.assert_array_equal(
        data.sampler_in_bags(bag).weights(SEEDS), bag.weights(SEEDS) * data.split_weights
    )


def test_drawn_weights_set_the_chances_but_not_who_is_held_out():
    data = with_adaptive_weights(make_data(), np.tile([1, 1 / 3], 30), "draw")
    bag, seen = data.holdout.bootstrap(), np.arange(60) < 40
    in_bag, in_fold = (
        data.sampler_in_bags(bag).weights(SEEDS),
        data.sampler_in_rows(seen, False).weights(SEEDS),
    )
    assert not in_bag[bag.weights(SEEDS) == 0].any()
    assert not in_fold[:, ~seen].any()
    for counts in in_bag, in_fold:
        assert counts[:, ::2].sum() / counts.sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_automatic_threshold_is_the_lowest_that_is_accurate_enough(seed):
    random = np.random.RandomState(seed)
    top = random.randint(11, 21, 200) / 20
    wrong, weights = random.rand(200) > top, random.rand(200)
    limit = np.average(wrong, weights=weights) / 3
    good = [t for t in set(top) if np.average(wrong[top >= t], weights=weights[top >= t]) < limit]
    assert automatic_confidence(np.c_[top, 1 - top], wrong.astype(int), weights, 1 / 3) == min(good)


def test_exit_threshold_takes_the_predicted_class_for_true():
    probabilities = np.array([[0.91, 0.09], [0.9, 0.1], [0.05, 0.95]])
    assert EarlyExit(np.inf, "1-sqrt(p)", 0.95).exits(probabilities).tolist() == [True, False, True]


def test_every_class_keeps_its_least_confident_rows_and_mistakes_may_stay():
    top, labels, leaves = np.linspace(0.6, 1, 40), np.zeros(40, int), np.ones(40, bool)
    probabilities = np.c_[top, 1 - top]
    probabilities[-1] = 0, 1
    assert np.flatnonzero(rows_to_keep(probabilities, labels, leaves, False)).tolist() == [*range(10)]
    assert np.flatnonzero(rows_to_keep(probabilities, labels, leaves, True)).tolist() == [*range(9), 39]


def test_screened_rows_keep_their_vectors_and_forests_grow():
    X, y = load_digits(return_X_y=True)
    options = {
        "n_trees": 20,
        "max_levels": 3,
        "patience": None,
        "screening": 0.6,
        "max_growth": 2,
        "cv": None,
    }
    model = DeepForestClassifier.as_published("gcforest", **options, random_state=0).fit(X[:1000], y[:1000])
    assert model.level_rows_[0] == 1000 > 2 * model.level_rows_[1] > 2 * model.level_rows_[2]
    assert [len(level[0].ensemble_.trees) for level in model.members_] == [20, 40, 40]
    first, _, last = model.staged_predict_proba(X[1000:])
    np.testing.assert_array_equal((first == last).all(axis=1), first.max(axis=1) >= 0.6)
