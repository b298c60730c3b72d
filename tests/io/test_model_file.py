import copy
import io
import json
import pickle
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.datasets import make_classification

import weald
from tests.io import format_1
from tests.parity.oracle import TREE_ARRAYS
from weald.io.models import ModelFileError, UnsavableError, container, load_with_notes

X, LABELS, NUMBERS = format_1.table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.weald"


def reloaded(model, path):
    weald.save(model, path)
    return weald.load(path)


@pytest.mark.parametrize("name", format_1.estimator_names())
def test_every_public_estimator_comes_back(name, path):
    model = format_1.fitted(name)
    loaded = reloaded(model, path)
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    assert_array_equal(format_1.answers(loaded), format_1.answers(model), strict=True)
    assert repr(reloaded(type(model)(), path)) == repr(type(model)())


@pytest.mark.filterwarnings("ignore:Some inputs")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (weald.RandomForestClassifier(5, oob_score=True, max_depth=2), LABELS),
        (
            weald.RandomForestClassifier(5, criterion="entropy", class_weight={"a": 0.3}),
            LABELS.astype(object),
        ),
        (weald.RandomForestClassifier(5, random_state=np.random.RandomState(1)), np.zeros(60)),
        (weald.ExtraTreesClassifier(5, max_leaf_nodes=6), np.c_[NUMBERS > 5, NUMBERS // 4].astype(int)),
        (weald.RandomForestRegressor(5, ccp_alpha=0.01, max_samples=0.5), np.c_[NUMBERS, -NUMBERS]),
    ],
)
@pytest.mark.parametrize("at_once", [1, 50, 10**5])
def test_forests_keep_every_bit(model, y, path, at_once, monkeypatch):
    monkeypatch.setattr("weald.io.models.trees._NODES_AT_ONCE", at_once)
    loaded = reloaded(model.fit(X, y), path)
    assert_array_equal(loaded.ensemble_.trees.nodes, model.ensemble_.trees.nodes, strict=True)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    for name in ("feature_importances_", "estimators_samples_", "oob_decision_function_"):
        assert_array_equal(getattr(loaded, name, 0), getattr(model, name, 0))
    for ours, theirs in zip(loaded, model, strict=True):
        for name in TREE_ARRAYS:
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), strict=True)


def test_long_links_come_back(path):
    X = csr_array(np.random.default_rng(0).random((600, 300)))
    X.resize(600, 2**20)
    tree = weald.ExtraTreeRegressor(max_features=1, random_state=0).fit(X, np.arange(600))
    assert tree.ensemble_.trees.nodes["link"].dtype == np.int64
    assert_array_equal(reloaded(tree, path).ensemble_.trees.nodes, tree.ensemble_.trees.nodes, strict=True)


def test_a_loaded_forest_goes_on_growing(path):
    loaded = reloaded(weald.RandomForestClassifier(3, random_state=0, warm_start=True).fit(X, LABELS), path)
    whole = weald.RandomForestClassifier(6, random_state=0).fit(X, LABELS)
    assert_array_equal(loaded.set_params(n_estimators=6).fit(X, LABELS).apply(X), whole.apply(X))


def test_plain_values_keep_their_types(path):
    arrays = [np.zeros(10**6), np.arange(6.0).reshape(2, 3).T, np.arange(10**6)[::3], np.array(["é", ""])]
    plain = {1: (2.5, -np.inf), "": [None, True, np.float32(0.1), np.str_("x"), 10**30, "\ud800"]}
    weald.save(weald.DecisionTreeClassifier(), path, notes={"arrays": arrays, "plain": plain})
    notes = load_with_notes(path)[1]
    assert repr(notes["plain"]) == repr(plain)
    for ours, theirs in zip(notes["arrays"], arrays, strict=True):
        assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.fnc == theirs.flags.fnc


def test_the_kept_file_of_format_1_still_gives_its_answers():
    notes = load_with_notes(format_1.PATH)[1]
    assert len(notes["models"]) == 17
    for model, expected in zip(notes["models"], notes["answers"], strict=True):
        assert_allclose(format_1.answers(model), expected, rtol=1e-12)  # exp may differ between machines


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_two_classes_of_continuous_data_take_a_tenth_of_the_pickle(name, path):
    X, y = make_classification(3000, flip_y=0.1, random_state=0)
    weald.save(getattr(weald, name)(20, random_state=0).fit(X, y), path)
    theirs = getattr(ensemble, name)(20, random_state=0).fit(X, y)
    assert 10 * path.stat().st_size <= len(pickle.dumps(theirs))


