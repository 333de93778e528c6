"""Sets up the short CartPole that three labs use, and trains policy-gradient arms on it.

Episodes are capped at 200 steps. A claim is judged by the 95% interval of a difference, paired by
seed, with no correction for there being several.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rsi_engine.config.training import PolicyGradientSettings
from rsi_engine.runs.events import Event
from rsi_engine.training.algorithms import scoring
from rsi_engine.training.algorithms.policy_gradients import PolicyGradientTrainer
from rsi_engine.training.algorithms.stage import Stage, StageResult, StateDict
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.labs.vector_cartpole import CartPoleSpec
from rsi_engine.training.studies.reporting import curve_point, reference_lines
from rsi_engine.training.studies.session import Session

_MAX_STEPS = 200
_TARGET_SCORE = 150
SCORE = "score"
GRAD_NORM = "gradient norm"
TO_TARGET = f"episodes to {_TARGET_SCORE}"
EPISODES = 1920
NO_STEP_LIMIT = 10**12  # An arm's training is limited by its episodes alone.
_EPISODES_PER_POINT = 48
_SCORED_EPISODES = 192
_Arms = Mapping[str, PolicyGradientSettings]
_Metrics = dict[str, list[float]]


@functools.cache
def env() -> EnvSpec:
    """Returns CartPole with the published experiments' short time limit."""
    return CartPoleSpec(_MAX_STEPS)


@functools.cache
def random_score() -> float:
    """Returns the mean return of a policy that acts at random."""
    return float(scoring.random_returns(env(), range(500)).mean())


def references() -> list[Event]:
    """Returns the lines of the optimum and of a random policy, for the chart of scores."""
    return reference_lines(SCORE, {"optimum": _MAX_STEPS, "random": random_score()})


def run_arms(session: Session, seeds: Sequence[int], arms: _Arms) -> dict[str, _Metrics]:
    """Trains the arms in turn, and returns each arm's metrics, with a value for each seed."""
    return {arm: session.run_stage(arm, _ArmStage, session, seeds, arms, arm) for arm in arms}


class _ArmStage(Stage):
    """Trains one arm, and records each batch's scores and gradient norms."""

    def __init__(self, session: Session, seeds: Sequence[int], arms: _Arms, arm: str) -> None:
        self._arms = list(arms)
        self._arm = arm
        self._trainer = PolicyGradientTrainer(env(), list(seeds), arms[arm], session.device)
        self._batch_size = self._trainer.batch_episodes
        self._scores = np.zeros((EPISODES // self._batch_size, len(seeds)))
        self._norms = np.zeros_like(self._scores)

    def state_dict(self) -> StateDict:
        return {**self._trainer.state_dict(), "all scores": self._scores, "norms": self._norms}

    def run(self) -> Iterator[list[Event]]:
        trainer = self._trainer
        window = _EPISODES_PER_POINT // self._batch_size
        yield references()
        for batch in range(trainer.batches, len(self._scores)):
            trainer.train_batch()
            self._scores[batch] = trainer.scores
            self._norms[batch] = trainer.grad_norms
            episodes = (batch + 1) * self._batch_size
            if episodes % _EPISODES_PER_POINT == 0:
                means = self._scores[batch + 1 - window : batch + 1].mean(0)
                done = (self._arms.index(self._arm) + episodes / EPISODES) / len(self._arms)
                yield list(curve_point(SCORE, "episodes", self._arm, episodes, means, done))

    def result(self) -> StageResult:
        reached = self._scores >= _TARGET_SCORE
        size = self._batch_size
        # A seed that never reaches the target counts as taking all its episodes.
        to_target = np.where(reached.any(0), (reached.argmax(0) + 1) * size, EPISODES)
        scores = self._scores[-_SCORED_EPISODES // size :].mean(0)
        metrics = {SCORE: scores, GRAD_NORM: self._norms.mean(0), TO_TARGET: to_target}
        return StageResult({name: values.tolist() for name, values in metrics.items()})
