"""Lanes: sixteen numbers computed at once, as LLVM vectors, on whatever vector unit the processor has.

Arithmetic and comparisons work as on NumPy arrays, with one rule: a scalar takes the lanes' type, and two
lanes must have the same. Each lane is rounded exactly as the scalar operation would be.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model, type_callable

from weald._kernels.toolkit.jit import llvm_call, primitive
from weald._kernels.toolkit.spans import Span, address

LANES = 16
Lanes: TypeAlias = Any


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def lanes_among(*kinds: Any) -> LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(picks))


def convert(context: Any, builder: Any, sig: Any, args: Any, i: int, target: Any) -> Any:
    """Argument `i` as the type `target`. A scalar becomes lanes by being repeated."""
    if sig.args[i] == target or not isinstance(target, LanesType):
        return context.cast(builder, args[i], sig.args[i], target)
    empty = context.get_value_type(target)(ir.Undefined)
    value = context.cast(builder, args[i], sig.args[i], target.dtype)
    return _shuffle(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), empty, [0] * LANES)


def _define_operator(operations: list[Any], on_integers: str, on_floats: str) -> None:
    """`on_integers` and `on_floats` name methods of llvmlite's builder, or give a comparison's symbol."""
    compares = not on_floats.isidentifier()

    def result_type(a: Any, b: Any) -> Any:
        lanes = lanes_among(a, b)
        return LanesType(types.boolean) if lanes and compares else lanes

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        lanes: Any = lanes_among(*sig.args)
        a, b = (convert(context, builder, sig, args, i, lanes) for i in range(2))
        floats = isinstance(lanes.dtype, types.Float)
        if compares:
            return (builder.fcmp_ordered if floats else builder.icmp_signed)(on_floats, a, b)
        return getattr(builder, on_floats if floats else on_integers)(a, b)

    for operation in operations:
        type_callable(operation)(lambda context: result_type)
        for pair in [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]:
            lower_builtin(operation, *pair)(emit)


_define_operator([operator.add, operator.iadd], "add", "fadd")
_define_operator([operator.sub], "sub", "fsub")
_define_operator([operator.mul], "mul", "fmul")
_define_operator([operator.truediv], "sdiv", "fdiv")
_define_operator([operator.and_], "and_", "and_")
_define_operator([operator.or_], "or_", "or_")
_define_operator([operator.lshift], "shl", "shl")
_define_operator([operator.rshift], "ashr", "ashr")
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define_operator([getattr(operator, _name)], _symbol, _symbol)


def load(span: Span, start: int) -> Lanes:
    return span[start : start + LANES].copy()


@primitive(load, lambda span, start: LanesType(span.dtype))
def _load(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = context.get_value_type(sig.return_type).as_pointer()
    source = address(context, builder, args[0], args[1], sig.args[1], LANES)
    return builder.load(builder.bitcast(source, pointer), align=1)


def store(span: Span, start: int, values: Lanes) -> None:
    """Write sixteen elements, or one scalar sixteen times."""
    span[start : start + LANES] = values


@primitive(store, lambda span, start, values: types.none)
def _store(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    values = convert(context, builder, sig, args, 2, LanesType(sig.args[0].dtype))
    target = address(context, builder, args[0], args[1], sig.args[1], LANES)
    builder.store(values, builder.bitcast(target, values.type.as_pointer()), align=1)
    return context.get_dummy_value()


def can_compress() -> bool:
    """Whether the processor that is compiled for has an instruction for `store_chosen`."""
    return False


@primitive(can_compress, lambda: types.boolean)
def _can_compress(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    _, _, features = context.codegen().magic_tuple()
    return context.get_constant(types.boolean, "+avx512f" in features.split(","))


def store_chosen(span: Span, start: int, values: Lanes, mask: Lanes) -> None:
    """Write the chosen lanes side by side, and nothing after them."""
    span[start : start + mask.sum()] = values[mask]


@primitive(store_chosen, lambda span, start, values, mask: types.none)
def _store_chosen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """In two steps, as some processors are very slow to compress straight into memory."""
    values, mask, word = args[2], args[3], ir.IntType(LANES)
    suffix = f"v{LANES}{values.type.element.intrinsic_name}"
    compress = f"llvm.experimental.vector.compress.{suffix}"
    packed = llvm_call(builder, compress, values.type, [values, mask, values.type(None)])
    count = builder.zext(builder.ctpop(builder.bitcast(mask, word)), ir.IntType(64))
    first = builder.trunc(builder.sub(builder.shl(count.type(1), count), count.type(1)), word)
    target = address(context, builder, args[0], args[1], sig.args[1], count)
    arguments = [packed, target, ir.IntType(32)(1), builder.bitcast(first, mask.type)]
    llvm_call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), arguments)
    return context.get_dummy_value()


def look_up(source: Span, start: int, indices: Span, first: int) -> Lanes:
    """`source[start + i]`, integers as int32, for sixteen `indices` from `first`. Their low 32 bits count."""
    values = source[start + load(indices, first).astype(np.uint32)]
    return values if values.dtype.kind == "f" else values.astype(np.int32)


def _looked_up_type(source: Any, start: Any, indices: Any, first: Any) -> LanesType:
    return LanesType(source.dtype if isinstance(source.dtype, types.Float) else types.int32)


@primitive(look_up, _looked_up_type)
def _look_up(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """Sixteen plain loads, which beat the gather instruction where there is one."""
    int32, int64, result = ir.IntType(32), ir.IntType(64), context.get_value_type(sig.return_type)
    indices = address(context, builder, args[2], args[3], sig.args[3], LANES)
    start = context.cast(builder, args[1], sig.args[1], types.int64)
    values = ir.VectorType(context.get_value_type(sig.args[0].dtype), LANES)(ir.Undefined)
    for lane in range(LANES):
        index = builder.zext(builder.trunc(builder.load(builder.gep(indices, [int64(lane)])), int32), int64)
        value = builder.load(address(context, builder, args[0], builder.add(start, index), types.int64))
        values = builder.insert_element(values, value, int32(lane))
    return values if values.type == result else builder.zext(values, result)


def load_every(span: Span, start: int, step: int) -> Lanes:
    return span[start : start + LANES * step : step].copy()


@primitive(load_every, lambda span, start, step: LanesType(span.dtype))
def _load_every(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    values = context.get_value_type(sig.return_type)(ir.Undefined)
    for lane in range(LANES):
        index = builder.add(args[1], builder.mul(args[2], args[2].type(lane)))
        value = builder.load(address(context, builder, args[0], index, types.int64))
        values = builder.insert_element(values, value, ir.IntType(32)(lane))
    return values


def multiply_add(values: Lanes, factor: float, addend: Lanes) -> Lanes:
    """Rounded once where the processor can, so the last bit may differ between machines."""
    return values * factor + addend


def square_root(values: Lanes) -> Lanes:
    return np.sqrt(values)


def _define_intrinsic(function: Any, name: str, result_type: Any) -> None:
    @primitive(function, result_type)
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        lanes = [convert(context, builder, sig, args, i, sig.return_type) for i in range(len(args))]
        kind = lanes[0].type
        return llvm_call(builder, f"llvm.{name}.v{LANES}{kind.element.intrinsic_name}", kind, lanes)


_define_intrinsic(multiply_add, "fmuladd", lambda values, factor, addend: values)
_define_intrinsic(square_root, "sqrt", lambda values: values)


def repeated(like: Span, value: float) -> Lanes:
    """`value` in every lane, in the element type of a span or of other lanes."""
    return np.full(LANES, value, like.dtype)


@primitive(repeated, lambda like, value: LanesType(like.dtype))
def _repeated(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return convert(context, builder, sig, args, 1, sig.return_type)


def zeros() -> Lanes:
    return np.zeros(LANES)


@primitive(zeros, lambda: LanesType(types.float64))
def _zeros(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return context.get_value_type(sig.return_type)(None)


def lane_numbers() -> Lanes:
    return np.arange(LANES, dtype=np.int32)


@primitive(lane_numbers, lambda: LanesType(types.int32))
def _lane_numbers(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return context.get_value_type(sig.return_type)(list(range(LANES)))


def as_floats(integers: Lanes) -> Lanes:
    return integers.astype(np.float64)


@primitive(as_floats, lambda integers: LanesType(types.float64))
def _as_floats(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.sitofp(args[0], context.get_value_type(sig.return_type))


def as_integers(floats: Lanes) -> Lanes:
    """Rounded towards zero, as int64."""
    return floats.astype(np.int64)


@primitive(as_integers, lambda floats: LanesType(types.int64))
def _as_integers(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.fptosi(args[0], context.get_value_type(sig.return_type))


def as_int64(integers: Lanes) -> Lanes:
    return integers.astype(np.int64)


@primitive(as_int64, lambda integers: LanesType(types.int64))
def _as_int64(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.sext(args[0], context.get_value_type(sig.return_type))


def where(mask: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """A choice without a branch, between lanes or between two scalars."""
    return np.where(mask, chosen, otherwise) if np.ndim(mask) else chosen if mask else otherwise


@primitive(where, lambda mask, chosen, otherwise: lanes_among(chosen, otherwise) or types.unliteral(chosen))
def _where(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    chosen, otherwise = (convert(context, builder, sig, args, i, sig.return_type) for i in (1, 2))
    choice = builder.select(args[0], chosen, otherwise)
    if not isinstance(sig.return_type, LanesType):  # or LLVM makes it a branch again
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


def bits(mask: Lanes) -> int:
    """A mask as an integer, lane 0 in the lowest bit."""
    return int(mask @ (1 << np.arange(LANES)))


@primitive(bits, lambda mask: types.int64)
def _bits(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))


def running_sum(integers: Lanes) -> Lanes:
    return np.cumsum(integers, dtype=integers.dtype)


@primitive(running_sum, lambda integers: integers)
def _running_sum(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    sums = args[0]
    for step in (1, 2, 4, 8):
        picks = [LANES + lane - step for lane in range(LANES)]
        sums = builder.add(sums, _shuffle(builder, sums.type(None), sums, picks))
    return sums


def last_lane(values: Lanes) -> Lanes:
    """The last lane, in every lane."""
    return np.full_like(values, values[-1])


@primitive(last_lane, lambda values: values)
def _last_lane(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _shuffle(builder, args[0], args[0], [LANES - 1] * LANES)


def total(integers: Lanes) -> int:
    return int(integers.sum())


def lowest(integers: Lanes) -> int:
    return int(integers.min())


def highest(values: Lanes) -> Any:
    """The largest lane. None may be NaN."""
    return values.max().item()


def _define_reduction(function: Any, on_integers: str, on_floats: str = "") -> None:
    @primitive(function, lambda values: types.float64 if values.dtype == types.float64 else types.int64)
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        dtype, element = sig.args[0].dtype, args[0].type.element
        floats = dtype == types.float64
        name = f"llvm.vector.reduce.{on_floats if floats else on_integers}.v{LANES}{element.intrinsic_name}"
        result = llvm_call(builder, name, element, [args[0]])
        if floats:
            result.fastmath.update(["nnan", "nsz"])
        return context.cast(builder, result, dtype, sig.return_type)


_define_reduction(total, "add")
_define_reduction(lowest, "smin")
_define_reduction(highest, "smax", "fmax")


def float_total(values: Lanes) -> Any:
    """Added in halves, which takes four steps and has one fixed order."""
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]


@primitive(float_total, lambda values: values.dtype)
def _float_total(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    values, size = args[0], LANES
    while size := size // 2:
        picks = (ir.VectorType(ir.IntType(32), size)(list(range(at, at + size))) for at in (0, size))
        values = builder.fadd(*[builder.shuffle_vector(values, values, each) for each in picks])
    return builder.extract_element(values, ir.IntType(32)(0))
