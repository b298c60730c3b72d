"""A small neural network. It is smooth where trees step, and errs on other rows than they do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import RandomState

from weald._base.dataset import Dataset
from weald._base.ensemble import softmax
from weald._base.losses import LOG_LOSS
from weald._columns.features.word_scores import Words
from weald._columns.preprocessor import NUMBER, ConstantTableError, Preprocessor, learn_preprocessor
from weald._engine import budget
from weald._engine.boosting import best_rounds
from weald._engine.buffers import Array, Matrix
from weald._engine.executors import count_threads, run_batches
from weald._engine.network import Shape, initial_parameters, padded_width, start_training, take_steps
from weald._engine.samples import draw_seeds, spread_rows
from weald._rules import FLOATS, INTEGERS, array, instance
from weald._saving import Field, require
from weald.boosting.features import MadeFeatures
from weald.boosting.selection import features_without_selection
from weald.cascade.members.base import FEWEST_FOLDS, Member, in_blocks, require_two_rows

_WIDE = 24  # categories. A column of more has target means, beside the indicators of its commonest.
_WAVES, _MOST_WAVED = 3, 64  # for each number, and the most numbers that get them
_SOFT_LIMIT = 3.0  # quartile ranges
_CHECKS, _PATIENCE = 20, 5  # how often the held-out loss is taken, and how often it may fail to fall
_MOST_CHECKED_ROWS = 2**12
_WARM_UP = 20  # steps
_AVERAGED = 1 / 8  # of the steps so far
_ROWS_A_BLOCK = 2**12
_DRAWS_A_SECOND = 2e5  # a low estimate, by which a time limit shortens the schedule
_TRAINING = 0.7  # of the time left


def _design_matrix(preprocessor: Preprocessor, X: Array) -> Array:
    """Rows x columns, clipped softly, with a last column of zeros for the inputs that only pad."""
    columns = preprocessor.apply(X)
    columns /= np.sqrt(1 + (columns / _SOFT_LIMIT) ** 2)
    design = np.zeros((len(X), len(columns) + 1), np.float32)
    design[:, :-1] = columns.T
    return design


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralNetwork(Member, saved_as="neural_network"):
    """The mean of a network for each fold, which leaves it out. The folds choose one length for all."""

    n_units: int = 64
    n_layers: int = 3
    n_steps: int = 1000  # at most
    batch_size: int = 64  # a multiple of 4
    learning_rate: float = 0.015
    weight_decay: float = 0.06
    n_folds: int = 5
    made_features: bool = False

    saved_fields: ClassVar = {
        "made_features": Field("features_", instance(MadeFeatures)),
        "preprocessor": Field("preprocessor_", instance(Preprocessor)),
        "widths": Field("widths_", INTEGERS),
        "input_columns": Field("sources_", INTEGERS),
        "weights": Field("parameters_", array("f", 2)),  # networks x parameters
        "scale": Field("scale_", FLOATS),
        "intercept": Field("intercept_", FLOATS),
    }

    def check_fields(self) -> None:
        super().check_fields()
        self.features_.check_columns(self.n_table_columns, self.inputs_)
        self.preprocessor_.check_columns(self.n_table_columns + len(self.features_))
        widths, sources = self.widths_.tolist(), self.sources_
        are_padded = len(widths) > 1 and all(0 < each == padded_width(each) for each in widths)
        require(
            are_padded and widths[-1] >= self.width and widths[0] == len(sources), "a network has bad widths"
        )
        require(0 <= sources.min() <= sources.max() <= len(self.preprocessor_), "a network has bad inputs")
        sized = len(self.scale_) == len(self.intercept_) == self.width and len(self.parameters_)
        require(sized and self.parameters_.shape[1] == self._shape.n_parameters, "a network has bad weights")

    def check_table(self, data: Dataset) -> None:
        require_two_rows(data)
        try:
            _ = data.preprocessor
        except ConstantTableError:
            if data.words is None:
                raise

    @property
    def cost(self) -> float:
        return 3.0

    def miniature(self, fraction: float) -> Self:
        if fraction == 1:
            return replace(self)
        n_steps = round(self.n_steps * min(fraction * self.n_folds / FEWEST_FOLDS, 1))
        return replace(self, n_steps=max(n_steps, 1), n_folds=FEWEST_FOLDS)

    @property
    def _shape(self) -> Shape:
        return Shape(self.widths_, self.sources_)

    def cross_fit(self, data: Dataset, random: RandomState) -> Array:
        folds = data.holdout.folds(self.n_folds, random)
        seen = [folds != fold for fold in range(folds.max() + 1)]
        made = features_without_selection(data, seen, _WIDE if self.made_features else None, random)
        self.features_, self.intercept_ = made.features, data.prior
        self.scale_ = data.target_range * np.sqrt(np.mean(data.scaled_targets**2, axis=0))
        columns = [made.columns(fold) for fold in range(len(seen))]
        self._learn_inputs(data.with_columns(columns[0]))
        seconds = _TRAINING * budget.seconds_each(len(seen), count_threads(self.n_jobs))
        job = _Job(
            self, data, seen, columns, draw_seeds(random, len(seen)), seconds, budget.current().advance
        )
        numbers = np.arange(len(seen))
        batches = run_batches(job, numbers, data.X.shape, self.n_jobs, is_slow=True, abandon=job.abandon)
        snapshots, curves = zip(*chain.from_iterable(batches), strict=True)
        self.parameters_ = np.array([own[: best_rounds(curves) + 1][-1] for own in snapshots])
        predictions = np.empty((len(data), data.targets.width))
        for fold, own in enumerate(snapshots):
            chosen_by_others = own[: best_rounds(curves[:fold] + curves[fold + 1 :]) + 1][-1]
            predictions[~seen[fold]] = self._answers(
                chosen_by_others[None], job.design_matrix(fold, ~seen[fold])
            )
        return predictions

    def _learn_inputs(self, table: Dataset) -> None:
        """Each column of the design matrix is an input, and a number that is no flag has waves too."""
        self.preprocessor_ = learn_preprocessor(table.X, table.n_levels, table.time, robust=True)
        n_columns = len(self.preprocessor_)
        is_number = (self.preprocessor_.categories == NUMBER) & ~self.preprocessor_.are_flags
        sources = np.r_[np.arange(n_columns), np.flatnonzero(is_number)[:_MOST_WAVED].repeat(_WAVES)]
        self.sources_ = np.pad(
            sources, (0, padded_width(len(sources)) - len(sources)), constant_values=n_columns
        )
        hidden = [padded_width(self.n_units)] * self.n_layers
        self.widths_ = np.array([len(self.sources_), *hidden, padded_width(table.targets.width)])

    def _answers(self, by_network: Array, design: Array) -> Array:
        """The mean of some networks', from their parameters."""
        outputs = self._shape.outputs(by_network, design)[..., : len(self.scale_)].astype(
            np.float64, order="C"
        )
        if self._loss is LOG_LOSS:
            softmax(outputs.reshape(-1, len(self.scale_)))
        else:
            outputs = outputs * self.scale_ + self.intercept_
        return sum(outputs[1:], outputs[0]) / len(outputs)

    def predict_rows(self, X: Matrix, words: Words, n_jobs: int | None) -> Array:
        return in_blocks(self._predict_block, self.features_.append(X, words), _ROWS_A_BLOCK, n_jobs)

    def _predict_block(self, X: Array) -> Array:
        return self._answers(self.parameters_, _design_matrix(self.preprocessor_, X))


