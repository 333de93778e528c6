"""Carries out `rsi-tui train`: trains a learner for each seed, and saves its best as a program."""

import math
import statistics
from collections.abc import Iterator

import msgspec
import numpy as np

from rsi_engine.config.study import StudyJob
from rsi_engine.config.training import ALGORITHMS, DQNSettings
from rsi_engine.core import events
from rsi_engine.programs import parsing
from rsi_engine.rl import export, scoring
from rsi_engine.rl.dqn import Variant
from rsi_engine.rl.dqn_trainer import DQNTrainer
from rsi_engine.rl.envs import Array, EnvSpec
from rsi_engine.rl.policy_gradients import PolicyGradientTrainer
from rsi_engine.rl.reporting import curve_point, reference_lines, results
from rsi_engine.rl.session import Session
from rsi_engine.rl.stage import Stage, StageResult, StateDict

_CHARTS = ("return while training", "return when greedy")
_MAX_POINTS, _MIN_STEPS_PER_POINT = 100, 250
_MAX_EVALUATIONS, _MIN_STEPS_PER_EVALUATION = 25, 2000


def run(session: Session, job: StudyJob) -> None:
    env = EnvSpec(job.env_id, job.evaluation.env_args, job.evaluation.max_steps)
    metrics = session.run_stage("train", _TrainingStage, session, job, env)
    session.emit(*results(job.study.name, metrics, published={}))


class _TrainingStage(Stage):
    """Trains the learners, and records their returns at evenly spaced points of two curves."""

    def __init__(self, session: Session, job: StudyJob, env: EnvSpec) -> None:
        self._study, self._evaluation, self._env = job.study, job.evaluation, env
        seeds, algorithm = list(job.study.seeds), job.study.name
        settings = msgspec.convert(job.study.settings, ALGORITHMS[algorithm])
        self._trainer: DQNTrainer | PolicyGradientTrainer
        if isinstance(settings, DQNSettings):
            options = (not settings.no_replay, settings.target, settings.double, settings.dueling)
            learners = [(seed, Variant(*options)) for seed in seeds]
            self._trainer = DQNTrainer(env, learners, settings, session.device, session.warn)
        else:
            self._trainer = PolicyGradientTrainer(env, seeds, settings, session.device)
        self._best = scoring.BestWeights(env, seeds, self._trainer.network)
        count = max(1, min(_MAX_POINTS, settings.steps // _MIN_STEPS_PER_POINT))
        self._point_steps = np.array([settings.steps * n // count for n in range(1, count + 1)])
        evaluations = max(1, min(_MAX_EVALUATIONS, settings.steps // _MIN_STEPS_PER_EVALUATION))
        # Greedy play is evaluated at every so many points, counted back from the last.
        self._is_evaluated = (count - 1 - np.arange(count)) % (count // evaluations) == 0
        self._curves = np.full((len(_CHARTS), count, len(seeds)), np.nan)
        self._reached = np.zeros(len(seeds), np.int64)  # How many points each learner has passed.

    def state_dict(self) -> StateDict:
        best: StateDict = {"best": self._best.weights, "best scores": self._best.scores}
        curves = {"curves": self._curves, "reached": self._reached}
        return {**self._trainer.state_dict(), **best, **curves}

    def restore(self) -> None:
        if isinstance(self._trainer, DQNTrainer):  # Only it is checkpointed in mid-episode.
            self._trainer.episodes.restore()

    def run(self) -> Iterator[list[events.Event]]:
        trainer, env = self._trainer, self._env
        levels = {"random": scoring.random_return(env, 20), "solved": env.solved_at}
        known = {name: y for name, y in levels.items() if y is not None and math.isfinite(y)}
        yield [line for chart in _CHARTS for line in reference_lines(chart, known)]
        while (point := self._reached.min()) < len(self._point_steps):
            if isinstance(trainer, DQNTrainer):
                # Each empty list of events is a chance to save a checkpoint.
                yield from ([] for _ in trainer.train_until(int(self._point_steps[point])))
                steps = np.full(len(trainer.seeds), trainer.steps)
                self._record(steps, trainer.episodes.mean_returns())
            else:
                trainer.train_batch()
                self._record(trainer.steps, trainer.scores)
            yield list(self._curve_points(point, self._reached.min()))

    def _record(self, steps: Array, scores: Array) -> None:
        """Fills in the points that each learner has just passed, evaluating it where one is due."""
        reached = np.searchsorted(self._point_steps, steps, side="right")
        points = np.arange(len(self._point_steps))[:, None]
        is_new = (self._reached <= points) & (points < reached)
        self._curves[0] = np.where(is_new, scores, self._curves[0])
        is_due = is_new & self._is_evaluated[:, None]
        # The seeds of an evaluation depend on its point, so each point is evaluated separately.
        for point in np.flatnonzero(is_due.any(1)).tolist():
            learners = np.flatnonzero(is_due[point])
            self._curves[1, point, learners] = self._best.evaluate(learners, point)
        self._reached[:] = reached

    def _curve_points(self, start: int, end: int) -> Iterator[events.Event]:
        for point in range(start, end):
            steps, done = self._point_steps[point], (point + 1) / len(self._point_steps)
            for chart, curve in zip(_CHARTS, self._curves, strict=True):
                yield from curve_point(chart, "steps", self._study.name, steps, curve[point], done)

    def result(self) -> StageResult:
        """Scores each learner's best weights, and reports them as a candidate of the run."""
        study, env, layers = self._study, self._env, self._best.layers
        search, heldout = self._evaluation.seeds or (), self._evaluation.heldout_seeds or ()
        returns, lengths = scoring.play(env, layers, [[*search, *heldout]] * len(study.seeds))
        search_returns, heldout_returns = np.hsplit(returns, [len(search)])
        steps, candidates = int(self._point_steps[-1]), list[events.Event]()
        for n, seed in enumerate(study.seeds):
            code = export.as_program(env, layers, n, f"{study.name} on {env.env_id}, seed {seed}")
            scores, unseen = tuple(search_returns[n].tolist()), tuple(heldout_returns[n].tolist())
            id, unseen_mean = f"c{n}", statistics.fmean(unseen)
            candidates += [
                events.Asked(candidate=id, operator=study.name),
                events.Written(candidate=id, code=code, name=f"seed {seed}", steps=steps),
                events.Scored(
                    candidate=id,
                    score=statistics.fmean(scores),
                    scores=scores,
                    fingerprint=parsing.digest(code),
                    episodes=len(search),
                    steps=int(lengths[n, : len(search)].sum()),
                ),
                events.Measured(candidate=id, panel="heldout", score=unseen_mean, scores=unseen),
            ]
        # "confirmed" is the return by which each learner's best weights were chosen.
        metrics = {"heldout": heldout_returns.mean(1), "confirmed": self._best.scores}
        if np.isfinite(last := self._curves[0, -1]).all():
            metrics["last training return"] = last
        return StageResult({name: values.tolist() for name, values in metrics.items()}, candidates)