def test_foreign_parts_are_refused_by_name_and_the_old_file_stays(path):
    class Mine(weald.RandomForestClassifier):
        pass

    path.write_text("old")
    for model, message in [
        (weald.RandomForestClassifier(oob_score=len), r"model\.oob_score is the function len"),
        (ensemble.RandomForestClassifier(), r"model is a sklearn\."),
        (Mine(), "Mine"),
        (str(path), "not a str"),
    ]:
        with pytest.raises(UnsavableError, match=message):
            weald.save(model, path)
    assert path.read_text() == "old"


def test_an_interrupted_write_leaves_the_old_file(path, monkeypatch):
    def fail(stream, *_):
        stream.write(b"half")
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr("weald.io.models.write_container", fail)
    with pytest.raises(KeyboardInterrupt):
        weald.save(weald.DecisionTreeClassifier(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_other_files_are_named_for_what_they_are(path):
    later = container.PREAMBLE.pack(container.MAGIC, container.FORMAT + 1, 0) + bytes(9)
    for content, message in [(b"", "not a weald model"), (pickle.dumps(1), "pickle"), (later, "Upgrade")]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=f"m.weald: .*{message}"):
            weald.load(path)


@pytest.fixture(params=["RandomForestClassifier", "ExtraTreesRegressor", "BaggingClassifier"])
def content(request, path):
    weald.save(format_1.fitted(request.param), path)
    return path.read_bytes()


def test_any_cut_or_flipped_byte_is_noticed(content, path):
    for at in [*range(30), *range(30, len(content), 37), len(content) - 1]:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                weald.load(path)


def assert_walkable(trees):
    """A naive twin of the reader's checks: visit every node as a kernel would."""
    bits = trees.n_features.bit_length() + 1
    for tree in trees:
        waiting, seen = [0], []
        while waiting:
            seen.append(waiting.pop())
            value, link = tree.nodes[seen[-1]].tolist()
            ahead, column = link >> bits, link % 2 ** (bits - 1)
            waiting += [seen[-1] + ahead, seen[-1] + ahead + 1] if ahead else []
            assert 0 < column <= trees.n_features if ahead else column == 0
            assert ahead or -trees.value_width <= value < len(tree.values)
        assert sorted(seen) == list(range(len(tree.nodes)))
    assert len(trees.category_places) == len(trees) * trees.category_starts[-1]


def is_refused(path):
    """Whatever loads must be safe to use."""
    try:
        model = weald.load(path)
    except ModelFileError:
        return True
    if hasattr(model, "ensemble_"):
        assert_walkable(model.ensemble_.trees)
    if hasattr(model, "ensemble_") and not hasattr(model, "estimators_features_"):
        with np.errstate(all="ignore"):
            assert model.feature_importances_.shape == (X.shape[1],)
    return False


def test_fuzzed_arrays_under_a_good_checksum(content, path):
    _, header, arrays = container.read_container(io.BytesIO(content))
    random, n_refused = np.random.default_rng(0), 0
    for trial in range(800):
        changed, which = list(arrays), trial % len(arrays)
        array, how = arrays[which].copy(), random.integers(6)
        if how < 3 and array.size:
            raw = array.reshape(-1).view(np.uint8)
            raw[random.integers(len(raw))] ^= 1 << random.integers(8)
        else:
            array = [np.ravel(array)[:-1], np.ones_like(array, np.int16), array[None]][how % 3]
        changed[which] = array
        with path.open("wb") as stream:
            container.write_container(stream, header, changed)
        n_refused += is_refused(path)
    assert n_refused > 300


def places_in(value):
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def test_fuzzed_headers_under_a_good_checksum(content, path):
    start = container.PREAMBLE.size
    end = start + container.PREAMBLE.unpack(content[:start])[2]
    header, n_refused = json.loads(content[start:end]), 0
    wrong = [None, -1, 0, 3, 2**39, 2**70, 0.5, "O", "os:system", [], {}, {"array": 1}, {"part": 0}]
    random = np.random.default_rng(0)
    for holder, key in list(places_in(header)) * 2:
        kept, holder[key] = holder[key], copy.copy(wrong[random.integers(len(wrong))])
        text, holder[key] = json.dumps(header).encode(), kept
        body = container.PREAMBLE.pack(container.MAGIC, container.FORMAT, len(text)) + text + content[end:-4]
        path.write_bytes(body + container.CHECKSUM.pack(zlib.crc32(body)))
        n_refused += is_refused(path)
    assert n_refused > 300


def test_an_estimators_own_check_is_heard(path, monkeypatch):
    def check(self):
        raise ValueError("three weights for four trees")

    monkeypatch.setattr(weald.ExtraTreeRegressor, "check_fields", check)
    with pytest.raises(ModelFileError, match="three weights"):
        reloaded(weald.ExtraTreeRegressor().fit(X, NUMBERS), path)
