"""`--effort`, `--time-limit`, `--text` and `--model boosted`."""

import numpy as np
import pandas as pd
import pytest

import weald
from tests.boosting.test_features import reviews

FIT = "fit t.csv -t y -o m.weald"


@pytest.fixture(autouse=True)
def table(tmp_path):
    X, mood = reviews(np.random.RandomState(0), 900)
    X = X.assign(y=np.where(mood > 0, "good", "bad"))
    X[:700].to_csv(tmp_path / "t.csv", index=False)
    X[700:].to_csv(tmp_path / "new.csv", index=False)
    return X


@pytest.mark.parametrize("model", ["deep --effort low", "boosted"])
def test_free_text_is_learned_from(model, weald_run, table):
    assert "Read as free text: review." in weald_run(f"{FIT} --model {model}").out
    predicted, evaluated = (
        weald_run("predict m.weald new.csv -o p.csv"),
        weald_run("evaluate m.weald new.csv"),
    )
    assert np.mean(pd.read_csv("p.csv")["prediction"] == table.y[700:].to_numpy()) > 0.75
    assert (
        "Warning" not in predicted.err + evaluated.err and "trained on" not in evaluated.out + evaluated.err
    )
    assert weald_run("explain m.weald t.csv -o r.html").status == 0


def test_a_forest_leaves_free_text_out(weald_run):
    assert weald_run(f"{FIT} --model forest --json").facts["left_out_columns"] == {"review": "free text"}


def test_text_overrules_the_guess(weald_run, table):
    table.assign(review=table.review.str.replace(" ", "/")).to_csv("t.csv", index=False)
    unasked, asked = (weald_run(f"{FIT} --effort low --json {more}").facts for more in ("", "--text review"))
    assert unasked["oob_score"] < 0.6 and asked["oob_score"] > 0.75


def test_effort_and_time_limit_reach_a_deep_forest_alone(weald_run):
    assert weald_run(f"{FIT} --effort low --time-limit 500").status == 0
    assert (weald.load("m.weald").effort, weald.load("m.weald").time_limit) == ("low", 500)
    weald_run(f"{FIT} --model forest --time-limit 5").refused("--time-limit needs the model deep")
    weald_run(f"{FIT} --model forest --text review").refused("--text needs the model boosted or deep")


def test_a_number_of_rounds_prints_no_score(weald_run):
    assert weald_run(f"{FIT} --model boosted --set n_estimators=5 --json").facts["oob_score"] is None
