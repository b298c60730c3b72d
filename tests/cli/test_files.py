import pandas as pd
import pytest

import weald


def test_info_shows_what_a_file_holds(weald_run, plants):
    plants.assign(
        sown=pd.date_range("2024-01-01", periods=120)[::-1].to_series().sample(frac=1, random_state=0).array
    ).to_csv("t.csv", index=False)
    fitted = weald_run("fit t.csv -t kind -o m.weald --decision f1,positive=tall --json").facts
    facts, text = weald_run("info m.weald --json").facts, weald_run("info m.weald").out
    columns = {each["name"]: each for each in facts["columns"]}
    assert (facts["model"], facts["target"], facts["classes"]) == (
        "DeepForestClassifier",
        "kind",
        ["NA", "tall"],
    )
    assert (facts["scores"], facts["basis"], facts["threshold"]) == (
        fitted["scores"],
        fitted["basis"],
        fitted["threshold"],
    )
    assert columns["height"]["range"] == [plants["height"].min(), plants["height"].max()]
    assert columns["soil"]["categories"] == ["clay", "loam", "sand"]
    assert (facts["format"], facts["version"]) == (2, weald.__version__)
    assert all(each in text for each in ("2024-01-01 to 2024-04-29", "boosted_features", "Accuracy", "MB"))


def test_info_takes_any_model_file(weald_run, plants):
    weald_run("fit plants.csv -t height -o m.weald --model extra-trees")
    assert "of 100 trees" in (text := weald_run("info m.weald").out) and "R²" in text
    X, y = plants[["height", "bed"]].to_numpy(), plants["kind"]
    for model, words in [
        (weald.DeepForestRegressor(), "not fitted"),
        (weald.BaggingClassifier(oob_score=True, n_estimators=30).fit(X, y), "Accuracy"),
        (weald.DecisionTreeClassifier().fit(X, plants[["kind", "soil"]]), "x1"),
        (weald.MultiGrainedScanner(windows=[1], n_trees=2).fit(X, y), "x1"),
    ]:
        weald.save(model, "m.weald")
        assert words in weald_run("info m.weald").out and weald_run("info m.weald --json").facts["bytes"]
    weald_run("info plants.csv").refused("not a weald model")


def test_predict_says_once_which_columns_lie_outside_the_training_range(weald_run, plants):
    weald_run("fit plants.csv -t kind -o m.weald --model forest")
    assert not weald_run("predict m.weald plants.csv").err
    plants.assign(height=100 * plants["height"], bed=plants["bed"] + 1).to_csv("cm.csv", index=False)
    warned = weald_run("predict m.weald cm.csv").err
    assert warned.count("'height' (100%)") == 1 and "bed" not in warned


def test_export_writes_onnx_or_says_why_not(weald_run, plants, tmp_path):
    onnx = pytest.importorskip("onnx")
    weald_run("fit plants.csv -t kind -o m.weald --model boosted")
    assert weald_run("export m.weald -o m.onnx --json").facts["inputs"] == ["height", "soil", "bed"]
    assert [each.name for each in onnx.load("m.onnx").graph.output] == ["label", "probabilities"]
    weald_run("export m.weald -o m.weald").refused("m.weald")
    weald_run("fit plants.csv -t kind -o m.weald --effort low")
    weald_run("export m.weald -o deep.onnx").refused("--model boosted")
    assert not (tmp_path / "deep.onnx").exists()
