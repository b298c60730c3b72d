"""Generated code against the NumPy bodies that describe it."""

import numba
import numpy as np
import pytest

from weald._kernels.keys import float_key, key_at_most, key_float
from weald._kernels.toolkit import lanes, scalars
from weald._kernels.toolkit.spans import spans, window


def mix_lanes(integers, small, indices, out, floats):
    integers, small, indices, out, floats = spans((integers, small, indices, out, floats))
    a, b = lanes.load(integers, 3), lanes.look_up(small, 2, indices, 1)
    chosen = lanes.where((a <= b) & (lanes.lane_numbers() < 13), (a << 2) - b, scalars.greater(a, 7) >> 1)
    lanes.store(out, 0, lanes.running_sum(chosen) + lanes.last_lane(b) * lanes.repeated(out, 3))
    lanes.store_chosen(out, 5, a, (a > b) & (lanes.lane_numbers() < 9))
    quotients = 1.0 - lanes.as_floats(a) / (lanes.as_floats(b) + 0.3) + lanes.zeros()
    lanes.store(window(floats, 2, 16), 0, scalars.lesser(quotients, 0.5))
    return lanes.bits(a > 0), lanes.total(b), lanes.lowest(a), lanes.highest(a), lanes.highest(quotients)


def test_lanes_compute_what_numpy_does():
    compiled = numba.njit(mix_lanes)
    for seed in range(20):
        random = np.random.default_rng(seed)
        given = (
            random.integers(-300, 300, 20, np.int32),
            random.integers(0, 256, 40, np.uint8),
            random.integers(38, size=17),
        )
        written = [(np.zeros(16, np.int32), np.zeros(18)) for _ in range(2)]
        assert compiled(*given, *written[0]) == mix_lanes(*given, *written[1])
        np.testing.assert_equal(*written)


def test_bit_instructions():
    compiled = numba.njit(lambda n: (scalars.bit_length(n), scalars.bit_count(n), scalars.remainder(n, 1000)))
    for n in (0, 1, 255, 256, 2**32 - 1):
        assert compiled(n) == (n.bit_length(), n.bit_count(), n % 1000)


def test_float_keys_sort_as_their_values():
    key = numba.njit(lambda value: float_key(value))
    values = np.array([-np.inf, -3e38, -1, -1e-45, 0, 1e-45, 1, 3e38, np.inf, np.nan], np.float32)
    assert (np.diff([key(value) for value in values]) > 0).all()
    assert key(np.float32(-0.0)) == key(np.float32(0.0))
    assert key(-values[-1]) == key(values[-1])


@pytest.mark.parametrize("threshold", [0.1, -0.1, 0.5, 1e-60, -1e-60, 1 + 1e-12, 1 - 1e-12])
def test_thresholds_round_down(threshold):
    below = numba.njit(lambda value: key_float(key_at_most(value)))(threshold)
    assert below <= threshold < float(np.nextafter(np.float32(below), np.float32(np.inf)))


@pytest.mark.parametrize("start", [-1, 5])
def test_spans_check_bounds_on_request(monkeypatch, start):
    monkeypatch.setattr(numba.core.config, "BOUNDSCHECK", 1)
    read = numba.njit(lambda array, at: lanes.total(lanes.load(spans(array), at)))
    assert read(np.ones(20, np.int32), 4) == 16
    with pytest.raises(IndexError):
        read(np.ones(20, np.int32), start)
