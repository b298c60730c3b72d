import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine, make_classification
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

from benchmarks import accuracy

WINE = load_wine(as_frame=True).frame


@pytest.fixture
def data(tmp_path):
    (tmp_path / "classification").mkdir()
    WINE.to_csv(tmp_path / "classification" / "wine.csv.gz", index=False)
    return tmp_path


def test_scores_are_those_of_the_pooled_probabilities(data, monkeypatch):
    monkeypatch.setattr(accuracy, "MOST_ROWS", 101)
    rows = WINE.iloc[np.random.RandomState(0).permutation(len(WINE))[:101]]
    X, y = rows.drop(columns="target"), rows["target"]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    proba = cross_val_predict(GaussianNB(), X, y, cv=folds, method="predict_proba").clip(1e-6)
    proba /= proba.sum(axis=1, keepdims=True)
    expected = [np.mean(proba.argmax(axis=1) == y), log_loss(y, proba), brier_score_loss(y, proba)]
    scores = accuracy.run_protocol({"bayes": GaussianNB()}, data)
    assert list(scores.columns) == accuracy.COLUMNS
    assert scores.loc[0, ["accuracy", "log_loss", "brier"]].tolist() == pytest.approx(expected, abs=1e-5)


def test_against_counts_only_shared_sets():
    rows = [
        ("a", "x", 0.9, 0.1),
        ("a", "y", 0.8, 0.3),
        ("a", "z", 0.5, 0.1),
        ("b", "x", 0.8, 0.2),
        ("b", "y", 0.8, 0.2),
    ]
    table = accuracy.against(pd.DataFrame(rows, columns=accuracy.COLUMNS[:4]), "a")
    assert table.loc["b"].tolist() == pytest.approx([2, 5, 5, 1, 1, 0, 1, 1, 1, 1])


def test_the_command_ties_with_its_own_stored_scores(data, capsys):
    command = [str(data), "--models", "sklearn", "--results", str(data / "folds")]
    accuracy.main([*command, "--output", str(data / "peers.csv")])
    accuracy.main([*command, "--peers", str(data / "peers.csv")])
    assert capsys.readouterr().out.splitlines()[-1].split()[:8] == [
        "sklearn",
        "(stored)",
        "1",
        "0.0",
        "0.0",
        "0",
        "1",
        "0",
    ]


def test_our_forest_scores_as_scikit_learns(tmp_path):
    X, y = make_classification(150, 8, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
    X[::7, 2] = np.nan
    (tmp_path / "classification").mkdir()
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "classification" / "made.csv", index=False)
    accuracy.main([str(tmp_path), "--models", "forest", "sklearn", "--output", str(tmp_path / "scores.csv")])
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="model")[list(accuracy.DECIMALS)]
    assert scores.loc["forest"].tolist() == scores.loc["sklearn"].tolist()
    assert 0.4 < scores.loc["forest", "accuracy"] < 0.9
