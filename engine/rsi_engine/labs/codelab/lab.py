"""A DQN picks edits that speed up a nearest-neighbour search, after CodeLab RSI (Vedant2100).

The order of the stages is the method: the weights are frozen before a held-out workload is timed.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rsi_engine.config.study import CodeLabSettings, DqnSettings
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.labs.codelab import report
from rsi_engine.labs.codelab.programs import every_program, libraries
from rsi_engine.labs.codelab.suites import SUITES, Workload
from rsi_engine.labs.codelab.timing import Timing
from rsi_engine.labs.codelab.world import EditWorld
from rsi_engine.labs.common import Quick, Span, share_of
from rsi_engine.rl.dqn import Variant
from rsi_engine.rl.edit_trainer import EditTrainer, greedy
from rsi_engine.rl.reporting import observed
from rsi_engine.rl.session import Session, StageResult
from rsi_engine.util.errors import RunError

_ARMS = {
    "online": Variant(target="none"),
    "target": Variant(),
    "double": Variant(double=True),
    "dueling": Variant(target="soft", double=True, dueling=True),
}
_FACTORIAL = {
    target + "+double" * double + "+dueling" * dueling: Variant(True, target, double, dueling)
    for target in ("none", "hard", "soft")
    for double, dueling in itertools.product((False, True), repeat=2)
}
_EPSILONS, _POINTS = (0.42, 0.08), 25
_CHART = "speed-up in training"
_CALIBRATION, _TRAINING, _HELDOUT = (0.0, 0.25), (0.25, 0.7), (0.7, 1.0)


class _Protocol(NamedTuple):
    episodes: int
    repeats: int
    interleaved: bool
    clip: float | None


def _protocol(settings: CodeLabSettings) -> _Protocol:
    if settings.published:
        return _Protocol(75, 3, interleaved=False, clip=0.8)
    episodes, repeats = (1000, 5) if settings.suite == "harder" else (300, 21)
    return _Protocol(episodes, repeats, interleaved=True, clip=None)


class _Training:
    def __init__(
        self,
        session: Session,
        world: EditWorld,
        arms: dict[str, Variant],
        seeds: Sequence[int],
        episodes: int,
    ) -> None:
        settings = DqnSettings(
            steps=episodes * world.edits,
            hidden=(48, 48),
            lr=1e-3,
            gamma=0.95,
            batch_size=32,
            buffer=5000,
            max_grad_norm=5,
            target_every=45,
        )
        learners = [(seed, variant) for variant in arms.values() for seed in seeds]
        self._trainer = EditTrainer(world, learners, settings, session.device)
        self._world, self._arms, self._episodes = world, arms, episodes
        self._count, self.saved = len(learners), self._trainer.saved

    def restore(self) -> None: ...

    def run(self) -> Iterator[list[Event]]:
        world, trainer = self._world, self._trainer
        levels = (np.exp(world.follow(edits)[0].mean()) for edits in world.best_sequences())
        yield [
            events.Referenced(chart=_CHART, name=name, value=float(level))
            for name, level in zip(("fixed", "oracle"), levels, strict=True)
        ]
        while trainer.episodes < self._episodes:
            for _ in range(self._episodes // _POINTS):
                share = trainer.episodes / self._episodes
                trainer.play_episode(float(np.interp(share, (0, 1), _EPSILONS)))
            gains, _ = world.play(lambda seen, _: greedy(trainer.frozen(), seen), self._count)
            speed_ups = np.exp(gains.mean(1)).reshape(len(self._arms), -1)
            done = share_of(_TRAINING, trainer.episodes / self._episodes)
            yield [
                event
                for arm, values in zip(self._arms, speed_ups, strict=True)
                for event in observed(_CHART, "episodes", arm, trainer.episodes, values, done)
            ]

    def outcome(self) -> StageResult:
        return StageResult([], self._trainer.frozen())


def run(session: Session, seeds: Sequence[int], settings: CodeLabSettings) -> None:
    suite, protocol = SUITES[settings.suite], _protocol(settings)
    arms = _FACTORIAL if settings.factorial else _ARMS

    def timed(
        name: str, workloads: list[Workload], span: Span, *, with_libraries: bool
    ) -> np.ndarray:
        def sources(job: str) -> list[str]:
            ours = [program.source(job) for program in every_program(suite.kernels)]
            return [*ours, *libraries(job).values()] if with_libraries else ours

        seconds = np.array(
            session.stage(
                name,
                lambda: Timing(
                    workloads,
                    sources,
                    settings.sandbox,
                    protocol.repeats,
                    interleaved=protocol.interleaved,
                    span=span,
                ),
            )
        )
        if not np.isfinite(seconds[:, 0]).all():
            raise RunError("The starting program is wrong, so no speed-up has a meaning.")
        return seconds

    calibration = timed("calibration", suite.training, _CALIBRATION, with_libraries=False)
    training = EditWorld(suite, suite.training, calibration, protocol.clip)
    weights = session.stage(
        "training", lambda: _Training(session, training, arms, seeds, protocol.episodes)
    )
    measured = timed("held-out", suite.heldout, _HELDOUT, with_libraries=True)
    heldout = EditWorld(suite, suite.heldout, measured)

    gains, edits = heldout.play(lambda seen, _: greedy(weights, seen), len(arms) * len(seeds))
    each_arms = zip(np.split(gains, len(arms)), np.split(edits, len(arms)), strict=True)
    shape = (heldout.cases, heldout.edits)
    drawn = [np.random.default_rng(seed).integers(heldout.choices, size=shape) for seed in seeds]
    played = {
        "random": heldout.follow(np.array(drawn)),
        **dict(zip(arms, each_arms, strict=True)),
        "fixed": heldout.follow(training.best_sequences()[0]),
        "oracle": heldout.follow(heldout.best_sequences()[1]),
    }
    results = report.Results(settings, seeds, list(arms), training, heldout, measured, played)
    session.stage("report", lambda: Quick(report.conclude, results, session.results_folder))
