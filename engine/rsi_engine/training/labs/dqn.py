"""Measures what replay and a target network each add to DQN, alone and together, on CartPole."""

from collections.abc import Iterator, Sequence

import numpy as np

from rsi_engine.config.training import plain_dqn
from rsi_engine.runs.events import Event
from rsi_engine.training.algorithms.dqn import Variant
from rsi_engine.training.algorithms.dqn_trainer import DQNTrainer
from rsi_engine.training.algorithms.stage import Stage, StageResult, StateDict
from rsi_engine.training.labs.cartpole import SCORE, env, references
from rsi_engine.training.studies.reporting import claim_greater, curve_point, result
from rsi_engine.training.studies.session import Session

_ARMS = {
    "both": Variant(),
    "replay": Variant(target="none"),
    "target": Variant(replay=False),
    "neither": Variant(replay=False, target="none"),
}
_PUBLISHED = {"both": 144.20, "replay": 53.45, "target": 53.45, "neither": 48.81}
_NUM_ENVS = 16
_WINDOW = 60
_STEPS_PER_POINT = 100
_AXIS = "steps of 16 environments"
_SETTINGS = plain_dqn(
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


def run(session: Session, seeds: Sequence[int]) -> None:
    """Trains the four variants together, and tests the published claims."""
    scores = session.run_stage("ablation", _AblationStage, session, seeds)
    both, replay, target, neither = (np.array(scores[arm]) for arm in _ARMS)
    joint = both + neither
    separate = replay + target
    session.emit(
        *(result(arm, SCORE, scores[arm], _PUBLISHED[arm]) for arm in _ARMS),
        claim_greater("Both together beat replay alone", both, replay),
        claim_greater("Both together beat a target network alone", both, target),
        claim_greater("Replay alone beats neither", replay, neither),
        claim_greater("A target network alone beats neither", target, neither),
        claim_greater("Together they add more than the sum of what each adds", joint, separate),
    )


class _AblationStage(Stage):
    """Trains every arm and seed at once. Its value is each arm's scores."""

    def __init__(self, session: Session, seeds: Sequence[int]) -> None:
        learners = [(seed, variant) for variant in _ARMS.values() for seed in seeds]
        self._trainer = DQNTrainer(
            env(), learners, _SETTINGS, session.device, session.warn, _NUM_ENVS, _WINDOW
        )

    def state_dict(self) -> StateDict:
        return self._trainer.state_dict()

    def restore(self) -> None:
        self._trainer.episodes.restore()

    def run(self) -> Iterator[list[Event]]:
        trainer = self._trainer
        yield references()
        while trainer.steps < _SETTINGS.steps:
            for _ in trainer.train_until(trainer.steps + _STEPS_PER_POINT):
                done = trainer.steps / _SETTINGS.steps
                points: list[Event] = []
                for arm, scores in self.result().value.items():
                    points += curve_point(SCORE, _AXIS, arm, trainer.steps, scores, done)
                yield points

    def result(self) -> StageResult:
        by_arm = self._trainer.episodes.mean_returns().reshape(len(_ARMS), -1)
        return StageResult(dict(zip(_ARMS, by_arm.tolist(), strict=True)))
