import inspect

import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.forest.tables import NAMES, TREES, own_type, small
from tests.parity.oracle import namesake


def failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    return {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_checks_fail_only_where_they_fail_for_scikit_learn(name):
    ours = failures(small(name))
    if ours:
        theirs = failures(namesake(name)(random_state=0, **{} if name in TREES else {"n_estimators": 5}))
        assert not {check: error for check, error in ours.items() if check not in theirs}


@pytest.mark.parametrize("name", NAMES)
def test_parameters_are_scikit_learns(name):
    ours, theirs = (dict(inspect.signature(kind(name)).parameters) for kind in (own_type, namesake))
    assert set(ours) - set(theirs) <= {"categorical_features", "match_sklearn"}
    for key, parameter in theirs.items():
        assert (ours[key].default, ours[key].kind) == (parameter.default, parameter.kind), key
