"""What the free operators reach on policies and constructions, with no model.

Each run is `rsi-tui run TASK --sandbox docker --minutes M --target T --seed S`. A run stops early
once it is clear of T, on fresh seeds if it is noisy. A policy's figure is its winner's mean on
1,000 held-out episodes, or on the run's own 100 where episodes are long. OpenEvolve's tasks score a
share of AlphaEvolve's published record.

TASKS and SEEDS, as lists with commas, pick rows and seeds, and MINUTES sets another limit. KEEP
names a folder for the runs, and OPTIONS gives more options, such as "controller=dqn". All of it
takes up to six hours.
"""

import asyncio
import os
import statistics
from pathlib import Path
from typing import NamedTuple

import rsi_engine
from benchmarks import report
from benchmarks.peers import clone_of
from rsi_engine.runs import events
from rsi_engine.runs.storage.reader import open_reader
from rsi_engine.runs.storage.run_folder import RunFolder


class Row(NamedTuple):
    stop_at: float
    minutes: float
    seeds: str = "0,1,2"
    has_long_episodes: bool = False


POLICIES = {
    "Acrobot-v1": Row(-76, 10),
    "LunarLander-v3": Row(280, 10),
    "BipedalWalker-v3": Row(280, 15, "0,1,2,3,4", has_long_episodes=True),
    "Swimmer-v5": Row(360, 15, has_long_episodes=True),
    "Hopper-v5": Row(3344, 15, has_long_episodes=True),
    "HalfCheetah-v5": Row(4815, 15, has_long_episodes=True),
    "MountainCar-v0": Row(-100, 5, "0"),
    "MountainCarContinuous-v0": Row(97, 1, "0"),
    "Pendulum-v1": Row(-145, 1, "0"),
    "lunar-lander-wind": Row(280, 2, "0"),
}
CONSTRUCTIONS = {
    "minimizing_max_min_dist/2": Row(0.98, 5),
    "minimizing_max_min_dist/3": Row(0.98, 5),
    "heilbronn_convex/13": Row(0.85, 10),
    "heilbronn_convex/14": Row(1, 1, "0"),
    "heilbronn_triangle": Row(1, 1, "0"),
    "circle_packing_rect": Row(1, 1, "0"),
    "hexagon_packing/11": Row(1, 1, "0"),
    "hexagon_packing/12": Row(1, 1, "0"),
    "kissing_number": Row(1, 1, "0"),
}
HELD_OUT = ("1000-1499", "1500-1999")
ROWS = POLICIES | {"circle-packing": Row(2.63, 10)} | CONSTRUCTIONS


async def measure(name: str, row: Row, seed: str) -> tuple[float, float]:
    """Returns the winner's score, and the minutes until it was picked and tested."""
    task, options = name, dict(p.split("=", 1) for p in os.environ.get("OPTIONS", "").split())
    if name in CONSTRUCTIONS:
        task = str(clone_of("openevolve") / "examples" / "alphaevolve_math_problems" / name)
    keep = os.environ.get("KEEP")
    run = await rsi_engine.evolve(
        task,
        out=keep and Path(keep, f"{name.replace('/', '-')}-{seed}"),
        sandbox="docker",
        minutes=os.environ.get("MINUTES", row.minutes),
        target=row.stop_at,
        seed=seed,
        **options,
    )
    assert run.best and run.best.score is not None
    score, minutes = run.best.score, 0.0
    if row.has_long_episodes:
        score = run.best.heldout
    elif name in POLICIES:
        halves = (rsi_engine.evaluate(task, run.best.code, seeds=seeds) for seeds in HELD_OUT)
        score = statistics.fmean(s for half in await asyncio.gather(*halves) for s in half.scores)

    def note(event: events.Event, state: object) -> None:
        nonlocal minutes
        minutes = reader.state.clock.seconds / 60 if isinstance(event, events.Tested) else minutes

    async with open_reader(RunFolder(run.path)) as reader:
        await reader.catch_up(note)
    start = run.programs[0].score
    for offer in reader.state.offers:
        report(f"  seed {seed}, {offer.name}.py", f"{offer.heldout:.4g}, {offer.numbers} numbers")
    report(
        f"  seed {seed}",
        f"{start:.4g} to {score:.6g}, {run.episodes:,} episodes, {minutes:.1f} min",
    )
    return score, minutes


def main() -> None:
    for name in os.environ.get("TASKS", ",".join(ROWS)).split(","):
        row = ROWS[name]
        seeds = os.environ.get("SEEDS", row.seeds).split(",")
        runs = [asyncio.run(measure(name, row, seed)) for seed in seeds]
        score, minutes = map(statistics.median, zip(*runs, strict=True))
        report(name, f"{score:.6g}, {minutes:.1f} min", f"{row.stop_at:g}")
