"""One arm of the policy-gradient labs: 1,920 episodes of CartPole, in batches."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rsi_engine.config.study import GradientSettings
from rsi_engine.core.events import Event
from rsi_engine.labs.common import SCORE, cartpole, cartpole_references
from rsi_engine.rl.policy_gradients import GradientTrainer
from rsi_engine.rl.reporting import observed
from rsi_engine.rl.session import Saved, Session, StageResult

EPISODES, TARGET = 1920, 150
NORM, TO_TARGET = "gradient norm", f"episodes to {TARGET}"
ENDLESS = 10**12
"""For `steps`: these arms count episodes."""
_EPISODES_A_POINT, _LAST_EPISODES = 48, 192


def run_arms(
    session: Session, seeds: Sequence[int], arms: Mapping[str, GradientSettings]
) -> dict[str, dict[str, list[float]]]:
    def make(place: int, arm: str) -> _Arm:
        return _Arm(
            arm,
            GradientTrainer(cartpole(), seeds, arms[arm], session.device),
            arms[arm].batch_episodes,
            place,
            len(arms),
        )

    return {
        arm: session.stage(arm, functools.partial(make, place, arm))
        for place, arm in enumerate(arms)
    }


class _Arm:
    def __init__(
        self, name: str, trainer: GradientTrainer, size: int, place: int, count: int
    ) -> None:
        self._name, self._trainer, self._size = name, trainer, size
        self._place, self._count = place, count
        self._scores, self._norms = np.zeros((2, EPISODES // size, len(trainer.seeds)))
        self.restore = trainer.restore

    def saved(self) -> Saved:
        return {**self._trainer.saved(), "all scores": self._scores, "norms": self._norms}

    def run(self) -> Iterator[list[Event]]:
        trainer, recent = self._trainer, _EPISODES_A_POINT // self._size
        yield cartpole_references()
        for batch in range(trainer.batches, len(self._scores)):
            trainer.advance()
            self._scores[batch], self._norms[batch] = trainer.scores, trainer.gradient_norms
            episodes, means = (batch + 1) * self._size, self._scores[batch + 1 - recent : batch + 1]
            if episodes % _EPISODES_A_POINT == 0:
                done = (self._place + episodes / EPISODES) / self._count
                yield observed(SCORE, "episodes", self._name, episodes, means.mean(0), done)

    def outcome(self) -> StageResult:
        """A seed that never reaches the target counts as taking all its episodes."""
        is_there = self._scores >= TARGET
        to_target = np.where(is_there.any(0), (is_there.argmax(0) + 1) * self._size, EPISODES)
        last = self._scores[-_LAST_EPISODES // self._size :].mean(0)
        return StageResult(
            [],
            {
                SCORE: last.tolist(),
                NORM: self._norms.mean(0).tolist(),
                TO_TARGET: to_target.tolist(),
            },
        )
