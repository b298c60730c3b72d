"""Cross-fitting a level's members: two at a time, within the time left, and further ones while they help."""

import math
from collections.abc import Sequence
from contextvars import copy_context
from time import perf_counter

import numpy as np
from numpy.random import RandomState

from weald._base.blending import blended_error
from weald._base.dataset import Dataset
from weald._engine import budget
from weald._engine.buffers import Array
from weald._engine.executors import count_threads, in_background, is_on_cluster
from weald._engine.samples import draw_seeds
from weald.cascade.members.base import CrossFitted, Member

_LEEWAY = 2.0  # times its even share, that a member may take of the time left
_LAST_SECONDS = 0.12  # of a level's time, in which no member is begun
_PATIENCE, _TOLERANCE = 3, 2e-4  # so many further members must take this fraction off the error


def cross_fit_members(
    data: Dataset,
    members: Sequence[Member],
    n_needed: int,
    random: RandomState,
    n_jobs: int | None,
    may_skip: bool,
) -> tuple[Array, Array]:
    """The held-out predictions and the seconds of the first members. Those past `n_needed` must help."""
    by_member, seconds = np.empty((len(members), len(data), data.targets.width)), np.empty(len(members))
    costs, seeds = np.array([member.cost for member in members]), draw_seeds(random, len(members))
    too_little = _LAST_SECONDS * budget.seconds_left() if may_skip else -math.inf

    def fit(i: int, n_threads: int | None) -> None:
        started, rivals = perf_counter(), costs[i : n_needed if i < n_needed else i + _PATIENCE]
        with budget.part(time=min(_LEEWAY * costs[i] / rivals.sum(), 1), work=costs[i] / costs[i:].sum()):
            members[i].n_jobs = n_threads
            by_member[i] = members[i].cross_fit(data, RandomState(seeds[i]))
        members[i].n_jobs, seconds[i] = n_jobs, perf_counter() - started

    n_threads, count = count_threads(n_jobs), 0
    if n_threads > 1 and _may_overlap(members[:n_needed]):  # each fills the gaps that the other leaves
        context, count = copy_context(), n_needed
        with budget.stopping_others():
            list(in_background(lambda i: context.copy().run(fit, i, -(-n_threads // 2)), range(count), 2))
    errors = []
    while count < len(members) and not (count and budget.seconds_left() < too_little):
        if count >= n_needed:
            errors.append(blended_error(data, by_member[:count]))
            if len(errors) > _PATIENCE and errors[-1] > (1 - _TOLERANCE) * errors[-1 - _PATIENCE]:
                break
        fit(count, n_jobs)
        count += 1
    return by_member[:count], seconds[:count]


def _may_overlap(members: Sequence[Member]) -> bool:
    """Other libraries' estimators need not be safe in threads, and a time limit is shared out in turn."""
    are_ours = not any(isinstance(member, CrossFitted) for member in members)
    return are_ours and len(members) > 2 and math.isinf(budget.seconds_left()) and not is_on_cluster()
