import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from weald._base.holdout import HoldOut, cross_fit, join_groups, number_groups
from weald._engine.samples import Bootstrap, GroupBootstrap

SEEDS = np.arange(300)


def test_single_rows_are_drawn_as_the_plain_bootstrap_draws_them():
    assert np.array_equal(GroupBootstrap(np.arange(40)).weights(SEEDS), Bootstrap(40, 40).weights(SEEDS))


def test_a_group_is_in_or_out_as_a_whole_whatever_it_weighs():
    groups = np.arange(90) % 30
    row_weights = np.where(groups == 0, 1000.0, 0.5)
    sampler = GroupBootstrap(groups, row_weights)
    weights = sampler.weights(SEEDS)
    copies = (weights / row_weights).reshape(-1, 3, 30)
    assert (copies == copies[:, :1]).all() and (copies[:, 0].sum(axis=1) == 30).all()
    assert 0.28 < (weights[:, 0] == 0).mean() < 0.45
    assert sampler.range.unit == 0.5 and weights.sum(axis=1).max() <= sampler.range.total
    assert np.array_equal(np.bincount(sampler.rows(SEEDS[:1])[0], minlength=90), copies[0].ravel())


def test_no_tree_draws_only_weightless_rows():
    weights = GroupBootstrap(np.arange(50), np.isin(np.arange(50), [7, 20]) * 1.0).weights(SEEDS)
    assert (weights[:, [7, 20]].sum(axis=1) == 2).all() and weights.sum() == 2 * len(SEEDS)


def test_groups_may_be_text_or_mixed():
    assert number_groups(["b", "a", "b", 1, "1"], 5).tolist() == [0, 1, 0, 2, 3]


@pytest.mark.parametrize(
    ("groups", "words"), [([1, 2], "each of 3 rows"), ([1, None, 2], "row 1"), ([4, 4, 4], "two groups")]
)
def test_unusable_groups_are_refused(groups, words):
    with pytest.raises(ValueError, match=words):
        number_groups(groups, 3)


def test_folds_are_stratified_and_keep_groups_whole():
    labels, random = np.arange(60) % 2, np.random.RandomState(0)
    assert (np.bincount(HoldOut(labels).folds(3, random) * 2 + labels) == 10).all()
    folds = HoldOut(labels, np.arange(60) // 5).folds(3, random).reshape(12, 5)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [4, 4, 4]


def test_samples_are_stratified_and_spare_tiny_classes():
    labels = np.repeat([0, 1, 2, 3], [100, 10, 2, 1])
    assert np.bincount(labels, HoldOut(labels).sample(0.2, np.random.RandomState(0))).tolist() == [
        20,
        2,
        0,
        0,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_no_way_to_hold_out_parts_a_group(seed):
    random = np.random.RandomState(seed)
    holdout = HoldOut(random.randint(3, size=200), random.randint(40, size=200)).take(np.arange(150))
    firsts = np.unique(holdout.groups, return_index=True)[1][holdout.groups]
    bags = holdout.bootstrap(0.8), holdout.bootstrap(1, random.rand(150)), holdout.subsample(0.5)
    sides = [
        holdout.folds(4, random),
        holdout.sample(0.3, random),
        *(bag.weights(SEEDS[:1])[0] > 0 for bag in bags),
    ]
    for side in sides:
        assert np.array_equal(side, side[firsts]) and len(set(side)) > 1


def test_cross_fit_puts_each_prediction_in_its_row():
    folds, rows = np.array([2, 0, 1, 0, 2, 1, 1]), np.arange(7)
    models, predictions = cross_fit(folds, lambda held_out: (rows[~held_out].tolist(), rows[held_out, None]))
    assert predictions[:, 0].tolist() == rows.tolist()
    assert models == [[0, 2, 4, 5, 6], [0, 1, 3, 4], [1, 2, 3, 5, 6]]


def test_joined_groups_part_neither_grouping():
    assert join_groups(np.array([0, 0, 1, 2, 3]), np.array([0, 1, 1, 2, 2])).tolist() == [0, 0, 0, 1, 1]


def test_with_a_time_for_each_row_the_splits_are_scikit_learns():
    time = np.random.RandomState(0).permutation(103)
    ours = HoldOut(np.zeros(103, int), time=time).ordered_splits(4)
    for split, theirs in zip(ours, TimeSeriesSplit(4).split(time), strict=True):
        np.testing.assert_equal([np.sort(time[side]) for side in split], theirs)


@pytest.mark.parametrize("seed", range(10))
def test_later_rows_are_strictly_later_and_of_other_groups(seed):
    random = np.random.RandomState(seed)
    groups = np.arange(300) % 30 if seed % 2 else None
    holdout = HoldOut(np.zeros(300, int), groups, random.randint(random.choice([4, 40, 4000]), size=300))
    assert holdout.later_splits()
    for train, test in holdout.later_splits():
        assert holdout.time[train].max() < holdout.time[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_time_is_held_out_in_blocks_that_part_no_moment():
    random = np.random.RandomState(0)
    time = random.permutation(np.arange(200).repeat(3))
    holdout = HoldOut(np.zeros(600, int), time=time)
    for side in holdout.folds(5, random), holdout.bootstrap().weights(SEEDS[:1])[0]:
        by_block = side[time.argsort()].reshape(20, 30)
        assert (by_block == by_block[:, :1]).all() and np.ptp(by_block)


def test_a_class_in_one_unit_cannot_be_predicted():
    labels, groups = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 2, 2, 3])
    assert HoldOut(labels).is_predictable.tolist() == [True] * 4 + [False]
    assert HoldOut(labels, groups).is_predictable.tolist() == [True] * 2 + [False] * 3
