"""Trains DQNs to pick edits that speed up a nearest-neighbour search, after Vedant2100's CodeLab.

The order of the stages matters: the weights are frozen before any held-out workload is timed.

The arms are four DQNs, random edits, the one fixed sequence that is best on the training workloads,
the best sequence for each held-out workload (the oracle), and single calls of libraries.

The default differs from `--published` in four ways: 32 seeds, not 6; 300 episodes, not 75; the
median of 21 shuffled timings, not of 3 in a row; and a reward that is not clipped. The harder suite
adds a k-d tree, a second job and data on which float32 goes wrong. Its episodes have only three
edits, since with more a fixed script can try everything. `--factorial` measures each part of the
DQN.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rsi_engine.config.labs import CodeLabSettings
from rsi_engine.config.training import plain_dqn
from rsi_engine.runs.events import Event
from rsi_engine.training.algorithms.dqn import Variant
from rsi_engine.training.algorithms.edit_trainer import EditTrainer, greedy_actions
from rsi_engine.training.algorithms.stage import Stage, StageResult, StateDict
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.codelab import report
from rsi_engine.training.labs.codelab.env import EditEnv, Episodes
from rsi_engine.training.labs.codelab.programs import every_program, library_sources
from rsi_engine.training.labs.codelab.suites import SUITES, Workload
from rsi_engine.training.labs.codelab.timing import Sources, TimingMethod, TimingStage
from rsi_engine.training.studies.reporting import curve_point, reference_lines
from rsi_engine.training.studies.session import Session
from rsi_engine.util.errors import RunError

_Arms = dict[str, Variant]
_ARMS = {
    "online": Variant(target="none"),
    "target": Variant(),
    "double": Variant(double=True),
    "dueling": Variant(target="soft", double=True, dueling=True),
}
_FACTORIAL_ARMS = {
    target + double + dueling: Variant(True, target, bool(double), bool(dueling))
    for target in ("none", "hard", "soft")
    for double, dueling in itertools.product(("", "+double"), ("", "+dueling"))
}
_LEARNER = plain_dqn(
    hidden=(48, 48), lr=1e-3, gamma=0.95, batch_size=32, max_grad_norm=5, target_every=45
)
_BUFFER_SIZE = 5000
_EPSILONS = (0.42, 0.08)
_POINTS = 25
_CHART = "speed-up in training"
_SPANS = {"calibration": (0.0, 0.25), "training": (0.25, 0.7), "held-out": (0.7, 1.0)}


class _Protocol(NamedTuple):
    """Says how long the learners train, and how often each program is timed."""

    episodes: int
    timings: int
    reward_clip: float | None = None


_PROTOCOLS = {"published": _Protocol(300, 21), "harder": _Protocol(1000, 5)}  # By suite.
_PUBLISHED_PROTOCOL = _Protocol(75, 3, reward_clip=0.8)


def run(session: Session, seeds: Sequence[int], settings: CodeLabSettings) -> None:
    """Times the programs, trains on those times, and judges every arm on held-out workloads."""
    suite = SUITES[settings.suite]
    arms = _FACTORIAL_ARMS if settings.factorial else _ARMS
    protocol = _PUBLISHED_PROTOCOL if settings.published else _PROTOCOLS[settings.suite]
    method = TimingMethod(settings.sandbox, protocol.timings, interleaved=not settings.published)

    def programs(job: str) -> list[str]:
        return [program.source(job) for program in every_program(suite.kernels)]

    def with_libraries(job: str) -> list[str]:
        return [*programs(job), *library_sources(job).values()]

    calibration = _measure(session, "calibration", suite.training, programs, method)
    training = EditEnv(suite, suite.training, calibration, protocol.reward_clip)
    layers = session.run_stage(
        "training", _TrainingStage, session, training, arms, seeds, protocol.episodes
    )
    times = _measure(session, "held-out", suite.heldout, with_libraries, method)
    heldout = EditEnv(suite, suite.heldout, times)
    played = _play_every_arm(training, heldout, layers, arms, seeds)
    results = report.Results(settings, seeds, list(arms), training, heldout, times, played)
    session.run_function("report", report.conclude, results, session.folder.results)


def _play_every_arm(
    training: EditEnv, heldout: EditEnv, layers: Any, arms: _Arms, seeds: Sequence[int]
) -> dict[str, Episodes]:
    """Plays the held-out workloads with the trained DQNs, and with the arms that do not learn."""
    shape = (heldout.num_workloads, heldout.episode_length)
    rngs = [np.random.default_rng(seed) for seed in seeds]
    random_edits = np.array([rng.integers(heldout.num_actions, size=shape) for rng in rngs])
    played = {"random": heldout.follow(random_edits)}

    learnt = heldout.play(lambda obs, _: greedy_actions(layers, obs), len(arms) * len(seeds))
    for number, arm in enumerate(arms):
        own = slice(number * len(seeds), (number + 1) * len(seeds))
        played[arm] = Episodes(learnt.log_speedups[own], learnt.edits[own])

    best_in_training, _ = training.best_sequences()
    _, best_for_each = heldout.best_sequences()
    played["fixed"] = heldout.follow(best_in_training)
    played["oracle"] = heldout.follow(best_for_each)
    return played


def _measure(
    session: Session, stage: str, workloads: list[Workload], sources: Sources, method: TimingMethod
) -> Array:
    """Runs a timing stage, and returns its seconds, shaped (workload, program)."""
    seconds = session.run_stage(stage, TimingStage, workloads, sources, method, _SPANS[stage])
    if not all(np.isfinite(row[0]) for row in seconds):
        raise RunError("The starting program is wrong, so no speed-up has a meaning.")
    return np.array(seconds)


class _TrainingStage(Stage):
    """Trains a DQN for each arm and seed. Its value is their final layers."""

    def __init__(
        self, session: Session, env: EditEnv, arms: _Arms, seeds: Sequence[int], episodes: int
    ) -> None:
        settings = replace(_LEARNER, steps=episodes * env.episode_length, buffer=_BUFFER_SIZE)
        learners = [(seed, variant) for variant in arms.values() for seed in seeds]
        self._trainer = EditTrainer(env, learners, settings, session.device)
        self._env = env
        self._arms = arms
        self._episodes = episodes
        self._count = len(learners)

    def state_dict(self) -> StateDict:
        return self._trainer.state_dict()

    def run(self) -> Iterator[list[Event]]:
        fixed, oracle = self._env.best_sequences()
        levels = {"fixed": self._mean_speedup(fixed), "oracle": self._mean_speedup(oracle)}
        yield reference_lines(_CHART, levels)
        while self._trainer.episodes < self._episodes:
            for _ in range(self._episodes // _POINTS):
                epsilon = np.interp(self._trainer.episodes / self._episodes, (0, 1), _EPSILONS)
                self._trainer.train_episode(float(epsilon))
            yield self._curve_points()

    def _mean_speedup(self, edits: Array) -> float:
        return float(np.exp(self._env.follow(edits).log_speedups.mean()))

    def _curve_points(self) -> list[Event]:
        """Plays the training workloads greedily, and returns a point for each arm."""
        layers = self._trainer.copy_layers()
        played = self._env.play(lambda obs, _: greedy_actions(layers, obs), self._count)
        speedups = np.exp(played.log_speedups.mean(1)).reshape(len(self._arms), -1)
        episodes = self._trainer.episodes
        done = float(np.interp(episodes, (0, self._episodes), _SPANS["training"]))
        points: list[Event] = []
        for arm, values in zip(self._arms, speedups, strict=True):
            points += curve_point(_CHART, "episodes", arm, episodes, values, done)
        return points

    def result(self) -> StageResult:
        return StageResult(self._trainer.copy_layers())
