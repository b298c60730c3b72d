"""Features that the booster and the deep forest make by themselves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import weald
from weald import BoostedTreesClassifier, BoostedTreesRegressor, DeepForestClassifier, DeepForestRegressor
from weald._base.dataset import Dataset
from weald._columns.column import DATE, TEXT, Column
from weald._columns.features.calendar import learn_calendar
from weald._columns.features.means import CategoryCombinations
from weald._columns.features.ratios import Ratios
from weald._columns.features.text import is_free_text, words_of_frame
from weald._columns.features.word_scores import fit_word_scores
from weald._engine.targets import Targets
from weald.boosting.features import MadeFeatures
from weald.boosting.selection import choose_features

pytestmark = pytest.mark.filterwarnings("ignore::weald.io.tables.TableWarning")
WORDS = np.array([f"w{a}{b}" for a in "abcdefghijklmno" for b in "aeiouy"])
each_regressor = pytest.mark.parametrize("kind", [BoostedTreesRegressor, DeepForestRegressor])


@pytest.fixture
def random():
    return np.random.RandomState(0)


def scores(kind, X, y, n_rows):
    """R² on the later rows, with made features and without."""
    models = (kind(made_features=each, random_state=0).fit(X[:n_rows], y[:n_rows]) for each in (True, False))
    return [model.score(X[n_rows:], y[n_rows:]) for model in models]


def reviews(random, n_rows):
    picks = random.randint(len(WORDS), size=(n_rows, 12))
    mood = random.randn(len(WORDS))[picks].sum(axis=1)
    return pd.DataFrame({"review": [" ".join(row) for row in WORDS[picks]], "x": random.randn(n_rows)}), mood


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_calendar_parts_are_those_of_pandas(zone, random):
    seconds = np.r_[random.randint(-(10**9), 4 * 10**9, 500) // 60 * 60 + random.choice([0, 59], 500), np.nan]
    columns, dates = [Column("day", DATE, zone=zone)], pd.to_datetime(seconds, unit="s", utc=True)
    dates = dates.tz_convert(zone)
    found = learn_calendar(columns, {0: seconds}).apply(columns, lambda _: seconds)
    expected = np.c_[dates.hour + dates.minute / 60, dates.dayofweek, dates.day, dates.dayofyear]
    np.testing.assert_array_equal(found, expected.astype(np.float32))


def test_a_calendar_has_only_the_parts_that_recur():
    columns, days = [Column("day", DATE)], 86_400.0 * np.arange(30)
    assert learn_calendar(columns, {0: days}).parts.tolist() == [1]
    assert learn_calendar(columns, {0: days[:5]}) is None


@each_regressor
def test_the_hour_and_the_days_between_two_dates_are_learned(kind, random):
    ordered = pd.Timestamp("2020") + pd.to_timedelta(random.randint(10**6, size=1200), "min")
    wait = random.randint(9, size=1200)
    X = pd.DataFrame({"ordered": ordered.astype(str), "sent": ordered + pd.to_timedelta(wait, "D")})
    made, plain = scores(kind, X, wait + 4.0 * (ordered.hour > 16), 800)
    assert made > 0.95 and plain < 0.6


def test_target_means_are_a_smoothed_groupby(random):
    X, y, weights = random.randint(6, size=(300, 3)).astype("f4"), random.randn(300, 1), random.rand(300)
    X[::9, 0] = np.nan
    means = CategoryCombinations(X, range(3), y, weights).fit([(1,), (0, 2), (0, 1, 2)], np.ones(300, bool))
    frame, expected = pd.DataFrame(X).assign(wy=y[:, 0] * weights, w=weights), []
    for columns in [1], [0, 2], [0, 1, 2]:
        sums = frame.groupby(columns, dropna=False)[["wy", "w"]].transform("sum")
        expected += [sums.wy / (sums.w + 10), sums.w / weights.sum()]
    np.testing.assert_allclose(
        MadeFeatures(means=means).append(X, None)[:, X.shape[1] :], np.transpose(expected), rtol=1e-5
    )
    assert not MadeFeatures(means=means).append(X + 100, None)[~np.isnan(X[:, 0]), X.shape[1] :].any()


@each_regressor
def test_a_combination_of_wide_categories_is_learned(kind, random):
    shop, item = random.randint(35, size=(2, 6000))
    X = pd.DataFrame({"shop": shop, "item": item}).astype(str).add("x").assign(z=random.randn(6000))
    made, plain = scores(kind, X, random.randn(35, 35)[shop, item] + 0.3 * random.randn(6000), 5000)
    assert made > plain + 0.05


def test_a_column_of_more_categories_than_bins_is_learned_beside_a_number_of_rounds(random):
    codes = random.randint(800, size=9000)
    X, y = pd.DataFrame({"town": codes.astype(str)}).add("x"), random.randn(800)[codes]
    made, plain = scores(lambda **options: BoostedTreesRegressor(n_estimators=50, **options), X, y, 8000)
    assert made > 0.9 > 0.5 > plain


def test_a_ratio_is_found_and_credited_to_its_columns(random):
    X = random.lognormal(sigma=2, size=(1500, 5))
    y = np.sin(3 * np.log(X[:, 1] / X[:, 3]))
    made, plain = scores(BoostedTreesRegressor, X, y, 1000)
    assert made > plain + 0.2
    assert BoostedTreesRegressor(random_state=0).fit(X, y).feature_importances_[[1, 3]].sum() > 0.9


def test_a_ratio_that_is_not_finite_is_missing():
    X = np.array([[1, 0], [0, 0], [3e38, -3e38], [6, 3]], "f4")
    expected = [[np.nan, 1, 0], [np.nan, 0, 0], [-1, np.nan, np.nan], [2, 3, 18]]
    np.testing.assert_array_equal(Ratios(np.array([[0, 0, 1], [1, 0, 1], [2, 0, 1]])).apply(X), expected)


def test_a_boosters_table_owes_nothing_to_the_targets_that_it_leaves_out(random):
    frame, y = reviews(random, 900)
    X = np.c_[random.randint(40, size=(900, 2)), random.lognormal(size=(900, 3))].astype("f4")
    y += 9 * (X[:, 2] > X[:, 3]) + 3 * (X[:, 0] % 2)
    words = words_of_frame([Column("review", TEXT, has_words=True)], frame)
    seen = [np.arange(900) % 5 != fold for fold in range(5)]
    shuffled = y.copy()
    shuffled[::5] = random.permutation(y[::5])
    one, other = (
        choose_features(data, seen, np.random.RandomState(0), None)
        for each in (y, shuffled)
        for data in [Dataset(X, np.array([40, 40, 0, 0, 0]), Targets.numbers(each), words=words)]
    )
    assert all(map(len, (one.features.word_scores, one.features.means, one.features.ratios)))
    np.testing.assert_allclose(
        one.columns(0), other.columns(0), atol=0.02
    )  # the solver stops sooner or later
    assert np.abs(one.columns(1)[:, :2] - other.columns(1)[:, :2]).max() > 0.2


@pytest.mark.parametrize("kind", [BoostedTreesClassifier, DeepForestClassifier])
def test_coin_flips_score_at_chance_whatever_is_made(kind, random):
    X, _ = reviews(random, 3000)
    X = X.assign(
        **{name: random.randint(size, size=3000).astype(str) + "x" for name, size in [("a", 900), ("b", 40)]}
    )
    model = kind(random_state=0).fit(X, random.randint(2, size=3000), groups=False)
    assert model.validation_scores_["roc_auc"] < 0.535


def test_word_scores_are_scikit_learns_ridge_on_tf_idf(random):
    frame, y = reviews(random, 400)
    y -= y.mean()
    counts = words_of_frame([Column("review", TEXT, has_words=True)], frame)
    model, by_model = fit_word_scores(counts, y[:, None], np.ones((400, 1)))
    weights = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(frame.review)
    expected = Ridge(fit_intercept=False).fit(sparse.csr_array(weights).toarray(), y).predict(weights)
    np.testing.assert_allclose(model.apply(counts)[:, 0], expected, atol=0.06 * y.std())
    np.testing.assert_allclose(by_model[0], model.apply(counts), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [BoostedTreesClassifier(), BoostedTreesClassifier(n_estimators=30), DeepForestClassifier()],
    ids=repr,
)
def test_free_text_is_learned_saved_and_not_kept(model, random, tmp_path):
    X, mood = reviews(random, 2000)
    X.loc[::50, "review"], y = None, mood + 2 * X.x > 0
    weald.save(model.set_params(random_state=0).fit(X[:1500], y[:1500]), tmp_path / "m.weald")
    loaded = weald.load(tmp_path / "m.weald")
    probabilities = loaded.predict_proba(X[1500:])
    assert roc_auc_score(y[1500:], probabilities[:, 1]) > 0.9
    np.testing.assert_array_equal(probabilities, model.predict_proba(X[1500:]))
    np.testing.assert_array_equal(probabilities[:3], loaded.predict_proba(X[1500:1503][["x", "review"]]))
    assert X.review[1].encode() not in pickle.dumps(loaded)


def test_text_features_overrules_the_guess(random):
    X, mood = reviews(random, 1200)
    X["short"] = X.review.str.replace(" ", "-")

    def read(**options):
        model = BoostedTreesRegressor(n_estimators=5, **options).fit(X, mood)
        return X.columns[model.inputs_.text_columns].tolist()

    assert (read(), read(text_features=[]), read(text_features=["short"])) == (["review"], [], ["short"])
    with pytest.raises(ValueError, match="text_features names 'x', which holds no text"):
        read(text_features=["x"])


def test_names_of_people_are_no_free_text(random):
    names = pd.Series([" ".join(row) for row in np.char.capitalize(random.choice(WORDS, (200, 3)))])
    assert is_free_text(names.str.lower()) and not is_free_text(names)


@each_regressor
def test_a_new_job_title_is_known_by_its_words(kind, random):
    rank, trade = random.randint(30, size=1500), random.randint(60, size=1500)
    X = pd.DataFrame({"title": np.char.add(np.char.add(WORDS[rank], " "), WORDS[30 + trade])})
    made, plain = scores(kind, X, rank / 4 + 3 * (trade % 3) + 0.1 * random.randn(1500), 1000)
    assert made > 0.9 and plain < 0.5


def test_a_booster_that_is_a_member_reads_the_words_with_its_own_settings(random):
    X, mood = reviews(random, 900)
    member = BoostedTreesRegressor(n_estimators=60, learning_rate=0.2)
    model = DeepForestRegressor(members=[member], max_levels=1).fit(X, mood)
    assert model.validation_score_ > 0.6 and model.members_[0][0].learning_rate == 0.2


def test_one_column_of_text_is_refused_as_no_table(random):
    X, mood = reviews(random, 40)
    with pytest.raises(ValueError, match="one column of text"):
        BoostedTreesRegressor().fit(X.review, mood)


def test_the_last_moment_of_the_year_9999_has_parts_in_any_zone():
    columns, seconds = [Column("end", DATE, zone="Europe/Berlin")], np.array([0, 1e6, 253_402_300_799])
    assert np.isfinite(learn_calendar(columns, {0: seconds}).apply(columns, lambda _: seconds)).all()
