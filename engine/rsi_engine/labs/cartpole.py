"""Sets up the short CartPole on which the `dqn`, `reinforce` and `ppo` labs train."""

import functools

from rsi_engine.core.events import Event
from rsi_engine.rl import scoring
from rsi_engine.rl.envs import EnvSpec
from rsi_engine.rl.reporting import reference_lines

SCORE, _MAX_STEPS = "score", 200


@functools.cache
def env() -> EnvSpec:
    return EnvSpec("CartPole-v1", {}, _MAX_STEPS)


@functools.cache
def random_score() -> float:
    return scoring.random_return(env(), episodes=500)


def references() -> list[Event]:
    return reference_lines(SCORE, {"optimum": _MAX_STEPS, "random": random_score()})
