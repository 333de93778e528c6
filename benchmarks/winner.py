"""What picking the winner is worth on `make run`: Acrobot for 2 minutes, in Docker.

For each of 5 search seeds, the winner and the leader, which has the top search score, are scored on
the same 1,000 seeds, which the run never saw. `TASK`, `MINUTES` and `SEEDS` change these.
"""

import asyncio
import os
from statistics import fmean

import rsi_engine
from benchmarks import report

_TASK, _MINUTES = os.environ.get("TASK", "Acrobot-v1"), os.environ.get("MINUTES", 2)
_SEEDS = os.environ.get("SEEDS", "0,1,2,3,4").split(",")


async def _main() -> None:
    pairs = []
    for seed in _SEEDS:
        run = await rsi_engine.evolve(_TASK, minutes=_MINUTES, seed=seed, sandbox="docker")
        winner, leader = [
            (await rsi_engine.evaluate(_TASK, program.code, seeds="2000-2999")).score
            for program in (run.best, run.leader)
        ]
        pairs.append((winner, leader))
        searched = f"{run.best.score:.1f} and {run.leader.score:.1f} in the search"
        report(f"seed {seed}", f"winner {winner:.1f}, leader {leader:.1f} ({searched})")
    winner, leader = map(fmean, zip(*pairs, strict=True))
    report("mean", f"winner {winner:.1f}, leader {leader:.1f}")


def main() -> None:
    asyncio.run(_main())
