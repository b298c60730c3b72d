import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from weald import compare
from weald.evaluation import peers


def awkward_table(rows=240):
    random = np.random.default_rng(0)
    colour = random.choice(["red", "green", "blue"], rows)
    table = pd.DataFrame(
        {
            'colour [a, "b"] <c>': colour,
            "size": pd.array([None, *random.integers(9, size=rows - 1)], dtype="Int64"),
            "note": [None, "once", *random.choice(["x", "y"], rows - 2)],
            "grade": pd.Categorical(random.choice([2, 10], rows)),
            "flag": [None, *(random.random(rows - 1) < 0.5)],
            "when": pd.date_range("2020-01-01", periods=rows, tz="UTC").where(np.arange(rows) > 0),
            "empty": [None] * rows,
        }
    )
    return table, colour == "green"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("name", peers.PEERS)
def test_peers_take_any_table_silently(name, task, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    table, green = awkward_table()
    labels = np.array(["a rare one", *np.where(green, "yes", "no")[1:]])
    model = peers.make_peer(name, task)
    model.estimator.set_params(n_estimators=40)
    result = compare(
        {name: model},
        (table, labels if task == "classification" else green),
        cv=2,
        time=False,
        progress=False,
    )
    assert result.failures["error"].tolist() == []
    assert result.means.iloc[0, 0] > 0.9
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", peers.PEERS)
@pytest.mark.parametrize("classes", [[-3, 10, 700], ["b", "[a]", "森"], [True, False]])
def test_peers_learn_from_text_and_gaps_and_answer_in_the_users_labels(name, classes):
    X = pd.DataFrame({"colour": ["red", None, "blue"] * 60, "size": [np.nan, 1.0] * 90})
    y = np.tile(np.resize(classes, 3), 60)
    model = peers.make_peer(name, "classification").set_params(estimator__n_estimators=20).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    proba = model.predict_proba(X[:2].assign(colour="never seen"))
    assert proba.shape == (2, len(classes))
    np.testing.assert_allclose(proba.sum(axis=1), 1, rtol=1e-5)


def test_codes_come_from_the_training_rows_and_unseen_text_is_missing():
    text, y = pd.DataFrame({"c": ["m", "z", None] * 9}), [0, 1, 2] * 9
    peer = peers.make_peer("sklearn", "classification").fit(text, y)
    plain = RandomForestClassifier(random_state=0).fit([[0], [1], [np.nan]] * 9, y)
    np.testing.assert_array_equal(
        peer.predict_proba(pd.DataFrame({"c": ["a", "z"]})), plain.predict_proba([[np.nan], [1]])
    )


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr(peers, "find_spec", lambda name: name == "sklearn")
    assert peers.installed_peers() == ["sklearn"]
    with pytest.raises(ValueError, match="pip install xgboost"):
        peers.make_peer("xgboost", "regression")
