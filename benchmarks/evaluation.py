"""CartPole in Docker, host protocol included, against a plain Gymnasium loop in this process.

The two take turns, and each figure is the median of those turns.
"""

import asyncio
import contextlib
import os
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import gymnasium as gym

from benchmarks import report
from rsi_sandbox.backends.docker.backend import DockerBackend
from rsi_sandbox.factory import start_sandbox
from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.protocol import Resources, Scoring
from support.policies import policy

Work = Callable[[], Awaitable[object]]
_TURNS = 15


@contextlib.asynccontextmanager
async def _sandbox(slots: int, *, in_process: bool = False) -> AsyncIterator[WorkerPool]:
    resources = Resources(slots=slots, in_process=in_process)
    scoring = Scoring(kind="policy", env_id="CartPole-v1")
    sandbox = await start_sandbox(DockerBackend("", print), scoring, resources, print)
    try:
        yield sandbox
    finally:
        await sandbox.close()


def _bare(code: str, seeds: int, repeats: int) -> Work:
    env = gym.make("CartPole-v1")

    async def play() -> None:
        for _ in range(repeats):
            names: dict[str, Any] = {}
            exec(code, names)
            for seed in range(seeds):
                act, (observation, _), done, total = (
                    names["Solution"]().act,
                    env.reset(seed=seed),
                    False,
                    0.0,
                )
                while not done:
                    observation, reward, terminated, truncated, _ = env.step(act(observation))
                    total, done = total + float(reward), terminated or truncated

    return play


def _ours(sandbox: WorkerPool, code: str, seeds: int, repeats: int) -> Work:
    async def play() -> None:
        outcomes = await asyncio.gather(
            *(
                sandbox.evaluate(ProgramJob((code,), seeds=tuple(range(seeds))))
                for _ in range(repeats)
            )
        )
        assert all(outcome.score for [outcome] in outcomes)

    return play


async def _race(first: Work, second: Work) -> tuple[float, float]:
    """How many times as fast the first is, and its seconds."""
    turns = []
    for _ in range(_TURNS):
        began = time.perf_counter()
        await first()
        middle = time.perf_counter()
        await second()
        turns.append(((time.perf_counter() - middle) / (middle - began), middle - began))
    ratios, seconds = zip(*turns, strict=True)
    return statistics.median(ratios), statistics.median(seconds)


async def _measure() -> None:
    lasts, falls = policy(), policy("return 0")
    async with _sandbox(1) as one, _sandbox(2) as two, _sandbox(1, in_process=True) as trusting:
        for seeds, repeats, target in ((5, 4, "0.5×"), (32, 1, "0.8×")):
            ratio, _ = await _race(_ours(one, lasts, seeds, repeats), _bare(lasts, seeds, repeats))
            report(f"500 steps, {seeds} seeds, one worker", f"{ratio:.2f}×", target)
        ratio, _ = await _race(_ours(trusting, lasts, 5, 4), _bare(lasts, 5, 4))
        report("500 steps, 5 seeds, --in-process", f"{ratio:.2f}×")
        ratio, seconds = await _race(_ours(one, falls, 5, 25), _bare(falls, 5, 25))
        report("falls at once, 5 seeds", f"{ratio:.2f}×, {1000 * seconds / 25:.1f} ms", "8 ms")
        ratio, _ = await _race(_ours(two, lasts, 5, 8), _ours(one, lasts, 5, 8))
        report(f"two workers against one, on {os.cpu_count()} cores", f"{ratio:.2f}×", "1.7×")


def main() -> None:
    asyncio.run(_measure())
