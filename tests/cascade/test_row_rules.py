"""Screening, adaptive weights and bags, against worked examples and naive twins."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from weald import DeepForestClassifier
from weald._engine.targets import Targets
from weald.cascade.adaptive import adaptive_weights, with_adaptive_weights
from weald.cascade.bags import plain_bag, within_bag, within_rows
from weald.cascade.screening import Gate, automatic_confidence, rows_to_keep
from weald.cascade.task import Task

SEEDS = np.arange(200)


def make_task(n_rows=60, **fields):
    return Task(np.zeros((n_rows, 1), np.float32), None, Targets.classes(np.arange(n_rows) % 2, 2), **fields)


@pytest.mark.parametrize(
    ("name", "weight"), [("1-p", 0.36), ("1-sqrt(p)", 0.2), ("1-p^2", 0.5904), ("distance", 0.2016**0.5)]
)
def test_weight_functions(name, weight):
    assert adaptive_weights(name, np.array([[0.12, 0.64, 0.24]]), np.array([1])) == pytest.approx(weight)


def test_a_callable_equals_the_named_function():
    X, y = load_digits(return_X_y=True)
    shares = [
        DeepForestClassifier(n_trees=5, max_levels=2, patience=None, row_weights=function, random_state=0)
        .fit(X, y)
        .predict_proba(X)
        for function in ("1-p", lambda vectors, labels: 1 - vectors[np.arange(len(labels)), labels], None)
    ]
    np.testing.assert_array_equal(shares[0], shares[1])
    assert not np.array_equal(shares[0], shares[2])


def test_split_weights_leave_the_draw_alone():
    task = with_adaptive_weights(make_task(), np.linspace(0, 0.5, 60), "split")
    assert (task.split_weights.min(), task.split_weights.max()) == (1, 255)
    bag = plain_bag(task)
    np.testing.assert_array_equal(
        within_bag(task, bag).weights(SEEDS), bag.weights(SEEDS) * task.split_weights
    )


def test_drawn_weights_set_the_chances_but_not_who_is_held_out():
    task = with_adaptive_weights(make_task(), np.tile([1, 1 / 3], 30), "draw")
    bag, seen = plain_bag(task), np.arange(60) < 40
    in_bag, in_fold = within_bag(task, bag).weights(SEEDS), within_rows(task, seen, False).weights(SEEDS)
    assert not in_bag[bag.weights(SEEDS) == 0].any()
    assert not in_fold[:, ~seen].any()
    for counts in in_bag, in_fold:
        assert counts[:, ::2].sum() / counts.sum() == pytest.approx(0.75, abs=0.02)


def test_folds_are_stratified_and_keep_groups_whole():
    task, random = make_task(), np.random.RandomState(0)
    assert (np.bincount(task.deal_folds(3, random) * 2 + task.labels) == 10).all()
    folds = replace(task, groups=np.arange(60) // 5).deal_folds(3, random).reshape(12, 5)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [4, 4, 4]


@pytest.mark.parametrize("seed", range(10))
def test_automatic_threshold_is_the_lowest_that_is_accurate_enough(seed):
    random = np.random.RandomState(seed)
    top = random.randint(11, 21, 200) / 20
    wrong, weights = random.rand(200) > top, random.rand(200)
    limit = np.average(wrong, weights=weights) / 3
    good = [t for t in set(top) if np.average(wrong[top >= t], weights=weights[top >= t]) < limit]
    assert automatic_confidence(np.c_[top, 1 - top], wrong.astype(int), weights, 1 / 3) == min(good)


def test_exit_threshold_takes_the_predicted_class_for_true():
    vectors = np.array([[0.91, 0.09], [0.9, 0.1], [0.05, 0.95]])
    assert Gate(np.inf, "1-sqrt(p)", 0.95).passes(vectors).tolist() == [True, False, True]


def test_every_class_keeps_its_least_confident_rows_and_mistakes_may_stay():
    top, labels, leaves = np.linspace(0.6, 1, 40), np.zeros(40, int), np.ones(40, bool)
    vectors = np.c_[top, 1 - top]
    vectors[-1] = 0, 1
    assert np.flatnonzero(rows_to_keep(vectors, labels, leaves, False)).tolist() == [*range(10)]
    assert np.flatnonzero(rows_to_keep(vectors, labels, leaves, True)).tolist() == [*range(9), 39]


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
    assert [len(level.voters[0].trees) for level in model._levels] == [20, 40, 40]
    first, _, last = model.staged_predict_proba(X[1000:])
    np.testing.assert_array_equal((first == last).all(axis=1), first.max(axis=1) >= 0.6)
