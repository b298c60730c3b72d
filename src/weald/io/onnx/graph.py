"""Building an ONNX graph, one operator at a time. A value is known by its name."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from weald._engine.buffers import Array
from weald._version import __version__

Value = str
_OPSET, _ML_OPSET, _IR_VERSION = 20, 3, 9
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_LISTS = {"f": (AttributeProto.FLOATS, "floats"), "i": (AttributeProto.INTS, "ints")}


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype is str else dtype))


def _attribute(name: str, value: Any) -> AttributeProto:
    """onnx's own helper would look at each of a forest's million numbers."""
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    kind, field = _LISTS.get(value.dtype.kind, (AttributeProto.STRINGS, "strings"))
    return AttributeProto(name=name, type=kind, **{field: value.tolist()})


class Graph:
    def __init__(self, taken: Iterable[str]) -> None:
        """No inner value gets a name that is `taken`."""
        self._model, self._count = helper.make_model(helper.make_graph([], "weald", [], [])), 0
        self._graph, self._prefix, taken = self._model.graph, "_", list(taken)
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def _new_name(self) -> Value:
        self._count += 1
        return f"{self._prefix}{self._count}"

    def input(self, name: str, dtype: Any) -> Value:
        self._graph.input.append(helper.make_tensor_value_info(name, _element_type(dtype), ["N", 1]))
        return name

    def output(self, name: str, value: Value, dtype: Any, *widths: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _element_type(dtype), ["N", *widths]))

    def constant(self, value: Any) -> Value:
        """A Python float is a double, and an int has 64 bits."""
        array = np.asarray(value, np.int64 if isinstance(value, int) else None)
        name = self._new_name()
        self._graph.initializer.append(
            numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)
        )
        return name

    def apply(
        self, operator: str, *inputs: Any, n_outputs: int = 1, name: str = "", **attributes: Any
    ) -> Value:
        """Its first output. An input that is no `Value` becomes a constant."""
        names = [each if type(each) is Value else self.constant(each) for each in inputs]
        node = self._graph.node.add(
            op_type=operator, input=names, output=[self._new_name() for _ in range(n_outputs)]
        )
        node.name = name
        node.domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node.attribute.extend(_attribute(key, value) for key, value in attributes.items())
        return node.output[0]

    def cast(self, value: Value, dtype: Any, name: str = "") -> Value:
        """A runtime shows the name if the cast fails."""
        return self.apply("Cast", value, name=name, to=_element_type(dtype))

    def columns(self, table: Value, first: int, last: int) -> Value:
        return self.apply("Slice", table, *np.array([[first], [last], [1]], np.int64))

    def look_up(self, value: Value, keys: Array, default: int) -> Value:
        """Each cell's place among the keys, which are text, float32 or integers."""
        if not len(keys):
            return self.apply("Expand", default, self.apply("Shape", value))
        kind = {"f": "floats", "i": "int64s"}.get(keys.dtype.kind, "strings")
        keys = np.array([each.encode() for each in keys.tolist()], object) if kind == "strings" else keys
        mapping: dict[str, Any] = {
            f"keys_{kind}": keys,
            "values_int64s": np.arange(len(keys), dtype=np.int64),
        }
        return self.apply("LabelEncoder", value, default_int64=default, **mapping)

    def rows_of(self, table: Array, places: Value) -> Value:
        """[N, the table's width], for places that are [N, 1]."""
        return self.apply("GatherND", table, places)

    def finished(self) -> onnx.ModelProto:
        model = self._model
        model.ir_version, model.producer_name, model.producer_version = _IR_VERSION, "weald", __version__
        del model.opset_import[:]
        model.opset_import.extend(
            [helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)]
        )
        return model
