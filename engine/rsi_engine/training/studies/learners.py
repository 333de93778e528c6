"""Trains a group of seeds in one process, and records their curves and their best policies."""

import math
import time
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from rsi_engine.config.study import StudyJob
from rsi_engine.config.training import DQNSettings, PPOSettings, Settings, settings_of
from rsi_engine.runs.state.study_state import RETURN_CHARTS
from rsi_engine.training.algorithms import scoring
from rsi_engine.training.algorithms.dqn import Variant
from rsi_engine.training.algorithms.dqn_trainer import DQNTrainer
from rsi_engine.training.algorithms.policy_gradients import PolicyGradientTrainer
from rsi_engine.training.algorithms.ppo_trainer import PPOTrainer
from rsi_engine.training.algorithms.stage import StateDict, fill
from rsi_engine.training.algorithms.trainer import Policies, Trainer
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import Array

TRAINING, GREEDY, BEST = RETURN_CHARTS
_POINTS = 100
_MIN_STEPS_PER_POINT = 250
_MAX_STEPS_PER_POINT = 10_000
_EVALUATIONS = 25
_MIN_STEPS_PER_EVALUATION = 2000
_SLICE_SECONDS = 0.2
_Record = tuple[int, str, int, float]


class Schedule:
    """Spaces a run's curve points and evaluations. The spacing stays if the run is extended."""

    def __init__(self, planned_steps: int, total_steps: int) -> None:
        self._planned = planned_steps
        self._total = total_steps
        count = max(1, min(_POINTS, planned_steps // _MIN_STEPS_PER_POINT))
        self._count = max(count, planned_steps // _MAX_STEPS_PER_POINT)
        evaluations = max(1, min(_EVALUATIONS, planned_steps // _MIN_STEPS_PER_EVALUATION))
        self._evaluated_every = count // evaluations

    def steps_at(self, point: int) -> int:
        """Returns the steps after which a point is recorded."""
        return min(self._planned * (point + 1) // self._count, self._total)

    def points_by(self, steps: int) -> int:
        """Counts the points that a learner with this many steps has passed."""
        passed = ((steps + 1) * self._count - 1) // self._planned
        steps_at_last_point = self._planned * passed // self._count
        if steps >= self._total > steps_at_last_point:
            return passed + 1  # A run that ends between two points gets one more.
        return passed

    def is_evaluated(self, point: int) -> bool:
        """Says whether the greedy policy is scored at a point."""
        is_due = (self._count - 1 - point) % self._evaluated_every == 0
        return is_due or self.steps_at(point) == self._total


class Progress(NamedTuple):
    """Reports a slice of training. Each record is a point, a chart, a learner and its value."""

    records: list[_Record]
    points: int  # How many points every learner has passed.
    is_done: bool


class Result(NamedTuple):
    """Holds what one learner hands over. Returns and lengths have a value for each episode."""

    best: Policies
    final: Policies
    steps: int
    best_step: int
    confirmed: float  # The mean return by which the best policy was chosen.
    last_return: float
    search: Array
    search_lengths: Array
    heldout: Array
    final_heldout: Array


class LearnerGroup:
    """Trains some of a run's seeds as one batched network."""

    def __init__(self, job: StudyJob, env: EnvSpec, seeds: list[int], device: torch.device) -> None:
        self._job = job
        self._env = env
        self._warnings: list[str] = []
        settings = settings_of(job.study.name, job.study.settings)
        self._schedule = Schedule(settings.steps, job.steps)
        self._trainer = self._new_trainer(settings, seeds, device)
        self._best = scoring.BestPolicies(env, self._trainer)
        self._recorded_steps = np.zeros(len(seeds), np.int64)

    def warnings(self) -> list[str]:
        """Returns what the trainer has warned of."""
        return self._warnings

    def save(self) -> dict[str, Array]:
        """Returns the group's part of a checkpoint."""
        return {key: torch.as_tensor(each).cpu().numpy() for key, each in self._arrays().items()}

    def load(self, saved: dict[str, Array]) -> None:
        """Goes on from what `save` returned."""
        fill(self._arrays(), saved)
        self._trainer.restore()
        self._recorded_steps[:] = self._trainer.steps

    def advance(self) -> Progress:
        """Trains for a moment. Where it breaks off has no effect on the result."""
        deadline = time.monotonic() + _SLICE_SECONDS
        records = []
        while not self._is_done() and time.monotonic() < deadline:
            next(self._trainer.train_until(self._schedule.steps_at(self._points())))
            records += self._record()
        return Progress(records, self._points(), self._is_done())

    def results(self) -> list[Result]:
        """Scores each learner's best and final policies on the search and held-out seeds."""
        best = self._best
        final = self._trainer.policies()
        steps = np.broadcast_to(self._trainer.steps, len(best.steps))
        cut_short = np.flatnonzero(~self._has_reached() & (steps < self._job.steps))
        if len(cut_short):
            best.evaluate(cut_short, self._points())  # Training ended between two evaluations.

        search, lengths = scoring.play(self._env, best.policies, self._job.evaluation.seeds or ())
        heldout = self._heldout_returns(best.policies)
        final_heldout = heldout.copy()
        moved = np.flatnonzero(best.steps != steps)
        if len(moved):
            final_heldout[moved] = self._heldout_returns(final.select(moved))
        last_returns = self._trainer.measures()[TRAINING]
        return [
            Result(
                best=best.policies.select([n]),
                final=final.select([n]),
                steps=int(steps[n]),
                best_step=int(best.steps[n]),
                confirmed=float(best.scores[n]),
                last_return=float(last_returns[n]),
                search=search[n],
                search_lengths=lengths[n],
                heldout=heldout[n],
                final_heldout=final_heldout[n],
            )
            for n in range(len(steps))
        ]

    def _heldout_returns(self, policies: Policies) -> Array:
        returns, _ = scoring.play(self._env, policies, self._job.evaluation.heldout_seeds or ())
        return returns

    def _new_trainer(self, settings: Settings, seeds: list[int], device: torch.device) -> Trainer:
        env = self._env
        total = self._job.steps
        warn = self._warnings.append
        if isinstance(settings, DQNSettings):
            options = (not settings.no_replay, settings.target, settings.double, settings.dueling)
            learners = [(seed, Variant(*options)) for seed in seeds]
            return DQNTrainer(env, learners, settings, device, warn, total_steps=total)
        if isinstance(settings, PPOSettings) and not settings.batch_episodes:
            return PPOTrainer(env, seeds, settings, device, warn)
        extended = msgspec.structs.replace(settings, steps=total)
        return PolicyGradientTrainer(env, seeds, extended, device)

    def _arrays(self) -> StateDict:
        return {**self._trainer.state_dict(), **self._best.state_dict()}

    def _points(self) -> int:
        return self._schedule.points_by(int(self._recorded_steps.min()))

    def _has_reached(self) -> Array:
        return self._best.scores >= (math.inf if self._job.until is None else self._job.until)

    def _is_done(self) -> bool:
        return bool(self._recorded_steps.min() >= self._job.steps or self._has_reached().all())

    def _record(self) -> list[_Record]:
        """Returns the values for the points that each learner has just passed."""
        before = self._points_of_each()
        self._recorded_steps[:] = self._trainer.steps
        after = self._points_of_each()
        points = {point for pair in zip(before, after, strict=True) for point in range(*pair)}
        if not points:
            return []
        measures = self._trainer.measures()
        records = []
        for point in sorted(points):
            learners = np.flatnonzero((before <= point) & (point < after))
            charts = {TRAINING: measures[TRAINING]}  # Charts are shown in this order.
            if self._schedule.is_evaluated(point):
                charts[GREEDY] = self._greedy_returns(learners, point)
                charts[BEST] = self._best.scores
            for chart, values in (charts | measures).items():
                records += [(point, chart, n, float(values[n])) for n in learners.tolist()]
        return records

    def _points_of_each(self) -> Array:
        return np.array([self._schedule.points_by(n) for n in self._recorded_steps.tolist()])

    def _greedy_returns(self, learners: Array, point: int) -> Array:
        """Evaluates those of the learners that have yet to reach the target. The rest get NaN."""
        returns = np.full(len(self._recorded_steps), np.nan)
        due = learners[~self._has_reached()[learners]]
        if len(due):
            returns[due] = self._best.evaluate(due, point)
        return returns
