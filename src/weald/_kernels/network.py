"""A small neural network in float32: its forward pass, and steps of AdamW.

Units lie along the lanes, so that a row's answer never depends on the other rows of its batch. The
parameters are four numbers for each input, and then each layer's weights (inputs x units) and biases.
"""

import math
from typing import NamedTuple

from weald._kernels.exponential import exponential
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import (
    LANES,
    Lanes,
    load,
    load_every,
    look_up,
    multiply_add,
    repeated,
    square_root,
    store,
)
from weald._kernels.toolkit.scalars import greater, lesser
from weald._kernels.toolkit.spans import Span, spans, window

UNITS, ROWS = 2 * LANES, 4  # every width is a multiple of the first, and a batch of the second
SLOPE, AMPLITUDE, FREQUENCY, PHASE = range(
    4
)  # an input is slope * x + amplitude * sin(2π (frequency * x + phase))
_ROUNDER = 1.5 * 2**23  # adding it to a float32 drops the fraction
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.95
_INPUT_RATE = 4.0  # times that of the weights
_LEAST_GRADIENT = 1e-15  # keeps the moments of idle weights from becoming subnormal, which is slow


class Network(NamedTuple):
    parameters: Span
    widths: Span  # of the inputs, each hidden layer and the outputs
    sources: Span  # by input: its column of the design matrix, int32
    design: Span  # rows x columns
    n_columns: int
    activations: Span  # for each width, a batch of that many
    slopes: Span  # like those: each activation's derivative, and then the loss's by it before its function


class Training(NamedTuple):
    targets: Span  # rows x outputs
    weights: Span  # by row
    n_outputs: int
    classifies: bool
    gradients: Span  # like the parameters, as are the next three
    first_moments: Span
    second_moments: Span
    averages: Span
    transposed: Span  # for the largest layer
    errors: Span  # for a batch of the largest width
    rates: Span  # by step, like the next
    shares: Span  # of the new parameters in their average
    weight_decay: float


@part
def _multiply(a: Span, row_step: int, term_step: int, n_rows: int, b: Span, width: int, result: Span) -> None:
    """`a`, with those steps between its elements, times `b`, which is terms x width."""
    n_terms = len(b) // width
    for column in range(0, width, UNITS):
        for row in range(0, n_rows, ROWS):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = repeated(result, 0.0)
            for term in range(n_terms):
                one, other = load(b, term * width + column), load(b, term * width + column + LANES)
                at = row * row_step + term * term_step
                a0, a1 = multiply_add(one, a[at], a0), multiply_add(other, a[at], a1)
                at += row_step
                b0, b1 = multiply_add(one, a[at], b0), multiply_add(other, a[at], b1)
                at += row_step
                c0, c1 = multiply_add(one, a[at], c0), multiply_add(other, a[at], c1)
                at += row_step
                d0, d1 = multiply_add(one, a[at], d0), multiply_add(other, a[at], d1)
            at = row * width + column
            _store_pair(result, at, a0, a1)
            _store_pair(result, at + width, b0, b1)
            _store_pair(result, at + 2 * width, c0, c1)
            _store_pair(result, at + 3 * width, d0, d1)


@part
def _store_pair(result: Span, at: int, one: Lanes, other: Lanes) -> None:
    store(result, at, one)
    store(result, at + LANES, other)


@part
def _wave(turns: Lanes) -> Lanes:
    """sin(2π turns), to three digits."""
    rest = turns - ((turns + _ROUNDER) - _ROUNDER)
    parabola = rest * (8 - 16 * greater(rest, 0 - rest))
    return parabola * (0.775 + 0.225 * greater(parabola, 0 - parabola))


@part
def _term(parameters: Span, n_inputs: int, which: int, first: int) -> Lanes:
    return load(parameters, which * n_inputs + first)


@part
def _forward(network: Network, rows: Span) -> Span:
    """Returns the outputs, rows x the last width."""
    parameters, widths, n_rows = network.parameters, network.widths, len(rows)
    size = widths[0]
    for i in range(n_rows):
        for j in range(0, size, LANES):
            x = look_up(network.design, rows[i] * network.n_columns, network.sources, j)
            wave = _wave(_term(parameters, size, FREQUENCY, j) * x + _term(parameters, size, PHASE, j))
            own = _term(parameters, size, SLOPE, j) * x + _term(parameters, size, AMPLITUDE, j) * wave
            store(network.activations, i * size + j, own)
    first, at = 4 * size, 0
    for layer in range(1, len(widths)):
        inputs, n_inputs = window(network.activations, at, n_rows * size), size
        at, size = at + n_rows * size, widths[layer]
        outputs, biases = window(network.activations, at, n_rows * size), first + n_inputs * size
        _multiply(inputs, n_inputs, 1, n_rows, window(parameters, first, n_inputs * size), size, outputs)
        for i in range(n_rows):
            for j in range(0, size, LANES):
                own = load(outputs, i * size + j) + load(parameters, biases + j)
                if layer < len(widths) - 1:  # SiLU
                    gate = 1 / (1 + exponential(0 - own))
                    own = own * gate
                    store(network.slopes, at + i * size + j, gate + own * (1 - gate))
                store(outputs, i * size + j, own)
        first = biases + size
    return window(network.activations, at, n_rows * size)


