import numpy as np
import pytest
from sklearn import metrics

from weald._base.dataset import Dataset
from weald._base.losses import LOG_LOSS, SQUARED_ERROR, Huber, Quantile, Tweedie
from weald._engine.targets import Targets
from weald._kernels.boosting.losses import gradient_and_hessian, row_loss, start_round
from weald._kernels.toolkit.lanes import LANES

N_ROWS = LANES
STEP = 1e-3
SMOOTH = [(SQUARED_ERROR, 1), (SQUARED_ERROR, 3), (LOG_LOSS, 2), (LOG_LOSS, 4)]
SMOOTH += [(Tweedie(power), 1) for power in (1.0, 1.3, 2.0)]
KINKED = [(Quantile(0.5), 1), (Quantile(0.8), 1), (Huber(), 1)]


def each_of(cases):
    return pytest.mark.parametrize(("loss", "width"), cases, ids=lambda each: getattr(each, "name", each))


def dataset(loss, width, weighted=False):
    random = np.random.RandomState(0)
    if loss is LOG_LOSS:
        targets = Targets.classes(np.r_[np.arange(width), np.zeros(N_ROWS - width)], width)
    else:
        targets = Targets.numbers(1 + 7 * random.exponential(size=(N_ROWS, width)))
    weights = random.uniform(0.1, 5, N_ROWS) if weighted else None
    return Dataset(np.zeros((N_ROWS, 1), np.float32), None, targets, weights)


def state_at(loss, data, raw):
    state = loss.kernel_state(data)._replace(normalisers=np.empty(N_ROWS))
    start_round(state, raw, 0, N_ROWS)
    return state


def row_losses(loss, data, raw):
    state = state_at(loss, data, raw)
    return np.array([row_loss(state, raw, row, N_ROWS) for row in range(N_ROWS)])


def random_scores(loss, data):
    return np.random.RandomState(1).randn(N_ROWS * len(loss.starting_values(data)))


def textbook_loss(loss, data, scores):
    y = data.targets.values
    if loss is LOG_LOSS:
        logits = np.c_[np.zeros(N_ROWS), scores] if data.n_classes == 2 else scores
        return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(N_ROWS), data.labels])
    if isinstance(loss, Tweedie):
        return metrics.mean_tweedie_deviance(y / y.mean(), np.exp(scores), power=loss.power) / 2
    y = (y - y.mean(axis=0)) / np.ptp(y, axis=0)
    if isinstance(loss, Quantile):
        return metrics.mean_pinball_loss(y, scores, alpha=loss.quantile)
    if isinstance(loss, Huber):
        threshold, errors = loss.kernel_state(data).parameter, np.abs(y - scores)
        return np.where(errors < threshold, errors**2 / 2, threshold * (errors - threshold / 2)).mean()
    return ((y - scores) ** 2).sum(axis=1).mean() / 2


@each_of(SMOOTH + KINKED)
def test_row_loss_is_the_textbook_loss(loss, width):
    data = dataset(loss, width)
    raw = random_scores(loss, data)
    expected = textbook_loss(loss, data, raw.reshape(-1, N_ROWS).T)
    assert row_losses(loss, data, raw).mean() == pytest.approx(expected, rel=1e-6)


@each_of(SMOOTH + KINKED)
def test_gradient_and_hessian_are_the_row_losses_finite_differences(loss, width):
    data = dataset(loss, width)
    raw = random_scores(loss, data)
    state = state_at(loss, data, raw)
    for output, step in enumerate(STEP * np.eye(len(raw) // N_ROWS).repeat(N_ROWS, axis=1)):
        below, here, above = (row_losses(loss, data, raw + k * step) for k in (-1, 0, 1))
        gradient, hessian = gradient_and_hessian(state, raw, output, 0, output * N_ROWS)
        np.testing.assert_allclose(gradient, (above - below) / (2 * STEP), atol=1e-5)
        is_kinked = isinstance(loss, Quantile | Huber)
        expected = 1 if is_kinked else (above - 2 * here + below) / STEP**2
        np.testing.assert_allclose(hessian, expected, atol=1e-4)


@each_of(SMOOTH + KINKED[:2])
@pytest.mark.parametrize("weighted", [False, True])
def test_starting_values_are_the_constant_with_the_least_loss(loss, width, weighted):
    data = dataset(loss, width, weighted)

    def mean_loss(values):
        return np.average(row_losses(loss, data, values.repeat(N_ROWS)), weights=data.weights)

    start = loss.starting_values(data)
    for step in 1e-3 * np.eye(len(start)):  # the losses are convex
        assert min(mean_loss(start - step), mean_loss(start + step)) > mean_loss(start) - 1e-15


@each_of(SMOOTH[2:])
def test_losses_stay_finite_at_extreme_scores(loss, width):
    data = dataset(loss, width)
    raw = 1e4 * random_scores(loss, data)
    assert np.isfinite(row_losses(loss, data, raw)).all()
    assert np.isfinite(gradient_and_hessian(state_at(loss, data, raw), raw, 0, 0, 0)).all()


@pytest.mark.parametrize("labels", [[0, 0], [0, 1, 1]])
def test_a_class_without_rows_starts_finite_and_lowest(labels):
    data = Dataset(np.zeros((len(labels), 1)), None, Targets.classes(labels, len(labels)))
    start = LOG_LOSS.starting_values(data)
    assert np.isfinite(start).all() and start[-1] == start.min() < -5
