"""Our own environments, bare, beside CartPole; and blackjack's edge under basic strategy."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks import report
from rsi_engine.launching.planning import make_plan
from rsi_engine.util import stats
from rsi_sandbox.environments.bitcoin import Bitcoin
from rsi_sandbox.environments.blackjack import Blackjack
from support.strategies import basic_strategy


def _play(
    env: gym.Env[Any, Any], act: Callable[[Any], Any], episodes: int
) -> tuple[float, list[float]]:
    """Steps a second, and each episode's return for each round."""
    steps, returns, began = 0, [], time.perf_counter()
    for seed in range(episodes):
        (observation, info), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            observation, reward, done, _, info = env.step(act(observation))
            steps, total = steps + 1, total + float(reward)
        returns.append(total / info.get("metrics", {}).get("rounds", 1))
    return steps / (time.perf_counter() - began), returns


def main() -> None:
    Path("prices.csv").write_bytes(make_plan("bitcoin", {}).files["prices.csv"])
    half = np.array([0.5])
    cartpole, _ = _play(gym.make("CartPole-v1").unwrapped, lambda seen: int(seen[2] > 0), 1000)
    bitcoin, _ = _play(Bitcoin(), lambda _: half, 100)
    report("bitcoin", f"{bitcoin:,.0f} steps/s, {bitcoin / cartpole:.1f}× CartPole", "100,000")
    speed, edges = _play(Blackjack(), basic_strategy, 4000)
    report("blackjack, with its player", f"{speed:,.0f} steps/s, {speed / cartpole:.1f}× CartPole")
    mean, low, high, _ = stats.estimate(edges)
    report(
        "basic strategy, 4 million rounds", f"{mean:.2%} ({low:.2%} to {high:.2%})", "about -0.4%"
    )
