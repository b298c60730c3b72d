"""Our own models on awkward tables: their own scores are true, and a plain forest is not clearly better."""

import os
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weald
from benchmarks import awkward
from weald._base import dataset
from weald._base.blending import cross_blend, fit_blend
from weald._base.calibration import fit_calibration
from weald._engine.targets import Targets
from weald.boosting.outliers import with_tame_targets
from weald.io.tables import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore::weald.io.tables.TableWarning")
Deep, Regressor, Weighted = (
    weald.DeepForestClassifier,
    weald.DeepForestRegressor,
    weald.WeightedForestClassifier,
)
BASES = {"customers": "new_groups", "customers_without_identifier": "new_groups", "patients": "new_groups"}
BASES |= {
    "classes_of_one_group": "new_groups",
    "copies_from_two_sources": "new_groups",
    "drifting_level": "later_rows",
}
BASES |= {"drifting_level_shuffled": "later_rows", "sorted_by_an_unrelated_date": "later_rows"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", awkward.CASES)
def test_the_score_is_true_and_a_forest_is_not_clearly_better(name, random):
    case = awkward.CASES[name](random)
    for model in ("deep", "weighted") if case.task == "classification" else ("deep",):
        found = awkward.measure(case, model)
        assert found["basis"] == BASES.get(name, "random_rows")
        assert found["own"] < found["score"] + (0.12 if "drift" in name else 0.07)
        assert found["score"] > found["forest's score"] - 0.04


@pytest.mark.parametrize("kind", [Deep, Weighted])
@pytest.mark.parametrize("times", [2, 3])
def test_a_repeated_table_gives_the_model_of_the_rows_once(kind, times, random):
    case = awkward.free_text(random)
    once, again = (
        kind(random_state=0).fit(each.X, each.y) for each in (case, case.rows(np.tile(np.arange(800), times)))
    )
    difference = np.abs(again.predict_proba(case.X_new) - once.predict_proba(case.X_new)).mean()
    assert difference < 1e-9
    assert again.validation_scores_ == pytest.approx(once.validation_scores_, abs=0.02)


@pytest.mark.parametrize("kind", [Deep, Weighted])
def test_oversampling_raises_recall(kind):
    once, copied = (
        awkward.noisy_classes(np.random.default_rng(0), offset=-2.4),
        awkward.oversampled(np.random.default_rng(0)),
    )
    rare = once.X_new[once.y_new == 1]
    before, after = (kind(random_state=0).fit(each.X, each.y).predict(rare).mean() for each in (once, copied))
    assert after > before + 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_level_that_reads_labels_back_gets_no_weight(seed):
    case = awkward.shops_with_coin_flips(np.random.default_rng(seed))
    trusting, checked = (
        Deep(nested_scores=each, random_state=0).fit(case.X, case.y) for each in (False, "auto")
    )
    assert trusting.level_scores_[1] > 0.54
    assert checked.level_scores_.max() < 0.54 and checked.n_levels_ == 1


def test_a_level_that_helps_is_kept_and_one_that_harms_is_not(random):
    X = random.normal(size=(1000, 6))
    y = np.where(X[:, 0] > 0, 1, -1) * X[:, 1:].sum(axis=1) + 3 * X[:, 1]
    helped = Regressor(members=[["kernel"], ["boosted"]], random_state=0).fit(X, y)
    harmed = Regressor(members=[["kernel"], [weald.DecisionTreeRegressor(max_depth=1)]], random_state=0).fit(
        X, y
    )
    assert helped.level_scores_[1] > helped.level_scores_[0]
    assert not np.array_equal(*helped.staged_predict(X))
    assert harmed.level_scores_[1] == harmed.level_scores_[0]
    assert_array_equal(*harmed.staged_predict(X))


def test_a_blend_is_scored_on_rows_that_it_did_not_learn_from(random):
    data = dataset.Dataset(np.zeros((60, 1), "f4"), None, Targets.classes(np.arange(60) % 6, 6))
    predictions, folds = random.dirichlet(np.ones(6), size=(3, 60)), np.arange(60) // 30
    crossed = cross_blend(data, predictions, folds, np.ones(60, bool))
    assert_array_equal(crossed[:30], fit_blend(data, predictions, folds == 1).apply(predictions)[:30])


def test_calibration_never_turns_the_order_of_scores_round():
    labels = np.arange(200) % 2
    calibration = fit_calibration(np.eye(2)[1 - labels] * 0.8 + 0.1, labels)
    assert calibration.apply(np.array([[0.2, 0.8]]))[0, 1] > 0.5


@pytest.mark.parametrize("kind", [Deep, Weighted])
def test_what_is_found_is_said_and_can_be_overruled(kind, random):
    case = awkward.customers(random)
    with pytest.warns(TableWarning, match="'customer_id' go together.*groups=False") as said:
        model = kind(random_state=0).fit(case.X, case.y)
    assert said[0].filename == __file__
    assert (
        str(model.validation_)
        == f"Accuracy {model.validation_score_:.4f} on other groups than it learned from."
    )
    assert list(model.validation_scores_)[:2] == ["accuracy", "log_loss"]
    assert_array_equal(model.predict_proba(case.X), model.predict_proba(case.X.assign(customer_id=7)))
    overruled = kind(random_state=0).fit(case.X, case.y, groups=False)
    assert overruled.validation_basis_ == "random_rows" and overruled.validation_score_ > 0.95


@pytest.mark.parametrize("kind", [Deep, Weighted])
def test_time_gives_the_score_of_later_rows(kind, random):
    """The rule turns round for the last fifth, which blocks of time would let a model learn."""
    X, time = awkward.columns(random, 6000, 3), np.arange(6000)
    y = (X["x0"] > 0) ^ (time >= 4800)
    model = kind(random_state=0).fit(X.assign(step=time), y, time="step")
    assert model.validation_basis_ == "later_rows" and model.validation_score_ < 0.1


@pytest.mark.parametrize("name", ["kernel", "neural"])
def test_smooth_members_do_not_interpolate_along_time(name, random):
    case = awkward.drifting_level(random)
    model = Regressor(members=[name], max_levels=1, made_features=False).fit(case.X, case.y)
    assert_array_equal(model.predict(case.X), model.predict(case.X.assign(date=case.X["date"][0])))


def test_class_weights_do_not_enter_the_score(random):
    case = awkward.noisy_classes(random, 2000, offset=-2.4)
    model = Deep(class_weight={0: 1, 1: 50}, random_state=0).fit(case.X, case.y)
    assert model.validation_score_ == pytest.approx(model.score(case.X_new, case.y_new), abs=0.06)


def test_heavy_rows_that_are_predicted_worse_count_in_full(random):
    case, is_key = awkward.noisy_amounts(random), np.arange(1500) < 15
    y = case.y + is_key * 10 * random.normal(size=1500)
    assert Regressor(random_state=0).fit(case.X, y, np.where(is_key, 500, 1)).validation_score_ < 0.3


def test_one_wild_target_does_not_spread_over_a_small_table(random):
    case = awkward.noisy_amounts(random, 45)
    case.y[0] = 1e4
    assert awkward.measure(case)["error"] < 1.5


def test_rows_of_no_weight_leave_a_weighted_forest_its_score(random):
    case, rows = awkward.noisy_classes(random), np.arange(800)
    assert Weighted(random_state=0).fit(case.X, case.y, rows < 480, time=rows).validation_score_ > 0.55
    assert Weighted().fit(case.X, case.y, rows < 160, groups=rows // 160).validation_basis_ == "new_groups"


def test_mistyped_targets_do_local_damage_and_count_in_the_score(random):
    found = awkward.measure(awkward.mistyped_prices(random))
    assert found["error"] < 1.15 * found["forest's error"] and found["own"] < 0.1


def test_a_heavy_tail_keeps_its_mean(random):
    y = random.lognormal(sigma=2.2, size=5000)
    data = dataset.Dataset(random.random((5000, 3), "f4"), None, Targets.numbers(y))
    tame = with_tame_targets(data, np.random.RandomState(0), 1).targets.values
    assert tame.max() < y.max() / 5 and tame.mean() > 0.75 * y.mean()


def test_only_a_target_that_was_never_negative_is_never_predicted_so(random):
    case = awkward.mostly_zero_amounts(random)
    model = Regressor(random_state=0).fit(case.X, np.c_[case.y, case.y - 1e-9])
    for predictions in model.predict(case.X_new), *model.staged_predict(case.X_new):
        assert predictions[:, 0].min() == 0 > predictions[:, 1].min()


@pytest.mark.parametrize("rows", [np.arange(800), np.arange(800).repeat(2)])
def test_a_model_holds_no_row_and_no_one_off_text(rows, random, tmp_path):
    case = awkward.free_text(random)
    case.X["town"] = np.where(np.arange(800) == 5, "Little Snoring", random.choice(["Leeds", "York"], 800))
    case = case.rows(rows)
    weald.save(Deep(random_state=0).fit(case.X, case.y), tmp_path / "m.weald")
    model = weald.load(tmp_path / "m.weald")
    content = pickle.dumps(model)
    assert b"York" in content and b"Snoring" not in content and b"Call back" not in content
    model = Deep(members=["kernel"], max_levels=1, random_state=0).fit(case.X, case.y)
    kernel = model.members_[0][0]
    design_matrix = kernel.preprocessor_.apply(model.inputs_.prepare_rows(model, case.X)[0])
    assert np.abs(kernel.landmarks_[:, :, None] - design_matrix).max(axis=1).min() > 0.1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_in_the_middle_of_a_fit_can_fit(random, monkeypatch):
    import signal

    X, parent, ranked = random.random((100, 4)), os.getpid(), dataset.Table
    entered, forked = threading.Event(), threading.Event()

    def held_up(*arguments):
        if os.getpid() == parent:
            entered.set()
            forked.wait()
        return ranked(*arguments)

    Deep(n_trees=5).fit(X, X[:, 0] > 0.5)
    monkeypatch.setattr(dataset, "Table", held_up)
    thread = threading.Thread(target=Deep(n_trees=5).fit, args=(X, X[:, 0] > 0.5))
    thread.start()
    entered.wait()
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(100)
        try:
            Deep(n_trees=5).fit(X, X[:, 0] > 0.5)
            os._exit(0)
        finally:
            os._exit(1)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
