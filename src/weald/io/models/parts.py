"""A model as JSON: a list of parts, whose fields hold values. What JSON lacks is an object with one key."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from weald._engine.buffers import Array
from weald._engine.trees import Trees
from weald._importing import imported
from weald._saving import PART_TYPES, ModelFileError, Saveable, fields_of, require
from weald.io.models.container import PLAIN_DTYPE
from weald.io.models.trees import StoredTrees

Values = Mapping[str, Any]
_NONE: Values = {}
_SECTIONS = ("fields", "parameters", "attributes")  # of a part
_TWISTER_WORDS = 624
# Each defines its parts. A module is loaded only for a file that needs it.
_ESTIMATOR_MODULES = (
    "weald.forest.conversion",
    "weald.boosting.estimators",
    "weald.weighting.estimator",
    "weald.scanning.scanner",
)


class UnsavableError(TypeError):
    """A model holds something that is not plain data."""


class Encoder:
    """Collects arrays and parts in two lists, so that what several parts share is stored once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.parts: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # holds on to each value, or its id could be reused

    def encode(self, value: Any, place: str) -> Any:
        """`place` says where in the model the value is, for messages."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind in (list, tuple, range):
            items = [self.encode(item, f"{place}[{index}]") for index, item in enumerate(value)]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            pairs = value.items()
            return {"dict": [[self.encode(k, place), self.encode(v, f"{place}[{k!r}]")] for k, v in pairs]}
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.asarray(value), place)}
        if kind is np.random.RandomState and (state := value.get_state(False))["bit_generator"] == "MT19937":
            numbers = state["state"]["key"], state["state"]["pos"], state["has_gauss"], state["gauss"]
            return {"random_state": self.encode(list(numbers), place)}
        if id(value) not in self._seen:
            encode = self._encode_array if hasattr(kind, "__array__") else self._encode_part
            self._seen[id(value)] = value, encode(value, place)
        return self._seen[id(value)][1]

    def _encode_array(self, value: Any, place: str) -> Any:
        array = np.asarray(value)
        if array.dtype.kind in "OT":
            return {"object_array": [list(array.shape), self.encode(array.ravel().tolist(), place)]}
        if not PLAIN_DTYPE.fullmatch(array.dtype.newbyteorder("<").str):
            raise _refusal(place, f"an array of {array.dtype}")
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}

    def _encode_part(self, value: Any, place: str) -> Any:
        part = StoredTrees.of(value) if isinstance(value, Trees) else value
        kind = type(part)
        name = next((name for name, each in PART_TYPES.items() if each is kind), None)
        if name is None:
            what = f"a {kind.__module__}.{kind.__qualname__}"
            what = f"the function {part.__name__}" if inspect.isroutine(part) else what
            raise _refusal(place, what)
        state = dict(part.saved_state())
        entry: dict[str, Any] = {"type": name}

        def take(section: str, attributes: dict[str, str]) -> None:
            present = {key: each for key, each in attributes.items() if each in state}
            if present:
                entry[section] = {
                    key: self.encode(state.pop(each), f"{place}.{each}") for key, each in present.items()
                }

        take("parameters", {each: each for each in _parameters(kind)})
        take("fields", {key: field.attribute for key, field in fields_of(kind).items()})
        if isinstance(part, BaseEstimator):  # whatever its user has set on it
            take("attributes", {each: each for each in state})
        self.parts.append(entry)
        return {"part": len(self.parts) - 1}


def _refusal(place: str, what: str) -> UnsavableError:
    return UnsavableError(
        f"{place} is {what}. A model file holds only weald's own estimators and plain data; "
        "use pickle for this model."
    )


class Decoder:
    """A part can refer only to earlier ones, so each is whole and checked before anything holds it."""

    def __init__(self, arrays: list[Array], tag: str = "part") -> None:
        self.parts: list[Any] = []
        self._readers: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(self.decode(items)),
            "dict": lambda pairs: dict(self.decode(pairs)),
            "scalar": lambda array: self.decode(array)[()],
            "random_state": lambda numbers: _random_state(*self.decode(numbers)),
            "object_array": lambda parts: _object_array(*self.decode(parts)),
            "array": arrays.__getitem__,
            tag: self.parts.__getitem__,
        }

    def decode_each(self, named: dict[str, Any]) -> dict[str, Any]:
        return {key: self.decode(value) for key, value in named.items()}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if isinstance(value, dict):
            ((tag, content),) = value.items()
            return self._readers[tag](content)
        return value


def read_parts(header: dict[str, Any], arrays: list[Array]) -> Decoder:
    decoder = Decoder(arrays)
    for entry in header["parts"]:
        sections = (decoder.decode_each(entry.get(each, {})) for each in _SECTIONS)
        decoder.parts.append(build_part(entry["type"], *sections))
    return decoder


def _object_array(shape: list[int], items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _random_state(words: Array, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    require(words.shape == (_TWISTER_WORDS,) and 0 <= position <= _TWISTER_WORDS, "a bad random state")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", words, position, has_gauss, gauss))
    return random


def _parameters(kind: type) -> dict[str, Any]:
    """An estimator's, with their defaults."""
    parameters = inspect.signature(kind).parameters if issubclass(kind, BaseEstimator) else {}
    return {name: each.default for name, each in parameters.items()}


def _too_new(what: str) -> ModelFileError:
    return ModelFileError(f"the model holds {what}, which this weald does not know. Upgrade weald.")


def part_type(name: str) -> type[Saveable]:
    for module in _ESTIMATOR_MODULES:
        if name not in PART_TYPES:
            imported(module)
    if name not in PART_TYPES:
        raise _too_new(f"a {name!r}")
    return PART_TYPES[name]


def build_part(name: str, fields: Values, parameters: Values = _NONE, attributes: Values = _NONE) -> Any:
    """The checked part. A parameter that is newer than the file gets its default."""
    kind = part_type(name)
    known, defaults = fields_of(kind), _parameters(kind)
    if unknown := (fields.keys() - known.keys()) | (parameters.keys() - defaults.keys()):
        raise _too_new(f"a {name} with {min(unknown)!r}")
    taken = {field.attribute for field in known.values()}
    require(not any(each in taken or hasattr(kind, each) for each in attributes), "a bad attribute")
    part = object.__new__(kind)
    part.__dict__.update({**attributes, **defaults, **parameters})
    if issubclass(kind, BaseEstimator) and not fields:
        return part  # it is not fitted
    for key, field in known.items():
        if key in fields:
            require(field.rule.allows(fields[key]), f"the {key} of a {name} must be {field.rule.words}")
            part.__dict__[field.attribute] = fields[key]
        else:
            require(field.optional, f"a {name} has no {key}")
    part.check_fields()
    return part.unpacked() if isinstance(part, StoredTrees) else part
