"""Python values as JSON. Whatever JSON lacks is an object with one key, which names its type."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from weald._engine.buffers import Array
from weald._engine.trees import Trees
from weald.io.models import cascades as _registers_cascade_checks  # noqa: F401
from weald.io.models.checks import check_loaded
from weald.io.models.classes import class_named, name_of
from weald.io.models.container import PLAIN_DTYPE
from weald.io.models.errors import UnsavableError, require
from weald.io.models.trees import trees_from_state, trees_state

_TWISTER_WORDS = 624


class Encoder:
    """Collects arrays and objects in two lists, so that what several parts share is stored once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.objects: list[dict[str, Any]] = []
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
            encode = self._encode_array if hasattr(kind, "__array__") else self._encode_object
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

    def _encode_object(self, value: Any, place: str) -> Any:
        name = name_of(type(value))
        if name is None:
            kind = type(value)
            what = f"a {kind.__module__}.{kind.__qualname__}"
            raise _refusal(place, f"the function {value.__name__}" if inspect.isroutine(value) else what)
        state = {key: self.encode(part, f"{place}.{key}") for key, part in _state_of(value).items()}
        self.objects.append({"class": name, "state": state})
        return {"object": len(self.objects) - 1}


def _refusal(place: str, what: str) -> UnsavableError:
    return UnsavableError(
        f"{place} is {what}. A model file holds only weald's own estimators and plain data; "
        "use pickle for this model."
    )


def _state_of(value: Any) -> dict[str, Any]:
    if isinstance(value, Trees):
        return trees_state(value)
    if isinstance(value, BaseEstimator):
        return getattr(value, "_state_to_save", value.__getstate__)()
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


class Decoder:
    """An object can refer only to earlier ones, so each is whole and checked before anything holds it."""

    def __init__(self, objects: list[dict[str, Any]], arrays: list[Array]) -> None:
        built: list[Any] = []
        self._readers: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "tuple": lambda items: tuple(self.decode(items)),
            "dict": lambda pairs: dict(self.decode(pairs)),
            "scalar": lambda array: self.decode(array)[()],
            "random_state": lambda numbers: _random_state(*self.decode(numbers)),
            "object_array": lambda parts: _object_array(*self.decode(parts)),
            "array": arrays.__getitem__,
            "object": built.__getitem__,
        }
        for entry in objects:
            state = {key: self.decode(part) for key, part in entry["state"].items()}
            built.append(_rebuilt(class_named(entry["class"]), state))
            check_loaded(built[-1])

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if isinstance(value, dict):
            ((tag, content),) = value.items()
            return self._readers[tag](content)
        return value


def _object_array(shape: list[int], items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _random_state(words: Array, position: int, has_gauss: int, gauss: float) -> np.random.RandomState:
    require(words.shape == (_TWISTER_WORDS,) and 0 <= position <= _TWISTER_WORDS, "a bad random state")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", words, position, has_gauss, gauss))
    return random


def _rebuilt(cls: type, state: dict[str, Any]) -> Any:
    if cls is Trees:
        return trees_from_state(**state)
    if not issubclass(cls, BaseEstimator):
        return cls(**state)
    # A parameter that is newer than the file gets its default.
    parameters = inspect.signature(cls).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    estimator: Any = object.__new__(cls)
    estimator.__setstate__(defaults | state)
    return estimator
