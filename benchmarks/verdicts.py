"""How often the verdict is right, on tasks whose candidates have a known true score.

Each run goes through the real engine, database and model client, with the default search. A
scripted model proposes 40 programs, each scored once with noise of standard deviation 1. To make
thousands of runs affordable the programs are scored in this process; `SANDBOX=local` or `docker`
uses a real sandbox. `RUNS` sets the number of runs for each line, 200 by default. The
intervals' coverage gets twice as many, since 200 runs only measure it to within 3%.
"""

import asyncio
import os
import random
import shutil
from collections.abc import Callable
from statistics import fmean

from benchmarks import report
from rsi_engine.core.state import RunState
from rsi_engine.runner import search_run
from support import inprocess
from support.model_server import ModelServer
from support.noisy import replies, write_noisy

_RUNS, _SANDBOX, _CANDIDATES = int(os.environ.get("RUNS", 200)), os.environ.get("SANDBOX"), 40
Values = Callable[[random.Random], list[float]]


def _equal(rng: random.Random) -> list[float]:
    return [0.0] * _CANDIDATES


def _one_better(rng: random.Random) -> list[float]:
    return rng.sample([2.0] + [0.0] * (_CANDIDATES - 1), _CANDIDATES)


def _spread(rng: random.Random) -> list[float]:
    return [rng.gauss(0, 1) for _ in range(_CANDIDATES)]


async def _runs(
    kind: str, draw: Values, confirm: int | None, drift: float = 0.0, count: int = _RUNS
) -> list[tuple[RunState, float]]:
    """Returns each run's state, with the true gain of the candidate that it tested."""
    results = []
    for seed in range(count):
        values = draw(random.Random(seed))
        with ModelServer() as server:
            server.script = replies(values)
            state = await inprocess.run(
                write_noisy(kind, seed, drift=drift),
                server=server,
                seed=seed,
                proposals=_CANDIDATES,
                confirm=confirm,
                sandbox=_SANDBOX,
                concurrency=1,
                generation_concurrency=1,
            )
        tested = state.candidates[state.confirmation.verdict.candidate]
        results.append((state, [0.0, *values][tested.number]))
        shutil.rmtree("run")
    return results


async def _main() -> None:
    for kind in ("seeds", "repeats"):
        share = fmean(state.verdict.improved for state, _ in await _runs(kind, _equal, None))
        report(f"noise by {kind}: all equal", f"{share:.1%} say improved")
        runs = await _runs(kind, _one_better, 80)
        proved = fmean(gain == 2 and state.verdict.improved for state, gain in runs)
        leads = fmean("VALUE = 2.0" in state.leader.code for state, _ in runs)
        report(
            "  one better by 2, --confirm 80", f"{proved:.1%} prove it; {leads:.1%} lead with it"
        )
        runs = await _runs(kind, _spread, None, count=2 * _RUNS)
        covered = fmean(state.verdict.low <= gain <= state.verdict.high for state, gain in runs)
        report("  true scores spread by 1", f"{covered:.1%} of intervals cover the true gain")
    share = fmean(state.verdict.improved for state, _ in await _runs("timing", _equal, 80, 0.3))
    report("equal timings that slow by 30%, --confirm 80", f"{share:.1%} say improved")


def main() -> None:
    if not _SANDBOX:
        search_run.open_sandbox = inprocess.open_fake_sandbox
    asyncio.run(_main())
