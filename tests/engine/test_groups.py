import numpy as np
import pytest

from weald._engine.groups import GroupBootstrap, number_groups
from weald._engine.samples import Bootstrap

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
