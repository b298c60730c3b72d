import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold, TimeSeriesSplit

from weald.comparison.inputs import CrossValidation, checked_dataset

X, Y, GROUPS = np.arange(60.0)[:, None], np.arange(60) % 3, np.arange(60) // 4


def folds(parts, cv=5, repeats=1, ordered=False, task="classification"):
    """The outer splits, then the outer and inner ones together."""
    plan = CrossValidation(cv, repeats, ordered, 3, 0)
    data = checked_dataset(parts, task, plan)
    outer = plan.outer(data)
    inner = plan.inner(data, outer)
    for split, inside in zip(outer, inner, strict=True):
        assert all({*train, *test} <= set(split.train) for train, test in inside)
    return outer, outer + [split for inside in inner for split in inside]


def test_repeated_folds_are_scikit_learns():
    expected = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0).split(X, Y)
    np.testing.assert_equal([tuple(split) for split in folds((X, Y), repeats=2)[0]], list(expected))


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("options", [{}, {"repeats": 2}, {"ordered": True}, {"cv": GroupKFold(3)}])
def test_no_group_is_on_both_sides_of_any_fold(task, options):
    for train, test in folds((X, Y, GROUPS.astype(str)), task=task, **options)[1]:
        assert not set(GROUPS[train]) & set(GROUPS[test])


@pytest.mark.parametrize("options", [{"ordered": True}, {"cv": TimeSeriesSplit(3)}])
def test_time_order_holds_inside_the_folds_too(options):
    assert all(train.max() < test.min() for train, test in folds((X, Y), **options)[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [np.r_[np.zeros(57), 1, 1, 2], np.arange(60) // 2])
def test_classes_rarer_than_the_folds(y):
    assert sorted(np.concatenate([split.test for split in folds((X, y))[0]])) == list(range(60))


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_folds_that_would_leak_are_refused():
    with pytest.raises(ValueError, match="same group"):
        folds((X, Y, GROUPS), cv=KFold(4))
