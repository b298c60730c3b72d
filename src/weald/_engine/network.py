"""Training and running a small neural network, after RealMLP (Holzmüller et al., 2024)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from weald._engine.buffers import Array, aligned, aligned_zeros, flat, round_up
from weald._kernels.network import (
    AMPLITUDE,
    FREQUENCY,
    PHASE,
    ROWS,
    SLOPE,
    UNITS,
    Network,
    Training,
    run_network,
)

_ROWS_A_BATCH = 64  # in prediction
_NONE = np.empty(0, np.float32)
_FREQUENCY, _AMPLITUDE = 0.3, 0.5  # of the waves, at the start


def _zeros(size: int) -> Array:
    return aligned_zeros(size, np.float32)


def padded_width(width: int) -> int:
    return round_up(width, UNITS)


@dataclass(frozen=True, eq=False)
class Shape:
    widths: Array  # of the inputs, each hidden layer and the outputs, all padded
    sources: Array  # by input: its column of the design matrix

    @property
    def n_parameters(self) -> int:
        widths = self.widths.tolist()
        return 4 * widths[0] + sum((n_inputs + 1) * size for n_inputs, size in pairwise(widths))

    def network(self, parameters: Array, design: Array, batch_size: int) -> Network:
        size = batch_size * int(self.widths.sum())
        shape = flat(self.widths, np.int64), flat(self.sources, np.int32)
        return Network(
            parameters, *shape, flat(design, np.float32), design.shape[1], _zeros(size), _zeros(size)
        )

    def outputs(self, by_network: Array, design: Array) -> Array:
        """Networks x rows x the last width, before any softmax, from each network's parameters."""
        whole = np.arange(round_up(len(design), ROWS), dtype=np.int64) % len(design)
        answers = np.empty((len(by_network), len(whole), self.widths[-1]), np.float32)
        batch_size = min(len(whole), _ROWS_A_BATCH)
        _, *shared = self.network(_NONE, design, batch_size)
        for parameters, own in zip(by_network, answers, strict=True):
            run_network(
                Network(flat(parameters, np.float32), *shared), _NO_TRAINING, whole, batch_size, own.ravel()
            )
        return answers[:, : len(design)]


def initial_parameters(shape: Shape, n_plain: int, biases: Array, random: np.random.Generator) -> Array:
    """The first inputs pass their columns on, and the others are waves. The outputs start as `biases`."""
    terms = np.zeros((4, shape.widths[0]))
    terms[SLOPE, :n_plain], terms[AMPLITUDE, n_plain:] = 1.0, _AMPLITUDE
    terms[FREQUENCY], terms[PHASE] = (
        _FREQUENCY * random.normal(size=terms.shape[1]),
        random.random(terms.shape[1]),
    )
    parts = [terms.ravel()]
    for n_inputs, size in pairwise(shape.widths[:-1].tolist()):
        parts += [random.uniform(-1, 1, n_inputs * size) * (3 / n_inputs) ** 0.5, np.zeros(size)]
    parts += [
        np.zeros(shape.widths[-2] * shape.widths[-1]),
        np.pad(biases, (0, shape.widths[-1] - len(biases))),
    ]
    parameters = aligned(shape.n_parameters, np.float32)
    parameters[:] = np.concatenate(parts)
    return parameters


def start_training(
    network: Network, targets: Array, weights: Array, classifies: bool, weight_decay: float
) -> Training:
    """Without `rates` and `shares`, which each call of the kernel needs for its own steps."""
    size, widths = len(network.parameters), network.widths
    return Training(
        targets=flat(targets, np.float32),
        weights=flat(weights, np.float32),
        n_outputs=targets.shape[1],
        classifies=classifies,
        gradients=_zeros(size),
        first_moments=_zeros(size),
        second_moments=_zeros(size),
        averages=_zeros(size),
        transposed=_zeros(int((widths[1:] * widths[:-1]).max())),
        errors=_zeros(len(network.slopes)),
        rates=_NONE,
        shares=_NONE,
        weight_decay=float(weight_decay),
    )


_NO_TRAINING = start_training(
    Shape(np.zeros(2, int), _NONE).network(_NONE, np.empty((0, 0)), 0), np.empty((0, 0)), _NONE, False, 0.0
)


def take_steps(network: Network, training: Training, batches: Array, rates: Array, shares: Array) -> None:
    """`batches` is steps x rows."""
    training = training._replace(rates=flat(rates, np.float32), shares=flat(shares, np.float32))
    run_network(network, training, flat(batches, np.int64), batches.shape[1], _NONE)
