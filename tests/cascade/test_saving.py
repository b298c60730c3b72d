import io

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import weald
from weald.io.models import ModelFileError, UnsavableError, container

RANDOM = np.random.RandomState(0)
X = pd.DataFrame({"size": RANDOM.randn(150), "town": RANDOM.choice(list("abcd"), 150)})
NUMBERS = X["size"] + (X.town == "b") + RANDOM.randn(150) / 2
LABELS = np.where(NUMBERS > 0, "yes", "no")
IMAGES = RANDOM.rand(150, 5, 6)
SMALL = {"members": ["random", "extra"], "n_trees": 4, "max_levels": 2, "patience": None, "random_state": 0}


def fitted(name):
    if name == "scanner":
        return weald.MultiGrainedScanner(n_trees=3, windows=[2, 3], random_state=0).fit(IMAGES, LABELS)
    if name == "regressor":
        return weald.DeepForestRegressor(**SMALL | {"members": [weald.ExtraTreesRegressor(3)]}).fit(
            X, NUMBERS
        )
    options = {"screening": "auto", "row_weights": "1-p", "exit_threshold": 1, "cv": 3}
    return weald.DeepForestClassifier(**SMALL | options).fit(X, LABELS)


def answers(model):
    if hasattr(model, "transform"):
        return model.transform(np.r_[IMAGES[:20], 1 - IMAGES[:20]])
    return getattr(model, "predict_proba", model.predict)(X)


each_model = pytest.mark.parametrize("name", ["classifier", "regressor", "scanner"])


@each_model
def test_every_bit_is_kept(name, tmp_path):
    weald.save(model := fitted(name), tmp_path / "m.weald")
    loaded = weald.load(tmp_path / "m.weald")
    np.testing.assert_array_equal(answers(loaded), answers(model), strict=True)
    assert repr(loaded) == repr(model)


@each_model
def test_an_array_cut_short_is_refused_or_harmless(name, tmp_path):
    weald.save(model := fitted(name), path := tmp_path / "m.weald")
    _, header, arrays = container.read_container(io.BytesIO(path.read_bytes()))
    for which, array in enumerate(arrays):
        changed = [*arrays[:which], array[: len(array) // 2], *arrays[which + 1 :]]
        with path.open("wb") as stream:
            container.write_container(stream, header, changed)
        try:
            loaded = weald.load(path)
        except ModelFileError:
            continue
        np.testing.assert_array_equal(answers(loaded), answers(model))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("classifier", lambda model: model._levels.reverse(), "does not fit its columns"),
        ("classifier", lambda model: setattr(model, "level_rows_", model.level_rows_[1:]), "scores disagree"),
        (
            "classifier",
            lambda model: vars(model._levels[0].early_exit).update(row_weights="p"),
            "row_weights of",
        ),
        ("regressor", lambda model: setattr(model, "n_outputs_", 2), "bad held-out predictions"),
        ("scanner", lambda model: setattr(model._grains[0], "strides", (9, 9)), "out of bounds"),
        ("scanner", lambda model: model._forests.reverse(), "does not fit its columns"),
    ],
)
def test_parts_that_disagree_are_refused(name, damage, message, tmp_path):
    damage(model := fitted(name))
    weald.save(model, tmp_path / "m.weald")
    with pytest.raises(ModelFileError, match=message):
        weald.load(tmp_path / "m.weald")


def test_a_foreign_member_is_refused_by_name(tmp_path):
    model = weald.DeepForestClassifier(members=[LogisticRegression()], max_levels=1).fit(X, LABELS)
    with pytest.raises(UnsavableError, match=r"members\[0\] is a sklearn"):
        weald.save(model, tmp_path / "m.weald")
