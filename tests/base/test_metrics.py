from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference

from weald._base.metrics import METRICS
from weald._base.scorers import find_metric


def drawn_weights(random, weighted):
    return random.integers(0, 4, 200) / 2 if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_metrics_are_scikit_learns(n_classes, weighted):
    random = np.random.default_rng(0)
    truth, counts = random.integers(n_classes, size=200), random.integers(1, 6, (200, n_classes))
    proba, weights = counts / counts.sum(axis=1, keepdims=True), drawn_weights(random, weighted)
    labels, ranked = proba.argmax(axis=1), proba[:, 1] if n_classes == 2 else proba
    references = {
        "accuracy": (reference.accuracy_score, labels),
        "balanced_accuracy": (reference.balanced_accuracy_score, labels),
        "f1_macro": (partial(reference.f1_score, average="macro"), labels),
        "log_loss": (reference.log_loss, proba),
        "brier": (partial(reference.brier_score_loss, scale_by_half=False), proba),
        "roc_auc": (partial(reference.roc_auc_score, multi_class="ovr"), ranked),
    }
    for name, (function, given) in references.items():
        expected = pytest.approx(function(truth, given, sample_weight=weights))
        assert METRICS[name].score(truth, proba, weights) == expected
        if not METRICS[name].needs_probabilities:
            assert METRICS[name].score(truth, labels, weights) == expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_regression_metrics_are_scikit_learns(shape, weighted):
    random = np.random.default_rng(0)
    truth, weights = random.normal(size=shape), drawn_weights(random, weighted)
    predicted = truth + random.normal(size=shape)
    references = {
        "r2": reference.r2_score,
        "rmse": reference.root_mean_squared_error,
        "mae": reference.mean_absolute_error,
    }
    for name, function in references.items():
        expected = function(truth, predicted, sample_weight=weights)
        assert METRICS[name].score(truth, predicted, weights) == pytest.approx(expected)


def test_r2_leaves_out_constant_outputs():
    truth = np.column_stack([np.arange(4.0), np.full(4, 0.1)])
    assert METRICS["r2"].score(truth, truth + np.array([0, 1])) == 1
    assert np.isnan(METRICS["r2"].score(truth[:, 1], truth[:, 0]))
    assert np.isnan(METRICS["r2"].score(truth[:, 0], truth[:, 1], np.array([0.0, 1, 0, 0])))


def test_a_sure_mistake_costs_the_floor_and_undefined_scores_are_nan():
    truth, proba = np.array([0]), np.array([[0.0, 1.0]])
    assert METRICS["log_loss"].score(truth, proba) == pytest.approx(-np.log(1e-6))
    assert np.isnan(METRICS["roc_auc"].score(truth, proba))
    assert np.isnan(METRICS["r2"].score(np.full(3, 0.1), np.zeros(3)))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_scorer_scores_predictions_like_any_metric(weighted):
    random = np.random.default_rng(0)
    truth, chance, weights = random.integers(2, size=200), random.random(200), drawn_weights(random, weighted)
    proba = np.column_stack([1 - chance, chance])
    for name, task, given, expected in [
        (
            "average_precision",
            "classification",
            proba,
            reference.average_precision_score(truth, chance, sample_weight=weights),
        ),
        ("f1", "classification", proba, reference.f1_score(truth, chance > 0.5, sample_weight=weights)),
        (
            "explained_variance",
            "regression",
            chance,
            reference.explained_variance_score(truth, chance, sample_weight=weights),
        ),
    ]:
        assert find_metric(name, task).score(truth, given, weights) == pytest.approx(expected)


def test_scorers_are_named_by_what_they_compute():
    def accuracy(model, X, y):
        return 1.0

    scorers = {
        "fbeta_score(beta=2)": reference.make_scorer(reference.fbeta_score, beta=2),
        "neg_zero_one_loss": reference.make_scorer(reference.zero_one_loss, greater_is_better=False),
        "accuracy_scorer": accuracy,
    }
    assert [find_metric(scorer, "classification").name for scorer in scorers.values()] == list(scorers)
