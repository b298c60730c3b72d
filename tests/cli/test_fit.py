import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

import weald
from weald.evaluation.models import MODELS

FIT = "fit plants.csv --target kind --model forest -o m.weald"


def test_a_numeric_table_gives_scikit_learns_forest(weald_run):
    wine = load_wine(as_frame=True)
    wine.frame.to_csv("wine.csv", index=False)
    facts = weald_run("fit wine.csv --target target --seed 3 --model forest -o m.weald --json").facts
    theirs = RandomForestClassifier(oob_score=True, random_state=3).fit(wine.data, wine.target)
    assert facts["oob_score"] == theirs.oob_score_
    assert facts["classes"] == [0, 1, 2]
    assert_array_equal(weald.load("m.weald").predict_proba(wine.data), theirs.predict_proba(wine.data))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_is_fitted_scored_and_used(weald_run, plants, model):
    assert weald_run(f"{FIT} --model {model} --json").facts["oob_score"] > 0.85
    assert weald_run("evaluate m.weald plants.csv --json").facts["accuracy"] > 0.9


def test_it_says_what_it_left_out(weald_run, plants):
    plants["row"], plants["blank"], plants["plantId"] = range(1, 121), "", np.arange(120) * 7 % 121
    plants["remark"] = [f"a remark that is long enough to count as prose, number {n}" for n in range(120)]
    plants["batch"] = [f"b{n % 80}" for n in range(120)]
    plants.loc[:2, "kind"] = ["", "?", " "]
    plants.to_csv("plants.csv", index=False)
    facts = weald_run(f"{FIT} --ignore BED --json").facts
    assert facts["columns"] == ["height", "soil", "batch"]
    assert facts["left_out_columns"] == dict.fromkeys(["tag", "row", "plantId"], "identifier") | {
        "blank": "empty",
        "remark": "free text",
        "BED": "ignored",
    }
    assert (facts["rows"], facts["rows_without_target"]) == (117, 3)
    words = weald_run(f"{FIT} --keep row").out
    assert "tag (identifier)" in words
    assert "row (identifier)" not in words
    assert "3 rows with no target" in words


@pytest.mark.parametrize(
    ("cells", "flags", "classes"),
    [
        (["0", "1", "NA"], "", [0, 1]),
        (["007", "07", "7"], "", ["007", "07", "7"]),
        (["1.0", "2.0", "1"], "", ["1.0", "2.0"]),
        (["TRUE", "false", "true"], "", ["TRUE", "false"]),
        (["NA", "EU"], "", ["EU", "NA"]),
        (range(20), "", list(range(20))),
        (["0.5", "1.5", "2.5"], "--task classification", ["0.5", "1.5", "2.5"]),
        (["0.5", "1.5", "2.5"], "", None),
        (["0,5", "1,5", "2,5"], "", None),
        (range(5, 25), "", None),
        ([*range(15), *[0] * 100], "", None),
        (range(3), "--task regression", None),
    ],
)
def test_the_task_and_the_spelling_of_classes(weald_run, plants, cells, flags, classes):
    plants.assign(kind=np.resize(list(cells), 120)).to_csv("plants.csv", index=False, sep=";", decimal=",")
    facts = weald_run(f"{FIT} {flags} --json").facts
    assert facts["classes"] == classes
    assert facts["task"] == ("classification" if classes else "regression")


@pytest.mark.parametrize("name", ["plants.csv", "plants.parquet"])
def test_settings_and_categories_reach_the_model(weald_run, plants, name):
    plants.to_parquet("plants.parquet")
    settings = "--set n_estimators=70 --set criterion=entropy --set max_features=none"
    assert weald_run(f"fit {name} -t kind --model forest -o m.weald {settings} --category bed").status == 0
    model = weald.load("m.weald")
    assert (len(model), model.criterion, model.max_features) == (70, "entropy", None)
    assert model.inputs_.schema.kinds["bed"] == "category"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit none.csv -t kind -o m.weald", ["none.csv"]),
        ("fit plants.csv -t kinds -o m.weald", ["plants.csv", "'kind'?"]),
        ("fit plants.csv -t kind -o plants.csv", ["overwritten"]),
        ("fit plants.csv -t kind -o no/m.weald", ["no folder"]),
        ("fit plants.csv -t tag -o m.weald", ["120 different labels", "pass --task classification."]),
        ("fit plants.csv -o m.weald", ["--target"]),
        (f"{FIT} --task regression", ["'kind'", "row"]),
        (f"{FIT} --model oak", ["'oak'", "forest"]),
        (f"{FIT} --set n_estimator=3", ["'n_estimators'?"]),
        (f"{FIT} --set n_estimators=-1", ["n_estimators"]),
        (f"{FIT} --set 3", ["NAME=VALUE"]),
        (f"{FIT} --ignore sol", ["'soil'?"]),
        (f"{FIT} --ignore kind", ["is the target"]),
        (f"{FIT} --ignore height --ignore soil --ignore bed", ["no column to learn from"]),
        (f"{FIT} --encoding klingon", ["klingon"]),
    ],
)
def test_mistakes_get_one_line_and_leave_no_file(weald_run, plants, line, words):
    weald_run(line).refused(*words)
    assert [path.name for path in Path().iterdir()] == ["plants.csv"]
    assert len(pd.read_csv("plants.csv")) == len(plants)


