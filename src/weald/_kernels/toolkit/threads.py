"""A barrier for threads that run one kernel together, each called from Python without the GIL."""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types

from weald._kernels.toolkit.jit import part, primitive
from weald._kernels.toolkit.spans import Span, address

ARRIVALS, BROKEN = 0, 1
_SPINS = 4000  # a few microseconds. After that the others may be waiting for this very core.


class Team(NamedTuple):
    size: int
    member: int  # this thread's number
    state: Span  # shared: the ARRIVALS at barriers so far, and whether a thread has BROKEN off
    yield_address: int


def make_team(size: int) -> list[Team]:
    """One entry for each thread."""
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    state, pointer = np.zeros(2, np.int64), ctypes.cast(give_way, ctypes.c_void_p)
    return [Team(size, member, state, pointer.value or 0) for member in range(size)]


def _count_in(span: Span, index: int) -> int:
    """Add one atomically, and return what was there."""
    span[index] += 1
    return int(span[index]) - 1


@primitive(_count_in, lambda span, index: types.int64)
def _emit_count_in(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    counter = address(context, builder, args[0], args[1], sig.args[1])
    return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "seq_cst")


def _latest(span: Span, index: int) -> int:
    """Read an element afresh, with all that its writer wrote before it."""
    return int(span[index])


@primitive(_latest, lambda span, index: types.int64)
def _emit_latest(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.load_atomic(address(context, builder, args[0], args[1], sig.args[1]), "acquire", 8)


def _call(function: int) -> None:
    """Call the C function without arguments at an address."""
    ctypes.CFUNCTYPE(ctypes.c_int)(function)()


@primitive(_call, lambda function: types.none)
def _emit_call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    builder.call(builder.inttoptr(args[0], ir.FunctionType(ir.IntType(32), []).as_pointer()), [])
    return context.get_dummy_value()


@part
def wait_for_team(team: Team) -> None:
    if team.size == 1:
        return
    everyone = (_count_in(team.state, ARRIVALS) // team.size + 1) * team.size
    n_spins = 0
    while _latest(team.state, ARRIVALS) < everyone:
        n_spins += 1
        if n_spins > _SPINS:
            _call(team.yield_address)
            if _latest(team.state, BROKEN):
                raise InterruptedError
