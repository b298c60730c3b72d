import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from benchmarks import awkward
from weald._base.estimators import TableReader
from weald._base.weights import truncated
from weald._engine.targets import Targets


@pytest.fixture
def random():
    return np.random.default_rng(0)


def ties_of(X, y, groups=None, time=None):
    return TableReader().ties(X, y, y.dtype.kind != "f", groups, time)[0]


def ties_in(case):
    return ties_of(case.X, case.y)


@pytest.mark.parametrize("name", ["every_row_twice", "bad_join", "copies_with_row_numbers", "oversampled"])
def test_copies_that_will_not_recur_stay_together_and_count_once(name, random):
    case = awkward.CASES[name](random)
    ties = ties_in(case)
    assert ties.basis == "random_rows"
    assert (case.X.groupby(ties.units)["x0"].nunique() == 1).all()
    assert len(set(ties.units)) == np.count_nonzero(ties.copies.counts) == 800


def test_copies_are_found_in_a_sparse_table(random):
    case = awkward.bad_join(random)
    assert len(set(ties_of(sparse.csc_array(case.X.to_numpy()), case.y).units)) == 800


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("noisy", [False, True])
def test_rows_that_recur_by_chance_are_not_tied(one_hot, noisy, random):
    case = awkward.coarse_columns(random)
    y = case.y if noisy else (case.X.sum(axis=1) > 5).to_numpy()
    assert ties_of(pd.get_dummies(case.X.astype(str)) if one_hot else case.X, y).are_none


def test_a_coarse_table_that_is_repeated_keeps_its_own_recurrences(random):
    ties = ties_in(awkward.coarse_columns(random).rows(np.tile(np.arange(1000), 3)))
    assert np.bincount(ties.units).tolist() == [3] * 1000


@pytest.mark.parametrize("how", ["twice but for a row", "one to four times"])
def test_uneven_copies_are_found_among_coarse_columns(how, random):
    X, y = random.integers(3, size=(900, 7)), random.integers(2, size=900)
    rows = (
        np.arange(900).repeat(2)[1:] if "twice" in how else np.arange(900).repeat(random.integers(1, 5, 900))
    )
    assert len(set(ties_of(X[rows], y[rows]).units)) <= 900


def test_a_product_that_fixes_the_class_stays_a_category(random):
    product = random.integers(200, size=3000)
    assert ties_of(awkward.columns(random, 3000).assign(product_id=product), product % 5).are_none


def test_an_oversampled_class_is_found_among_coarse_columns(random):
    X, y = random.integers(3, size=(1500, 7)), (random.random(1500) < 0.1) * 1
    rows = np.r_[np.arange(1500), np.flatnonzero(y).repeat(4)]
    assert ties_of(X, y).are_none
    assert ties_of(X[rows], y[rows]).copies is not None


def test_a_blank_form_and_a_tiny_truth_table_are_no_copies(random):
    X = np.r_[random.normal(size=(300, 4)), np.zeros((200, 4))]
    assert ties_of(X, X[:, 0] > 0).are_none
    assert ties_of(np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (25, 1)), np.tile([0, 1, 1, 0], 25)).are_none


@pytest.mark.parametrize("name", ["customer_id", "Subject", "ref", "loanId"])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_an_identifier_whose_rows_go_together_is_found(name, as_numbers, random):
    case = awkward.customers(random, name).rows(random.permutation(2400))
    numbers = case.X[name].str[1:].astype(int)
    ties = ties_of(case.X.assign(**{name: numbers + 10**12}) if as_numbers else case.X, case.y)
    assert ties.basis == "new_groups"
    assert len(set(zip(ties.groups, numbers, strict=True))) == ties.groups.max() + 1 == 400
    assert "pass groups=False" in ties.findings()[0]


def test_a_number_that_only_happens_to_identify_stays_an_input(random):
    ties = ties_in(awkward.customers_without_identifier(random))
    assert (ties.basis, ties.identifier) == ("new_groups", None)


def test_identifiers_and_dates_that_tie_nothing_are_let_be(random):
    case = awkward.unrelated_date(random)
    X = case.X.assign(customer_id=random.integers(200, size=1500), id=np.arange(1500))
    assert ties_of(X, case.y).are_none
    assert ties_in(awkward.stores_as_a_category(random)).are_none
    age = (case.X["date"].dt.dayofyear / 30).to_numpy()
    assert ties_of(case.X, case.y + age).are_none
    rounded = (
        pd.DataFrame({"size": case.X["x0"].round(1)}).eval("twice = 2 * size").assign(third=case.X["x0"])
    )
    assert ties_of(rounded, case.X["x0"].to_numpy()).groups is None


@pytest.mark.parametrize("order", ["rising", "falling", "by shop", "roughly"])
def test_a_date_that_rows_are_sorted_by_is_found(order, random):
    case, rows = awkward.sorted_by_an_unrelated_date(random), np.arange(1500)
    orders = {"rising": rows, "falling": rows[::-1], "by shop": rows.reshape(-1, 10).T.ravel()}
    rows = orders.get(order, np.argsort(rows + 20 * random.normal(size=1500)))
    ties = ties_in(case.rows(rows))
    assert (ties.basis, ties.time_column, ties.time.tolist()) == ("later_rows", "date", rows.tolist())


def test_a_date_whose_neighbours_go_together_is_found_in_a_shuffled_table(random):
    assert ties_in(awkward.drifting_level_shuffled(random)).basis == "later_rows"


def test_groups_that_last_through_time_are_not_held_out(random):
    case = awkward.patients(random)
    assert ties_in(case).basis == "new_groups"
    assert ties_of(case.X, case.y, time=np.arange(1600) % 8).groups is None


def test_false_overrules_and_names_or_values_are_taken(random):
    case = awkward.customers(random)
    X = awkward.dated(case.X)
    assert ties_of(X, case.y, False, False).are_none
    for table in X, pl.from_pandas(X):
        named = ties_of(table, case.y, "Customer ID", "date")
        given = ties_of(table, case.y, table["customer_id"], list(X["date"].astype(str)))
        np.testing.assert_equal((named.groups, named.time), (given.groups, given.time))
        assert named.findings() == given.findings() == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"groups": "custmer_id"}, "groups: there is no column 'custmer_id'. Did you mean"),
        ({"groups": True}, "groups must be the name of a column"),
        ({"time": "customer_id"}, "time must hold dates, numbers or ordered categories"),
        ({"time": [1, 2]}, "for each of 2400 rows"),
        ({"time": np.ones(2400)}, "same value in every row"),
    ],
)
def test_unusable_ties_are_refused(arguments, words, random):
    case = awkward.customers(random)
    with pytest.raises(ValueError, match=words):
        ties_of(case.X, case.y, **arguments)


def test_only_a_few_dominant_weights_are_cut(random):
    labels = (np.arange(800) < 10) * 1
    targets, amounts = Targets.classes(labels, 2), Targets.numbers(np.zeros(800))
    for weights in random.random(800), np.where(np.arange(800) < 40, 1, 1e-6):
        np.testing.assert_array_equal(truncated(weights, amounts), weights)
    np.testing.assert_array_equal(truncated(1 + 99.0 * labels, targets), 1 + 99.0 * labels)
    cut = truncated(random.lognormal(sigma=4, size=800), targets)
    assert cut.sum() ** 2 / (cut**2).sum() > 200
    assert 2 < truncated(np.r_[1e9, np.ones(799)], amounts)[0] < 50
    assert truncated(np.r_[1e9, np.ones(39), np.full(760, 1e-6)], amounts)[:40].tolist() == [1] * 40
