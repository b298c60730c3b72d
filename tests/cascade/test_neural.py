"""The network's kernel against a naive twin and its finite differences."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, log_softmax

from weald._engine.network import Shape, initial_parameters, start_training, take_steps
from weald._kernels.network import _wave

SHAPE = Shape(np.array([32, 64, 32, 32]), np.arange(32) % 5)


def naive_outputs(parameters, design):
    slope, amplitude, frequency, phase = parameters[:128].reshape(4, 32)
    x, first = design[:, SHAPE.sources], 128
    values = slope * x + amplitude * np.sin(2 * np.pi * (frequency * x + phase))
    for layer, (n_inputs, size) in enumerate(pairwise(SHAPE.widths)):
        values = values * expit(values) if layer else values
        own = parameters[first : (first := first + (n_inputs + 1) * size)].reshape(-1, size)
        values = values @ own[:-1] + own[-1]
    return values


@pytest.fixture
def case():
    random = np.random.default_rng(0)
    parameters = initial_parameters(SHAPE, 5, np.zeros(3), random)
    parameters += 0.1 * random.standard_normal(len(parameters), np.float32)
    return parameters, random.standard_normal((24, 5), np.float32), random


def test_the_wave_is_a_sine():
    turns = np.linspace(-9, 9, 2000, dtype=np.float32)
    np.testing.assert_allclose(_wave(turns), np.sin(2 * np.pi * turns), atol=2e-3)


def test_outputs_equal_the_naive_twin_and_do_not_depend_on_the_batch(case):
    parameters, design, _ = case
    (outputs,) = SHAPE.outputs(parameters[None], design)
    np.testing.assert_allclose(outputs, naive_outputs(parameters, design), atol=5e-3)
    np.testing.assert_array_equal(outputs[5:6], SHAPE.outputs(parameters[None], design[5:6])[0])


@pytest.mark.parametrize("classifies", [True, False])
def test_gradients_are_the_losses_finite_differences(case, classifies):
    parameters, design, random = case
    targets, weights = np.eye(3)[random.integers(3, size=24)], random.random(24)

    def loss(parameters):
        outputs = naive_outputs(parameters, design)[:, :3]
        by_cell = -targets * log_softmax(outputs, axis=1) if classifies else (outputs - targets) ** 2 / 2
        return np.mean(weights * by_cell.sum(axis=1))

    network = SHAPE.network(parameters.copy(), design, 24)
    training = start_training(network, targets, weights, classifies, 0.0)
    take_steps(network, training, np.arange(24)[None], [0.01], [1.0])
    for at in np.r_[0:128:3, 128 : len(parameters) : 61]:
        step = 1e-4 * (np.arange(len(parameters)) == at)
        expected = (loss(parameters + step) - loss(parameters - step)) / 2e-4
        assert training.gradients[at] == pytest.approx(expected, rel=0.02, abs=1e-3)
    assert loss(training.averages) < loss(parameters)
