import sys
from pathlib import Path

import pandas as pd
import pytest

import weald
from weald.evaluation import peers
from weald.evaluation.models import make_model

COMPARE = "compare plants.csv --target kind --folds 2"


def test_the_scores_are_those_of_the_library(weald_run, plants):
    plants.loc[0, "kind"] = ""
    plants.to_csv("plants.csv", index=False)
    outcome = weald_run(f"{COMPARE} --models forest sklearn --json -o report.html")
    models = {name: make_model(name, "classification") for name in ("forest", "sklearn")}
    expected = weald.compare(models, (plants[["height", "soil", "bed"]][1:], plants["kind"][1:]), cv=2)
    columns = ["model", "fold", "accuracy", "log_loss"]
    pd.testing.assert_frame_equal(pd.DataFrame(outcome.facts["scores"])[columns], expected.scores[columns])
    assert "1 row with no target" in outcome.err
    assert "<svg" in Path("report.html").read_text(encoding="utf-8")


def test_every_model_gets_the_same_threads_and_groups_are_no_input(weald_run, plants, monkeypatch):
    calls, compare = [], weald.compare
    monkeypatch.setattr(
        weald, "compare", lambda *given, **more: calls.append(given) or compare(*given, **more)
    )
    outcome = weald_run(f"{COMPARE} --models extra-trees,sklearn --jobs 2 --group bed")
    ((models, data),) = calls
    assert models["extra-trees"].n_jobs == models["sklearn"].estimator.n_jobs == 2
    assert list(data["plants"][0]) == ["height", "soil"]
    assert list(data["plants"][2]) == list(plants["bed"].astype(str))
    assert "extra-trees" in outcome.out


def test_it_fails_if_nothing_could_be_scored(weald_run, plants, monkeypatch):
    monkeypatch.setattr(weald.RandomForestClassifier, "fit", lambda *_: 1 / 0)
    weald_run(f"{COMPARE} --models forest -o report.html").refused("Nothing could be scored", "division")
    assert not Path("report.html").exists()
    assert len(weald_run(f"{COMPARE} --models forest,extra-trees --json").facts["failures"]) == 1


def test_mistakes_are_named(weald_run, plants):
    plants.assign(kind=plants["height"]).to_csv("amounts.csv", index=False)
    weald_run(f"{COMPARE} amounts.csv").refused("amounts for regression")
    weald_run(f"{COMPARE} --models oak").refused("'oak'")


def test_a_fold_with_only_digit_labels_still_takes_them_for_labels(weald_run, plants):
    plants.assign(soil=["A", *["1", "2"] * 59, "1"]).to_csv("plants.csv", index=False)
    assert weald_run("compare plants.csv -t kind --models forest --folds 2 --json").facts["failures"] == []


def test_ordered_labels_score_as_their_places(weald_run, plants):
    places = plants["bed"].where(plants["height"] > 2) - 1
    ordered = places.map(dict(enumerate("dcba"))).astype("category").cat.set_categories(list("dcba"), True)
    plants.assign(bed=places).to_parquet("places.parquet")
    plants.assign(bed=ordered).to_parquet("ordered.parquet")
    found = weald_run("compare places.parquet ordered.parquet -t kind --models forest --folds 2 --json").facts
    losses = [row["log_loss"] for row in found["scores"]]
    assert losses[:2] == losses[2:]


def test_a_scorers_name_is_a_metric(weald_run, plants):
    facts = weald_run(f"{COMPARE} --models forest --metric average_precision --json").facts
    assert facts["metric"] == "average_precision"
    assert facts["summary"][0]["average_precision"] > 0.9
    weald_run(f"{COMPARE} --models forest --metric best").refused("Unknown metric 'best'")


@pytest.mark.parametrize("kind", ["OSError", "ImportError", "RuntimeError", "SystemExit"])
def test_a_peer_that_fails_to_import_is_named_and_left_out(weald_run, plants, monkeypatch, tmp_path, kind):
    Path("lightgbm.py").write_text(f"raise {kind}('libomp is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(peers, "PEERS", ("lightgbm", "sklearn"))
    monkeypatch.setattr("weald.cli.comparing.our_models", lambda task: ["forest"])
    outcome = weald_run(f"{COMPARE} --json")
    assert {row["model"] for row in outcome.facts["summary"]} == {"forest", "sklearn"}
    assert f"lightgbm is installed, but fails to import ({kind}: libomp is missing)" in outcome.err
    weald_run(f"{COMPARE} --models forest,lightgbm").refused("lightgbm", "libomp is missing")
