from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weald
from tests.parity.oracle import assert_same_model
from tests.parity.test_large_tables import large_table

X, Y = large_table(6000)


@pytest.mark.parametrize(
    ("kind", "y"), [(weald.RandomForestClassifier, Y > 0), (weald.ExtraTreesRegressor, Y)]
)
def test_bits_do_not_depend_on_threads(kind, y):
    one = kind(24, random_state=0, bootstrap=True, oob_score=True).fit(X, y)
    for n_jobs in (2, 5, -1):
        many = kind(24, random_state=0, bootstrap=True, oob_score=True, n_jobs=n_jobs).fit(X, y)
        assert_same_model(many, one, X)
        assert many.oob_score_ == one.oob_score_


def test_bits_do_not_depend_on_the_batch():
    forest = weald.RandomForestRegressor(300, max_depth=6, random_state=0).fit(X[:500], Y[:500])
    rows = np.where(X[:200] > 1, np.nan, X[:200])
    for size in (1, 7, 16, 17, 130):
        in_parts = [forest.predict(rows[i : i + size]) for i in range(0, len(rows), size)]
        np.testing.assert_array_equal(np.concatenate(in_parts), forest.predict(rows))


def test_several_threads_may_fit_and_predict_at_once():
    def fit(seed):
        return weald.RandomForestClassifier(8, random_state=seed, n_jobs=2).fit(X, Y > 0)

    with ThreadPoolExecutor(4) as pool:
        forests = list(pool.map(fit, [0, 1] * 4))
        answers = list(pool.map(forests[0].predict_proba, [X] * 8))
    for seed, forest in enumerate(forests):
        assert_same_model(forest, fit(seed % 2), X[:100])
    np.testing.assert_array_equal(answers, [answers[0]] * 8)


def test_verbose_shows_progress_on_standard_error(capsys):
    weald.RandomForestClassifier(7, verbose=1).fit(X, Y > 0)
    out, err = capsys.readouterr()
    assert out == ""
    assert "7/7" in err