@part
def _output_errors(training: Training, rows: Span, outputs: Span, errors: Span) -> None:
    """The derivatives of the batch's mean cross-entropy, or of half its squared error."""
    width, n_outputs = len(outputs) // len(rows), training.n_outputs
    for i in range(0, len(errors), LANES):
        store(errors, i, 0.0)
    for i in range(len(rows)):
        own, total = window(outputs, i * width, n_outputs), 1.0
        if training.classifies:
            largest, total = own[0], 0.0
            for k in range(n_outputs):
                largest = greater(largest, own[k])
            for k in range(n_outputs):
                own[k] = math.exp(greater(own[k] - largest, -30.0))
                total += own[k]
        for k in range(n_outputs):
            error = own[k] / total - training.targets[rows[i] * n_outputs + k]
            errors[i * width + k] = error * training.weights[rows[i]] / len(rows)


@part
def _backward(network: Network, training: Training, n_rows: int, at: int) -> None:
    """From the outputs' errors at `at` in the slopes, to the inputs' in `training.errors`."""
    widths, end = network.widths, len(network.parameters)
    for layer in range(len(widths) - 1, 0, -1):
        size, n_inputs = widths[layer], widths[layer - 1]
        errors, first = window(network.slopes, at, n_rows * size), end - (n_inputs + 1) * size
        at -= n_rows * n_inputs
        for j in range(0, size, LANES):
            total = repeated(errors, 0.0)
            for i in range(n_rows):
                total += load(errors, i * size + j)
            store(training.gradients, end - size + j, total)
        inputs = window(network.activations, at, n_rows * n_inputs)
        _multiply(
            inputs, 1, n_inputs, n_inputs, errors, size, window(training.gradients, first, n_inputs * size)
        )
        transposed = window(training.transposed, 0, n_inputs * size)
        for k in range(0, n_inputs, LANES):
            for j in range(size):
                store(
                    transposed, j * n_inputs + k, load_every(network.parameters, first + k * size + j, size)
                )
        _multiply(errors, size, 1, n_rows, transposed, n_inputs, training.errors)
        for i in range(0, n_rows * n_inputs, LANES):
            store(network.slopes, at + i, load(network.slopes, at + i) * load(training.errors, i))
        end = first


@part
def _input_gradients(network: Network, training: Training, rows: Span) -> None:
    parameters, size = network.parameters, network.widths[0]
    for j in range(0, size, LANES):
        slopes = amplitudes = frequencies = phases = repeated(parameters, 0.0)
        for i in range(len(rows)):
            x = look_up(network.design, rows[i] * network.n_columns, network.sources, j)
            error = load(training.errors, i * size + j)
            turns = _term(parameters, size, FREQUENCY, j) * x + _term(parameters, size, PHASE, j)
            by_phase = error * _wave(turns + 0.25) * _term(parameters, size, AMPLITUDE, j) * (2 * math.pi)
            slopes, amplitudes = slopes + error * x, amplitudes + error * _wave(turns)
            frequencies, phases = frequencies + by_phase * x, phases + by_phase
        store(training.gradients, SLOPE * size + j, slopes)
        store(training.gradients, AMPLITUDE * size + j, amplitudes)
        store(training.gradients, FREQUENCY * size + j, frequencies)
        store(training.gradients, PHASE * size + j, phases)


@part
def _update(network: Network, training: Training, step: int) -> None:
    """The inputs' own parameters do not decay, and have their own rate."""
    parameters, share = network.parameters, training.shares[step]
    for i in range(0, len(parameters), LANES):
        is_weight = i >= 4 * network.widths[0]
        rate = training.rates[step] * (1.0 if is_weight else _INPUT_RATE)
        gradient = load(training.gradients, i) + _LEAST_GRADIENT
        first = load(training.first_moments, i) * _FIRST_DECAY + gradient * (1 - _FIRST_DECAY)
        second = load(training.second_moments, i) * _SECOND_DECAY + gradient * gradient * (1 - _SECOND_DECAY)
        own = load(parameters, i) * (1 - rate * training.weight_decay * is_weight)
        own = own - first * rate / (square_root(second) + 1e-8)
        store(training.first_moments, i, first)
        store(training.second_moments, i, second)
        store(parameters, i, own)
        store(training.averages, i, load(training.averages, i) * (1 - share) + own * share)


@kernel
def run_network(network: Network, training: Training, rows: Span, batch_size: int, answers: Span) -> None:
    """Take a step for each batch of `rows`; or, given space for `answers`, write the rows' outputs there."""
    network, training, rows, answers = spans((network, training, rows, answers))
    for first in range(0, len(rows), batch_size):
        batch = window(rows, first, lesser(batch_size, len(rows) - first))
        outputs = _forward(network, batch)
        if len(answers):
            for i in range(0, len(outputs), LANES):
                store(answers, first * network.widths[len(network.widths) - 1] + i, load(outputs, i))
            continue
        at = len(network.slopes) - len(outputs)
        _output_errors(training, batch, outputs, window(network.slopes, at, len(outputs)))
        _backward(network, training, batch_size, at)
        _input_gradients(network, training, batch)
        _update(network, training, first // batch_size)
