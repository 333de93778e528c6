"""What the free operators reach, beside published results from language models.

Each run is `rsi-tui run TASK --sandbox docker --minutes M --target T --seed S`, with nothing else
set. T is the goal, or just under it, since a run stops only once it is clear of T on fresh seeds.
The figure is the held-out mean, on seeds 1000-1099, and the median over the search seeds.

TASKS and SEEDS, as lists with commas, pick rows and seeds. KEEP names a folder for the runs, and
OPTIONS gives more options, such as "controller=dqn". All of it takes an hour, or three at most.
"""

import asyncio
import os
import statistics
from pathlib import Path
from typing import NamedTuple

import rsi_engine
from benchmarks import report
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_folder import RunFolder


class Row(NamedTuple):
    published: float
    goal: float
    stop_at: float
    minutes: int = 10
    seeds: str = "0,1,2"


ROWS = {
    "CartPole-v1": Row(500, 500, 500),
    "MountainCar-v0": Row(-102.17, -102, -103.3),
    "Acrobot-v1": Row(-102.42, -78, -79),
    "LunarLander-v3": Row(213.95, 250, 250),
    "BipedalWalker-v3": Row(-8.17, 100, 100, minutes=30, seeds="0"),
    "circle-packing": Row(2.636, 2.60, 2.60),
}


async def measure(task: str, row: Row, seed: str) -> tuple[float, int, float]:
    run = await rsi_engine.evolve(
        task,
        out=os.environ.get("KEEP") and Path(os.environ["KEEP"], f"{task}-{seed}"),
        sandbox="docker",
        minutes=row.minutes,
        target=row.stop_at,
        seed=seed,
        **dict(pair.split("=", 1) for pair in os.environ.get("OPTIONS", "").split()),
    )
    assert run.best and run.best.score is not None
    score = run.best.score if run.best.heldout is None else run.best.heldout
    minutes = (await read_state(RunFolder(run.path))).clock.seconds / 60
    report(f"  seed {seed}", f"{score:.6g}, {run.episodes:,} episodes, {minutes:.1f} min")
    return score, run.episodes, minutes


def main() -> None:
    for task in os.environ.get("TASKS", ",".join(ROWS)).split(","):
        row = ROWS[task]
        seeds = os.environ.get("SEEDS", row.seeds).split(",")
        runs = [asyncio.run(measure(task, row, seed)) for seed in seeds]
        score, episodes, minutes = map(statistics.median, zip(*runs, strict=True))
        result = f"{score:.6g}, {episodes:,.0f} episodes, {minutes:.1f} min"
        report(task, f"{result}; published: {row.published:g}", f"{row.goal:g}")
