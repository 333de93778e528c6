"""Times DQN on CartPole beside Stable-Baselines3, with the same settings, on one thread.

Ours is the real command, timed from its first event to its last curve point, so logging and the
greedy checks count. Theirs is `learn()` alone. DEVICE=cuda puts both on a GPU.
"""

import bisect
import itertools
import json
import multiprocessing
import os
import statistics
import time
from typing import NamedTuple

from benchmarks import report
from rsi_engine.util import stats
from support.cli import query, rsi

_DEVICE = os.environ.get("DEVICE", "cpu")
_WARMUP, _WINDOW = 1000, 20


class _Setting(NamedTuple):
    width: int
    batch: int
    train_every: int
    burst: int
    target_steps: int
    steps: int

    @property
    def updates(self) -> float:
        return (self.steps // self.burst - _WARMUP // self.burst) * self.burst / self.train_every


_SMALL = _Setting(64, 32, 4, 4, 256, 10_000)
_ZOO = _Setting(256, 64, 2, 256, 256, 6000)
_LEARNING = _Setting(64, 32, 4, 256, 256, 20_000)


def _ours(setting: _Setting, learners: int, *more: str) -> tuple[float, list[float]]:
    """Returns the total updates a second, and each seed's mean return along its curve."""
    out = f"run-{time.time_ns()}"
    width, batch, train_every, burst, target_steps, steps = setting
    flags = ["--hidden", f"{width},{width}", "--batch-size", batch]
    flags += ["--train-every", train_every, "--burst", burst]
    flags += ["--target-every", target_steps // train_every, "--steps", steps, "--device", _DEVICE]
    rsi("train", "CartPole-v1", *flags, *more, "--seeds", f"0-{learners - 1}", "--out", out)
    rows = query(out, "SELECT data FROM events WHERE type IN ('opened', 'observed')")
    first, *points = (json.loads(data) for (data,) in rows)
    values = [point["values"] for point in points if "training" in point["chart"]]
    speed = learners * setting.updates / (points[-1]["time"] - first["time"])
    return speed, [statistics.fmean(curve) for curve in zip(*values, strict=True)]


def _theirs(setting: _Setting, seed: int) -> tuple[float, float]:
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        buffer_size=100_000,
        learning_starts=_WARMUP,
        batch_size=setting.batch,
        train_freq=setting.burst,
        gradient_steps=setting.burst // setting.train_every,
        target_update_interval=setting.target_steps,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [setting.width] * 2},
        seed=seed,
        device=_DEVICE,
    )
    began = time.perf_counter()
    model.learn(setting.steps)
    speed = model._n_updates / (time.perf_counter() - began)
    # In CartPole a return is a length, so the curve can be rebuilt from the returns.
    [returns] = model.env.env_method("get_episode_rewards")
    ends = list(itertools.accumulate(returns))
    counts = [bisect.bisect(ends, mark) for mark in range(250, setting.steps + 1, 250)]
    curve = [statistics.fmean(returns[max(0, n - _WINDOW) : n]) for n in counts]
    return speed, statistics.fmean(curve)


def _speeds(name: str, setting: _Setting, cases: list[tuple[int, str, tuple[str, ...]]]) -> None:
    """Reports each case's speed. Theirs is timed twice, since a shared machine's speed drifts."""
    before = _theirs(setting, 0)[0]
    ours = [_ours(setting, learners, *more)[0] for learners, _, more in cases]
    peer = (before + _theirs(setting, 1)[0]) / 2
    for speed, (learners, target, more) in zip(ours, cases, strict=True):
        what = f"{name}, {learners} at once" + (", Gymnasium's own env" if more else "")
        report(what, f"{speed / peer:.1f}× ({speed:,.0f} updates/s against {peer:,.0f})", target)


def main() -> None:
    # Any argument makes it step Gymnasium's environments, as it does for all but CartPole.
    generic = ("--env-arg", "sutton_barto_reward=false")
    _speeds("64×64", _SMALL, [(1, "5×", ()), (24, "30×", ()), (24, "", generic)])
    _speeds("256×256", _ZOO, [(1, "3.5×", ()), (24, "3.5×", ())])
    if _DEVICE == "cpu":
        with multiprocessing.get_context("spawn").Pool() as pool:
            theirs = [
                mean for _, mean in pool.starmap(_theirs, [(_LEARNING, seed) for seed in range(8)])
            ]
        for name, means in (("ours", _ours(_LEARNING, 8)[1]), ("theirs", theirs)):
            mean, low, high, _ = stats.estimate(means)
            report(
                f"mean return over 20,000 steps, 8 seeds: {name}",
                f"{mean:.0f} ({low:.0f} to {high:.0f})",
            )