def _schedule(n_steps: int, rate: float) -> tuple[Array, Array]:
    """By step: the rate, which rises and then falls to a tenth, and the step's share of the average."""
    steps = np.arange(1, n_steps + 1)
    rates = rate * np.minimum(steps / _WARM_UP, 1) * (1 - 0.9 * (steps / n_steps) ** 2)
    return rates, np.minimum(1 / (_AVERAGED * steps), 1)


@dataclass
class _Job:
    """For each fold, a network's averaged parameters at every check, and its held-out losses there."""

    member: NeuralNetwork
    data: Dataset
    seen: list[Array]  # by fold, like the next two
    columns: list[Array]  # the made features
    seeds: Array
    seconds: float  # for each
    advance: Callable[[float], None] | None
    abandoned: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker has nobody to tell."""
        return vars(self) | {"advance": None}

    def __call__(self, folds: Array) -> list[tuple[list[Array], Array]]:
        return [self._train(fold) for fold in folds]

    def abandon(self) -> None:
        self.abandoned = True

    def design_matrix(self, fold: int, rows: Array) -> Array:
        return _design_matrix(
            self.member.preprocessor_, np.hstack([self.data.X[rows], self.columns[fold][rows]])
        )

    def _targets(self, rows: Array) -> tuple[Array, Array]:
        """What the outputs should give, and the biases that they start from."""
        data, scale = self.data, self.member.scale_
        if data.n_classes:
            return data.encoded_targets[rows], np.log(data.prior.clip(1e-6))
        return (data.encoded_targets[rows] - data.prior) / np.where(scale > 0, scale, 1), np.zeros(len(scale))

    def _judge(self, fold: int) -> Callable[[Array], float]:
        """From parameters to the loss on a sample of the fold, in a unit that all folds share."""
        rows = np.flatnonzero(~self.seen[fold])
        rows = rows[spread_rows(len(rows), _MOST_CHECKED_ROWS)]
        design, member, data = self.design_matrix(fold, rows), self.member, self.data
        weights = data.held_out_weights[rows]
        return lambda parameters: (
            weights * member._loss.by_row(data, member._answers(parameters[None], design), rows)
        ).sum()

    def _train(self, fold: int) -> tuple[list[Array], Array]:
        member, random, started = self.member, np.random.default_rng(self.seeds[fold]), monotonic()
        n_steps = int(np.clip(self.seconds * _DRAWS_A_SECOND / member.batch_size, 1, member.n_steps))
        n_draws = n_steps * member.batch_size
        rows = np.sort(random.permutation(np.flatnonzero(self.seen[fold]))[:n_draws])
        epochs = [random.permutation(len(rows)) for _ in range(-(-n_draws // len(rows)))]
        batches = np.concatenate(epochs)[:n_draws].reshape(n_steps, -1)
        (targets, biases), (rates, shares) = self._targets(rows), _schedule(n_steps, member.learning_rate)
        parameters = initial_parameters(member._shape, len(member.preprocessor_), biases, random)
        network = member._shape.network(parameters, self.design_matrix(fold, rows), member.batch_size)
        weights, classifies = self.data.mean_one_weights[rows], bool(self.data.n_classes)
        training, judge = (
            start_training(network, targets, weights, classifies, member.weight_decay),
            self._judge(fold),
        )
        snapshots, losses = [parameters.copy()], [judge(parameters)]
        for steps in np.array_split(np.arange(n_steps), min(_CHECKS, n_steps)):
            take_steps(network, training, batches[steps], rates[steps], shares[steps])
            snapshots.append(training.averages.copy())
            losses.append(judge(training.averages))
            if self.advance is not None:
                self.advance(len(steps) / n_steps / len(self.seen))
            is_late = (monotonic() - started) * len(losses) / (len(losses) - 1) > self.seconds
            if self.abandoned or is_late or len(losses) - np.argmin(losses) > _PATIENCE:
                break
        return snapshots, np.array(losses)