def test_faults_of_the_table_name_the_place_and_the_flag(weald_run, plants):
    plants.assign(soil="é").to_csv("plants.csv", index=False, encoding="cp1252")
    weald_run(FIT).refused("plants.csv", "--encoding")
    assert weald_run(f"{FIT} --encoding cp1252").status == 0
    plants.assign(kind="tall").to_csv("plants.csv", index=False)
    weald_run(FIT).refused("'kind' has only one value")
    plants.loc[4, "height"] = np.inf
    plants.to_csv("plants.csv", index=False)
    weald_run(FIT).refused("'height'", "row 5")


def test_a_deep_forest_shows_its_levels(weald_run, plants):
    printed = weald_run("fit plants.csv -t kind -o m.weald --set n_trees=10 --set screening=auto").out
    model = weald.load("m.weald")
    assert f"Kept {model.n_levels_} of {len(model.level_scores_)} level" in printed
    assert f"Held-out accuracy: {model.validation_score_:.4f}" in printed


@pytest.mark.parametrize("model", ["forest", "extra-trees", "weighted"])
@pytest.mark.parametrize(("spelling", "flag"), [("{}", "--category shop"), ("{:04}", "")])
def test_codes_are_labels_even_with_no_other_text(weald_run, model, spelling, flag):
    shops = np.arange(200) % 20 + 1
    pd.DataFrame({"shop": map(spelling.format, shops), "y": shops % 2}).to_csv("t.csv", index=False)
    assert weald_run(f"fit t.csv -t y --model {model} -o m.weald {flag}").status == 0
    assert weald.load("m.weald").inputs_.schema.kinds == {"shop": "category"}
    Path("new.csv").write_text("shop,note\n3,a\n4.0,b\nA17,c\n")
    assert weald_run("predict m.weald new.csv").out.split()[1:3] == ["1", "0"]


def test_the_row_numbers_of_a_sample_do_not_give_away_a_sorted_target(weald_run):
    noise = pd.DataFrame({"x": np.random.default_rng(0).random(300), "y": np.arange(300) // 150})
    sample = noise.sample(200, random_state=0)
    sample.to_csv("t.csv")
    facts = weald_run("fit t.csv -t y --model forest -o m.weald --json").facts
    assert facts["left_out_columns"] == {"column_1": "identifier"}
    assert facts["oob_score"] < 0.65
    sample.to_csv("t.csv", header=False)
    facts = weald_run("fit t.csv -t column_3 --no-header --model forest -o m.weald --json").facts
    assert facts["left_out_columns"] == {}


def test_classes_that_are_equal_only_as_fractions_stay_apart(weald_run):
    Path("t.csv").write_text("x,code\n" + "1,250.1\n2,250.10\n3,250\n4,250.0\n" * 5)
    facts = weald_run("fit t.csv -t code --task classification --model forest -o m.weald --json").facts
    assert facts["classes"] == ["250", "250.0", "250.1", "250.10"]
    assert weald_run("evaluate m.weald t.csv --json").facts["accuracy"] == 1


def test_a_column_of_lists_can_be_ignored(weald_run, plants):
    plants.assign(notes=[[1, 2]] * len(plants)).to_parquet("plants.parquet")
    line = "fit plants.parquet -t kind --model forest -o m.weald"
    weald_run(line).refused("'notes'")
    assert weald_run(f"{line} --ignore notes --json").facts["left_out_columns"]["notes"] == "ignored"


@pytest.mark.parametrize("model", ["", "--model forest"])
def test_the_setting_that_help_suggests_works(weald_run, plants, model):
    (setting,) = re.findall(r"[a-z_]{3,}=\d+", weald_run("fit --help").out)
    assert weald_run(f"fit plants.csv -t kind -o m.weald {model} --set {setting}").status == 0
