import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import fbeta_score, get_scorer, make_scorer, median_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from weald import compare

X, Y = make_classification(150, 5, weights=[0.8], flip_y=0.2, random_state=0)
WORDS = np.array(["no", "yes"])[Y]
CV = StratifiedKFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize(
    ("model", "y", "metric"),
    [
        (GaussianNB(), Y, "average_precision"),
        (RidgeClassifier(), Y, get_scorer("average_precision")),
        (GaussianNB(), Y + 1, "jaccard"),
        (GaussianNB(), WORDS, make_scorer(fbeta_score, beta=2, pos_label="no")),
        (GaussianNB(), Y, lambda model, X, y: model.predict_proba(X)[:, 0].mean()),
    ],
)
def test_a_scorer_gives_scikit_learns_scores(model, y, metric):
    result = compare({"m": model}, (X, y), cv=CV, metric=metric)
    expected = cross_val_score(model, X, y, cv=CV, scoring=metric)
    np.testing.assert_allclose(result.scores[result.metric], expected)


@pytest.mark.parametrize("name", ["average_precision", "f1"])
def test_among_text_labels_a_named_scorer_takes_the_second_for_positive(name):
    result = compare({"m": GaussianNB()}, (X, WORDS), cv=CV, metric=name)
    np.testing.assert_allclose(result.scores[name], cross_val_score(GaussianNB(), X, Y, cv=CV, scoring=name))


def test_a_scorer_tunes():
    data, grid = load_diabetes(return_X_y=True), {"alpha": [1e3, 1e-3, 1]}
    scorer, cv = make_scorer(median_absolute_error, greater_is_better=False), KFold(2)
    result = compare({"m": (Ridge(), grid)}, data, cv=cv, metric=scorer)
    best = GridSearchCV(Ridge(), grid, scoring=scorer, cv=cv).fit(*data).best_score_
    assert result.tuning["best_on_test_biased"].item() == pytest.approx(best)
    assert result.tuning["chosen"].item() != "alpha=1000.0"


def test_the_result_is_judged_by_the_scorer_or_by_any_other_metric():
    scorer = make_scorer(fbeta_score, beta=2)
    result = compare({"chance": DummyClassifier(), "bayes": GaussianNB()}, (X, Y), metric=scorer)
    assert result.leaders == ["bayes", "chance"]
    assert "fbeta_score(beta=2)" in str(result) and "fbeta_score(beta=2)" in result._repr_html_()
    assert result.by("log_loss").by(scorer).verdict == result.verdict
    for other in ("jaccard", make_scorer(fbeta_score, beta=3)):
        with pytest.raises(ValueError, match="Pass it to compare"):
            result.by(other)


def test_the_results_folder_tells_scorers_apart(tmp_path):
    scorers = [None, "jaccard", make_scorer(fbeta_score, beta=2), make_scorer(fbeta_score, beta=3)]
    for metric in 2 * scorers:
        result = compare({"m": GaussianNB()}, (X, Y), cv=2, metric=metric, results_dir=tmp_path)
        assert result.means.notna().all(axis=None)
    assert len(list(tmp_path.iterdir())) == 2 * len(scorers)
