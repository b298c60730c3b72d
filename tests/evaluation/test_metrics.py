import numpy as np
import pytest
from sklearn import metrics as oracle

from weald.evaluation import metrics


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_classification_scores_are_scikit_learns(n_classes):
    random = np.random.default_rng(n_classes)
    truth = random.integers(n_classes, size=90)
    votes = random.integers(1, 5, (90, n_classes))  # few values, so that the areas meet ties
    proba = votes / votes.sum(axis=1, keepdims=True)
    predicted = proba.argmax(axis=1)
    scores = metrics.label_scores(truth, predicted, n_classes) | metrics.probability_scores(truth, proba)
    assert scores == pytest.approx(
        {
            "accuracy": oracle.accuracy_score(truth, predicted),
            "balanced_accuracy": oracle.balanced_accuracy_score(truth, predicted),
            "f1_macro": oracle.f1_score(truth, predicted, average="macro"),
            "log_loss": oracle.log_loss(truth, proba),
            "brier": oracle.brier_score_loss(truth, proba, scale_by_half=False),
            "roc_auc": oracle.roc_auc_score(
                truth, proba[:, 1] if n_classes == 2 else proba, multi_class="ovr"
            ),
        }
    )


def test_regression_scores_are_scikit_learns():
    truth, predicted = np.random.default_rng(0).normal(size=(2, 40))
    assert metrics.regression_scores(truth, predicted) == pytest.approx(
        {
            "r2": oracle.r2_score(truth, predicted),
            "rmse": oracle.root_mean_squared_error(truth, predicted),
            "mae": oracle.mean_absolute_error(truth, predicted),
        }
    )


def test_a_sure_mistake_costs_the_floor_and_undefined_scores_are_nan():
    scores = metrics.probability_scores(np.array([0]), np.array([[0.0, 1.0]]))
    assert scores["log_loss"] == pytest.approx(-np.log(1e-6))
    assert np.isnan(scores["roc_auc"])
    assert np.isnan(metrics.regression_scores(np.full(3, 0.1), np.zeros(3))["r2"])
