"""Spans: flat arrays as a pointer and a length.

A Numba array is seven values and tests every index for being negative. A span is two and tests nothing
(unless NUMBA_BOUNDSCHECK is set), so kernels index with plain integers, compile sooner and run faster.
A span supports `len`, `span[i]` and `window`. Integers are read as int64 and narrowed when written.
"""

import operator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.extending import lower_builtin, models, register_model, type_callable

from weald._kernels.toolkit.jit import llvm_call, primitive

Span: TypeAlias = Any
Record: TypeAlias = Any  # one element of a structured array; writing a field writes the array
T = TypeVar("T")


class SpanType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.item = types.int64 if isinstance(dtype, types.Integer) else dtype
        super().__init__(f"Span({dtype})")


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("size", types.intp)])


def address(context: Any, builder: Any, span: Any, index: Any, index_type: Any, count: Any = 1) -> Any:
    """A pointer to `count` elements of a span."""
    index = context.cast(builder, index, index_type, types.intp)
    if config.BOUNDSCHECK:
        end = builder.add(index, index.type(count) if isinstance(count, int) else count)
        outside = builder.or_(
            builder.icmp_unsigned(">", index, end),
            builder.icmp_unsigned(">", end, builder.extract_value(span, 1)),
        )
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, ("span index out of bounds",))
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


@type_callable(len)
def _len_type(context: Any) -> Any:
    return lambda span: types.intp if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _len(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@type_callable(operator.getitem)
def _getitem_type(context: Any) -> Any:
    return lambda span, index: span.item if isinstance(span, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _getitem(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    span = sig.args[0]
    pointer = address(context, builder, args[0], args[1], sig.args[1])
    return context.cast(builder, context.unpack_value(builder, span.dtype, pointer), span.dtype, span.item)


@type_callable(operator.setitem)
def _setitem_type(context: Any) -> Any:
    return lambda span, index, value: types.none if isinstance(span, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    dtype = sig.args[0].dtype
    value = context.cast(builder, args[2], sig.args[2], dtype)
    context.pack_value(builder, dtype, value, address(context, builder, args[0], args[1], sig.args[1]))
    return context.get_dummy_value()


def window(span: Span, start: int, size: int) -> Span:
    return span[start : start + size]


@primitive(window, lambda span, start, size: span)
def _window(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    size = context.cast(builder, args[2], sig.args[2], types.intp)
    first = address(context, builder, args[0], args[1], sig.args[1], size)
    return cgutils.make_anonymous_struct(builder, [first, size])


def padded(span: Span, n_spare: int) -> Span:
    """A window with the elements that follow it, for lanes that run past its end."""
    return np.lib.stride_tricks.as_strided(span, (len(span) + n_spare,))


@primitive(padded, lambda span, n_spare: span)
def _padded(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.insert_value(args[0], builder.add(builder.extract_value(args[0], 1), args[1]), 1)


def prefetch(span: Span, index: int) -> None:
    """Start fetching an element into the cache. It need not exist."""


@primitive(prefetch, lambda span, index: types.none)
def _prefetch(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    element = builder.gep(builder.extract_value(args[0], 0), [args[1]])
    for_reading, keep, is_data = (cgutils.int32_t(each) for each in (0, 3, 1))
    arguments = [builder.bitcast(element, cgutils.voidptr_t), for_reading, keep, is_data]
    llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)
    return context.get_dummy_value()


def spans(value: T) -> T:
    """`value` with each flat array in it, at any depth of tuples, turned into a span."""
    return value


def _spans_type(value: Any) -> Any:
    if isinstance(value, types.Array):
        return SpanType(value.dtype) if (value.ndim, value.layout) == (1, "C") else None
    if isinstance(value, types.BaseTuple):
        fields = [_spans_type(field) for field in value]
        return types.BaseTuple.from_types(fields, getattr(value, "instance_class", None))
    return value


def _convert(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        return cgutils.make_anonymous_struct(builder, [array.data, array.nitems])
    if isinstance(kind, types.BaseTuple):
        fields = [_convert(context, builder, k, builder.extract_value(value, i)) for i, k in enumerate(kind)]
        return context.make_tuple(builder, _spans_type(kind), fields)
    return value


def long_spans(value: T) -> T:
    """The same, for a kernel with long loops, which LLVM may then unroll and vectorise."""
    return value


@primitive(long_spans, _spans_type)
def _long_spans(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return _convert(context, builder, sig.args[0], args[0])


@primitive(spans, _spans_type)
def _spans(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    # Loops in a tree's nodes run a handful of times, where LLVM's unrolled and vectorised copies only add
    # mispredicted branches. This attribute drops them; what should be vectorised is written in lanes.
    builder.function.attributes.add("optsize")
    return _long_spans(context, builder, sig, args)
