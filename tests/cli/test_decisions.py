import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import weald
from weald.evaluation.refits import TiedTable

MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


@pytest.fixture
def loans(tmp_path):
    """Also saved as old.csv and new.csv."""
    random, n = np.random.default_rng(0), 3000
    table = pd.DataFrame(
        {
            "debt": random.lognormal(size=n).round(2),
            "job": random.choice(["=boss", "clerk", "nurse"], n),
            "month": random.choice(MONTHS, n),
            "noise": random.normal(size=n).round(3),
        }
    )
    risk = 1.5 * np.log(table["debt"]) + 2 * (table["job"] == "=boss") + random.logistic(size=n)
    table["status"] = np.where(risk > 5, "default", "paid")
    table[:2000].to_csv(tmp_path / "old.csv", index=False)
    table[2000:].to_csv(tmp_path / "new.csv", index=False)
    return table


def test_commands_lead_with_what_is_caught_of_a_rare_class(weald_run, loans):
    fitted = weald_run("fit old.csv -t status -o m.weald --effort low").out
    assert fitted.index("'default' is rare") < fitted.index("--decision") < fitted.index("accuracy")
    assert weald_run("evaluate m.weald new.csv").out.startswith("'default' is rare")
    compared = weald_run("compare old.csv -t status --models forest,boosted --folds 2 --json").facts
    assert compared["metric"] == "average_precision" and compared["summary"][0]["average_precision"] < 0.9


def test_every_command_follows_the_decision(weald_run, loans):
    facts = weald_run("fit old.csv -t status -o m.weald --model boosted --decision fn=20,fp=1 --json").facts
    predicted = pd.read_csv(io.StringIO(weald_run("predict m.weald new.csv --proba").out))
    flagged = predicted["prediction"] == "default"
    assert facts["positive_class"] == "default" and 0.01 < facts["threshold"] < 0.15
    assert flagged.equals(predicted["proba_default"] > facts["threshold"])
    recall = flagged[loans["status"][2000:].to_numpy() == "default"].mean()
    scores = weald_run("evaluate m.weald new.csv --metric matthews_corrcoef --json").facts
    assert scores["recall"] == pytest.approx(recall) and scores["matthews_corrcoef"] > 0.1
    assert weald_run("explain m.weald new.csv --json").facts["scores"]["recall"] == pytest.approx(recall)
    assert weald_run("fit old.csv -t status -o m.weald --model weighted --decision [[0,9],[1,0]]").status == 0
    weald_run("fit old.csv -t status -o m.weald --model forest --decision f1").refused("--decision", "deep")
    weald_run("fit old.csv -t debt -o m.weald --decision f1").refused("--decision", "numbers")
    weald_run("predict m.weald new.csv --interval 0.9").refused("Intervals")


def test_predictions_come_with_reasons_and_intervals(weald_run, loans):
    weald_run("fit old.csv -t debt -o m.weald --model boosted")
    found = pd.read_csv(io.StringIO(weald_run("predict m.weald new.csv --reasons 9 --interval 0.8").out))
    model, X = weald.load("m.weald"), loans[2000:].drop(columns="debt")
    values = weald.shap_values(model, X).to_frame()
    assert_allclose(found[["lower", "upper"]], model.predict_interval(X, 0.8))
    assert found["reason_1"].tolist() == values.abs().idxmax(axis=1).tolist() and "reason_5" not in found
    assert_allclose(found["reason_1_shap"].abs(), values.abs().max(axis=1))
    assert set(found["reason_1_value"][found["reason_1"] == "job"]) <= {"'=boss", "clerk", "nurse"}
    weald_run("predict m.weald new.csv --interval 90").refused("between 0 and 1")
    result = weald.explain(model, X, loans["debt"][2000:])
    assert result.coverage.loc["all", "covered"] == pytest.approx(0.9, abs=0.04)
    assert "highest fifth" in result._repr_html_()


def test_the_report_explains_the_model_itself(loans, monkeypatch):
    X, y = loans.drop(columns="status"), loans["status"]
    model = weald.DeepForestClassifier(decision="f1", random_state=0).fit(X, y)
    monkeypatch.delattr(TiedTable, "refits")
    result = weald.explain(model, X, y)
    assert result.scores["model"].to_dict() == pytest.approx(model.validation_scores_, abs=1e-4)
    assert result.confusion.loc["default", "default"] == result.thresholds.loc["model", "caught"] > 0
    assert list(result.dependence["month"].index) == MONTHS
    importances = result.importances.to_frame()["importance"]
    assert importances["noise"] < importances["debt"] / 10
    page = result._repr_html_()
    titles = ["Ranking", "What each threshold", "Scores on", "What moves", "Three rows", "Members"]
    assert sorted(titles, key=lambda title: page.index(f"<h2>{title}")) == titles


def test_confusion_counts_are_of_another_librarys_threshold(loans):
    X, y = loans[["debt"]], loans["status"]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.05, pos_label="default").fit(X, y)
    result = weald.explain(model, X, y)
    assert result.confusion["default"].sum() == (model.predict(X) == "default").sum() > 300


def test_an_axis_does_not_magnify_nothing(loans):
    X, y = loans[["noise"]], loans["status"]
    model = LogisticRegression(C=1e-5).fit(X, y)
    page = weald.explain(model, X, y)._repr_html_().partition("Partial dependence")[2]
    ticks = [float(each) for each in re.findall(r">(0\.\d+)<", page)]
    assert np.ptp(ticks) > 0.04


@pytest.mark.parametrize("build", [weald.BoostedTreesClassifier, weald.WeightedForestClassifier])
def test_noise_is_not_named_as_what_a_model_leans_on(build):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 4))
    y = X[:, 0] + random.normal(size=1000) > 2.3
    assert "It leans most on 'x0'." in repr(weald.explain(build(random_state=0).fit(X, y), X, y))
