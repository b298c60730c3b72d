"""The model file's schema: as documented, and independent of the code's names."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import weald
from tests.io import format_1
from weald._base.estimators import Estimator
from weald._rules import FLOATS
from weald._saving import PART_TYPES, Field, fields_of
from weald.io.models import ModelFileError, container, load_with_notes
from weald.io.models.parts import part_type

PAGE = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text(encoding="utf-8")


def quoted(text):
    return set(re.findall(r"`(\w+)`", text))


def documented_fields():
    shared, tables = PAGE.partition("## Estimators")[2].split("| Type", 1)
    estimators, others = tables.partition("## Trees")[0].split("## Other parts")
    found = {"trees": quoted(" ".join(re.findall(r"^\|([^|]*)", PAGE.partition("## Trees")[2], re.M)))}
    for table, common in (estimators, quoted(shared)), (others, set()):
        for types, fields in re.findall(r"^\| (`.*?) \| (.*) \|$", table, re.M):
            found |= dict.fromkeys(quoted(types), quoted(fields) | common)
    return found


def read_header(path):
    return container.read_container(io.BytesIO(path.read_bytes()))


def rewrite(path, change):
    _, header, arrays = read_header(path)
    change(header["parts"][-1])
    with path.open("wb") as stream:
        container.write_container(stream, header, arrays)


@pytest.fixture
def path(tmp_path):
    weald.save(format_1.fitted("DeepForestClassifier"), tmp_path / "m.weald")
    return tmp_path / "m.weald"


def test_every_field_of_a_documented_type_is_documented():
    for name, fields in documented_fields().items():
        assert set(fields_of(part_type(name))) <= fields, name


def test_every_kind_of_model_is_written_in_documented_names_alone(path):
    old = load_with_notes(format_1.PATH)[1]["models"]
    models = [*old, *map(format_1.fitted, format_1.estimator_names())]
    for model in models:
        format_1.answers(model)  # nothing that predicting caches may be written
    weald.save(models[0], path, notes={"models": models})
    version, header, _ = read_header(path)
    assert version == 2
    documented = documented_fields()
    for part in header["parts"]:
        assert set(part.get("fields", ())) <= documented[part["type"]]
        assert "attributes" not in part


def test_the_kept_file_of_format_2_has_every_type_and_still_gives_its_answers():
    kept = format_1.PATH.with_name("format-2.weald")
    version, header, _ = read_header(kept)
    assert version == 2 and {part["type"] for part in header["parts"]} == set(documented_fields())
    for case in load_with_notes(kept)[1]["cases"]:
        rows = case["rows"] or format_1.rows_for(case["model"])
        for method, expected in case["answers"].items():
            answer = getattr(case["model"], method)(rows)
            if expected.dtype.kind == "f":  # a network's float32 sums may differ between machines
                np.testing.assert_allclose(answer, expected, rtol=1e-5)
            else:
                np.testing.assert_array_equal(answer, expected)


def test_models_of_format_1_keep_their_bits_when_saved_again(path):
    old = load_with_notes(format_1.PATH)[1]["models"]
    weald.save(old[0], path, notes={"models": old})
    for before, after in zip(old, load_with_notes(path)[1]["models"], strict=True):
        np.testing.assert_array_equal(format_1.answers(after), format_1.answers(before), strict=True)


def test_a_deep_forest_of_format_1_shows_its_members():
    models = load_with_notes(format_1.PATH)[1]["models"]
    deep = next(each for each in models if isinstance(each, weald.DeepForestRegressor))
    first = deep.leaderboard_.query("level == 1")
    assert first["member"].tolist() == ["forest", "rotated", "discriminant", "forest", "kernel", "boosted"]
    X = format_1.table()[0]
    blended = first["weight"] @ np.array([member.predict(X) for member in deep.members_[0]])
    np.testing.assert_allclose(blended, next(deep.staged_predict(X)))


def test_a_class_and_its_attributes_can_be_renamed(path, monkeypatch):
    monkeypatch.setattr("weald._saving.PART_TYPES", types := dict(PART_TYPES))
    monkeypatch.setattr("weald.io.models.parts.PART_TYPES", types)

    @dataclass(repr=False)
    class Before(Estimator, saved_as="mean"):
        saved_fields: ClassVar = {"mean": Field("mean_", FLOATS)}

    model = Before()
    model.mean_, model.n_features_in_ = np.ones(2), 2
    weald.save(model, path)
    del types["mean"]

    @dataclass(repr=False)
    class After(Estimator, saved_as="mean"):
        saved_fields: ClassVar = {"mean": Field("_centre", FLOATS)}

    assert vars(loaded := weald.load(path)).keys() == {"_centre", "n_features_in_"} and type(loaded) is After


def test_what_a_user_sets_on_an_estimator_is_kept(path):
    scanner = format_1.fitted("MultiGrainedScanner").set_output(transform="pandas")
    scanner.cutoff_ = 0.3
    weald.save(scanner, path)
    assert weald.load(path).cutoff_ == 0.3 and hasattr(format_1.answers(weald.load(path)), "columns")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda part: part.update(type="oak"), "'oak'.*Upgrade"),
        (lambda part: part["fields"].update(age=3), "'age'.*Upgrade"),
        (lambda part: part["parameters"].update(age=3), "'age'.*Upgrade"),
        (lambda part: part["fields"].pop("levels"), "has no levels"),
        (lambda part: part["fields"].update(n_columns="4"), "n_columns of a deep_forest_classifier must be"),
        (lambda part: part.update(attributes={"_levels": []}), "bad attribute"),
        (lambda part: part.update(attributes={"predict": 1}), "bad attribute"),
    ],
)
def test_what_is_not_in_the_schema_is_refused(change, message, path):
    rewrite(path, change)
    with pytest.raises(ModelFileError, match=message):
        weald.load(path)


def test_a_parameter_that_is_newer_than_the_file_gets_its_default(path):
    rewrite(path, lambda part: part["parameters"].pop("n_trees"))
    assert weald.load(path).n_trees == "auto"
