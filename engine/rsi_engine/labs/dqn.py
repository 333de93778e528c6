"""Replay and a target network, each with and without the other, on CartPole capped at 200."""

from collections.abc import Iterator, Sequence

import numpy as np

from rsi_engine.config.study import DqnSettings
from rsi_engine.core.events import Event
from rsi_engine.labs.common import SCORE, cartpole, cartpole_references
from rsi_engine.rl.dqn import Variant
from rsi_engine.rl.dqn_trainer import DqnTrainer
from rsi_engine.rl.reporting import concluded, exceeds, observed
from rsi_engine.rl.session import Session, StageResult

_ARMS = {
    "both": Variant(),
    "replay": Variant(target="none"),
    "target": Variant(replay=False),
    "neither": Variant(replay=False, target="none"),
}
_PUBLISHED = {"both": 144.20, "replay": 53.45, "target": 53.45, "neither": 48.81}
_LANES, _LAST_EPISODES, _STEPS_A_POINT = 16, 60, 100
_SETTINGS = DqnSettings(
    steps=6000,
    hidden=(64, 64),
    lr=1e-3,
    loss="mse",
    max_grad_norm=1e9,
    buffer=10_000,
    warmup=500,
    train_every=4,
    burst=4,
    target_every=50,
    exploration=0.5,
    final_epsilon=0.05,
)


class _Ablation:
    def __init__(self, session: Session, seeds: Sequence[int]) -> None:
        learners = [(seed, variant) for variant in _ARMS.values() for seed in seeds]
        self._trainer = DqnTrainer(
            cartpole(), learners, _SETTINGS, session.device, session.notify, _LANES, _LAST_EPISODES
        )
        self.saved, self.restore = self._trainer.saved, self._trainer.restore

    def run(self) -> Iterator[list[Event]]:
        trainer = self._trainer
        yield cartpole_references()
        while trainer.steps < _SETTINGS.steps:
            for _ in trainer.advance(trainer.steps + _STEPS_A_POINT):
                done = trainer.steps / _SETTINGS.steps
                yield [
                    e
                    for arm, scores in self._scores().items()
                    for e in observed(
                        SCORE, "steps of 16 environments", arm, trainer.steps, scores, done
                    )
                ]

    def outcome(self) -> StageResult:
        return StageResult([], self._scores())

    def _scores(self) -> dict[str, list[float]]:
        return dict(
            zip(_ARMS, self._trainer.scores().reshape(len(_ARMS), -1).tolist(), strict=True)
        )


def run(session: Session, seeds: Sequence[int]) -> None:
    scores = session.stage("ablation", lambda: _Ablation(session, seeds))
    both, replay, target, neither = (np.array(scores[arm]) for arm in _ARMS)
    session.tell(
        *(concluded(arm, SCORE, scores[arm], _PUBLISHED[arm]) for arm in _ARMS),
        exceeds("Both together beat replay alone", both, replay),
        exceeds("Both together beat a target network alone", both, target),
        exceeds("Replay alone beats neither", replay, neither),
        exceeds("A target network alone beats neither", target, neither),
        exceeds(
            "Together they add more than the sum of what each adds", both + neither, replay + target
        ),
    )
