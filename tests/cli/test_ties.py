"""Copies, groups, time and weights in the commands, and in `explain` and `compare` behind them."""

import numpy as np
import pytest

import weald
from benchmarks import awkward
from weald.io.tables import TableWarning

MODELS = ["deep", "boosted", "weighted", "forest", "extra-trees"]
FIT = "fit t.csv -t y -o m.weald"


@pytest.fixture
def random():
    return np.random.default_rng(0)


def write(case, folder, **more):
    case.X.assign(y=case.y, **more).to_csv(folder / "t.csv", index=False)
    return case


def coin_flips_by_customer(random, name="customer_id"):
    case = awkward.customers(random, name)
    case.y = random.integers(2, size=400).repeat(6)
    return case


@pytest.mark.parametrize("model", MODELS)
def test_groups_are_found_and_held_out_by_fit_and_explain(model, weald_run, random, tmp_path):
    case = write(coin_flips_by_customer(random), tmp_path)
    said = weald_run(f"{FIT} --model {model}")
    assert "--group none" in said.out and "on other groups than it learned from" in said.out and not said.err
    facts = weald_run(f"{FIT} --model {model} --json").facts
    assert facts["basis"] == "new_groups" and facts["scores"]["accuracy"] == facts["oob_score"] < 0.6
    case.X.drop(columns="customer_id").assign(y=case.y).to_csv(tmp_path / "bare.csv", index=False)
    explained = weald_run("explain m.weald bare.csv --json").facts
    assert explained["validation_basis"] == "new_groups" and explained["scores"]["accuracy"] < 0.6
    facts = weald_run(f"{FIT} --model {model} --group none --json").facts
    assert facts["basis"] == "random_rows" and facts["oob_score"] > 0.9


@pytest.mark.parametrize("model", MODELS)
def test_copies_are_scored_once(model, weald_run, random, tmp_path):
    write(awkward.every_row_twice(random), tmp_path)
    assert "800 rows are copies" in weald_run(f"{FIT} --model {model}").out
    assert weald_run(f"{FIT} --model {model} --json").facts["oob_score"] < 0.78
    explained = weald_run("explain m.weald t.csv --json").facts
    assert explained["rows"] == 800 and explained["scores"]["accuracy"] < 0.78


@pytest.mark.parametrize("model", ["deep", "forest"])
def test_time_is_found_or_named(model, weald_run, random, tmp_path):
    write(awkward.drifting_level(random), tmp_path, step=np.arange(3000))
    assert "on later rows than it learned from" in weald_run(f"{FIT} --model {model}").out
    found, named, none = (
        weald_run(f"{FIT} --model {model} {flag} --json").facts for flag in ("", "--time step", "--time none")
    )
    assert [each["basis"] for each in (found, named, none)] == ["later_rows", "later_rows", "random_rows"]
    assert found["scores"] == named["scores"] and found["oob_score"] < none["oob_score"]
    assert weald_run("explain m.weald t.csv --time step --json").facts["validation_basis"] == "later_rows"


def test_weights_steer_the_model_and_every_score(weald_run, random, tmp_path):
    case, heavy = awkward.noisy_classes(random), np.arange(800) % 5 < 2
    case.y = ((case.X["x0"] > 0) == heavy).to_numpy() * 1
    write(case, tmp_path, w=np.where(heavy, 1, 0.001))
    for model in "deep", "weighted", "forest":
        facts = weald_run(f"{FIT} --model {model} --weight w --json").facts
        assert facts["oob_score"] > 0.85 and "w" not in facts["columns"]
    assert weald_run("evaluate m.weald t.csv --weight w --json").facts["accuracy"] > 0.85
    assert weald_run("explain m.weald t.csv --weight w --json").facts["scores"]["accuracy"] > 0.85
    compared = weald_run("compare t.csv -t y --models forest --weight w --json").facts
    assert compared["summary"][0]["accuracy"] > 0.85


def test_bad_columns_are_refused(weald_run, random, tmp_path):
    write(awkward.noisy_classes(random), tmp_path, w=np.r_[1, 1, -1, np.ones(797)], g=np.r_[1, np.nan, 2:800])
    weald_run(f"{FIT} --weight w").refused("'w'", "0 or more", "data row 3")
    weald_run(f"{FIT} --group g").refused("'g'", "data row 2")
    weald_run(f"{FIT} --time when").refused("no column 'when'")
    weald_run(f"{FIT} --time y").refused("is the target")


def test_compare_finds_groups_and_copies(weald_run, random, tmp_path):
    command = "compare t.csv -t y --models forest weighted --json"
    write(coin_flips_by_customer(random), tmp_path)
    outcome = weald_run(command)
    assert "--group none" in outcome.err and outcome.facts["bases"] == {"t": "new_groups"}
    assert max(each["accuracy"] for each in outcome.facts["summary"]) < 0.6
    assert min(each["accuracy"] for each in weald_run(f"{command} --group none").facts["summary"]) > 0.9
    write(awkward.every_row_twice(random), tmp_path)
    assert max(each["accuracy"] for each in weald_run(command).facts["summary"]) < 0.78


@pytest.mark.parametrize("name", ["drifting_level", "sorted_by_an_unrelated_date"])
def test_ordered_goes_by_the_date_of_an_unsorted_table(name, random):
    case, models = awkward.CASES[name](random), {"forest": weald.RandomForestRegressor(20, bootstrap=False)}
    shuffled = case.rows(random.permutation(len(case.y)))
    with pytest.warns(TableWarning, match="along 'date'"):
        ours, theirs = (weald.compare(models, (each.X, each.y), ordered=True) for each in (shuffled, case))
    np.testing.assert_allclose(ours.scores["r2"], theirs.scores["r2"], atol=0.005)
    assert "on later rows than it learned from" in " ".join(str(ours).split())


@pytest.mark.parametrize("kind", [weald.DeepForestClassifier, weald.WeightedForestClassifier])
def test_explain_holds_out_the_groups_of_fit_or_those_it_is_given(kind, random):
    case, groups = coin_flips_by_customer(random, None), np.arange(2400) // 6
    X = case.X + random.normal(size=case.X.shape) / 100
    told, untold = (kind(random_state=0).fit(X, case.y, groups=each) for each in (groups, None))
    for result in weald.explain(told, X, case.y), weald.explain(untold, X, case.y, groups=groups):
        assert result.scores.loc["accuracy", "model"] < 0.6
        assert "on other groups than it learned from" in " ".join(repr(result).split())


@pytest.mark.filterwarnings("ignore::weald.io.tables.TableWarning")
def test_rows_without_an_identifier_are_groups_of_their_own(random):
    case = awkward.customers(random)
    X, model = (
        case.X.assign(customer_id=case.X["customer_id"].mask(case.X.index < 60)),
        weald.WeightedForestClassifier(),
    )
    assert weald.compare({"weighted": model}, (X, case.y)).failures.empty
    assert weald.explain(model.fit(X, case.y), X, case.y).validation_basis == "new_groups"
