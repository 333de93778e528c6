"""How often the verdict is right, on tasks whose candidates have a known true score.

Each run goes through the real engine, database and model client, with the default search. A
scripted model proposes 40 programs, each scored once with noise of standard deviation 1. To make
thousands of runs affordable the programs are scored in this process; `SANDBOX=local` or `docker`
uses a real sandbox. `RUNS` sets the number of runs for each line, 200 by default. The
intervals' coverage gets twice as many, since 200 runs only measure it to within 3%.

The lines on a repository run real commands in the local sandbox, `REPOSITORY_RUNS` times each, 60
by default. `PARTS` picks among known, resumes, failures, drift, flaky-command and fixed-seed.
"""

import asyncio
import os
import random
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from unittest import mock

import rsi_engine
from benchmarks import report
from rsi_engine.config.spec import Budget
from rsi_engine.launching import opening
from rsi_engine.runs import commands
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.storage import inbox
from support import inprocess
from support.model_server import ModelServer
from support.noisy import replies, write_noisy
from support.repositories import PYTHON, commit_all, write_tree

_RUNS, _SANDBOX, _CANDIDATES = int(os.environ.get("RUNS", 200)), os.environ.get("SANDBOX"), 40
Values = Callable[[random.Random], list[float]]
_REPOSITORY_RUNS = int(os.environ.get("REPOSITORY_RUNS", 60))
_RESUMES = 20
_LOCAL = {"sandbox": "local", "unconfined": True}
_PURE_NOISE = """
    import random

    def evaluate(program, seed):
        return random.Random(f"{salt} {{program.VALUE}} {{seed}}").gauss(0, 1)
"""
_PRINTED_TIME = """
    import random, sys, time
    import work

    if random.random() < {failing}:
        sys.exit("could not bind: address already in use")
    slowing = 1 + {drift} * (time.time() - {began})
    print("time:", work.SECONDS * slowing * random.gauss(1, 0.02), "s")
"""
# The rate only decides which of the seed's random numbers are drawn, so none is truly better.
_FIXED_SEED = """
    import random

    learning_rate = 0.01
    random.seed({salt})
    draws = random.Random(f"{{random.random()}} {{learning_rate}}")
    print("val_loss:", draws.gauss(1, 0.05))
"""


def _equal(rng: random.Random) -> list[float]:
    return [0.0] * _CANDIDATES


def _one_better(rng: random.Random) -> list[float]:
    return rng.sample([2.0] + [0.0] * (_CANDIDATES - 1), _CANDIDATES)


def _one_twice_as_fast(rng: random.Random) -> list[float]:
    return rng.sample([0.5] + [0.0] * (_CANDIDATES - 1), _CANDIDATES)


def _spread(rng: random.Random) -> list[float]:
    return [rng.gauss(0, 1) for _ in range(_CANDIDATES)]


async def _runs(
    kind: str,
    draw: Values,
    confirm: int | None,
    drift: float = 0.0,
    count: int = _RUNS,
    failing: float = 0.0,
) -> list[tuple[RunState, float]]:
    """Returns each run's state, with the true gain of the candidate that it tested."""
    results = []
    for seed in range(count):
        values = draw(random.Random(seed))
        with ModelServer() as server:
            server.script = replies(values)
            state = await inprocess.run(
                write_noisy(kind, seed, drift=drift, failing=failing),
                server=server,
                seed=seed,
                proposals=_CANDIDATES,
                confirm=confirm,
                sandbox=_SANDBOX,
                concurrency=1,
                generation_concurrency=1,
            )
        tested = state.candidates[state.confirmation.verdict.candidate] if state.verdict else None
        results.append((state, [0.0, *values][tested.number if tested else 0]))
        shutil.rmtree("run")
    return results


async def _known() -> None:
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
    report("equal timings that slow by 30%, --confirm 80", f"{share:.1%} say improved", "5%")


async def _resumes() -> None:
    ever = []
    for seed in range(_RUNS):
        task = write_noisy(scorer=_PURE_NOISE.format(salt=seed))
        options = {"operators": "mutate", "proposals": 5, "concurrency": 1, "sandbox": _SANDBOX}
        folder = await inprocess.create(task, seed=seed, **options)
        verdicts = [(await inprocess.finish(folder)).verdict]
        for _ in range(_RESUMES):
            inbox.send(folder, commands.Extend(Budget(proposals=5)))
            verdicts.append((await inprocess.finish(folder)).verdict)
        ever.append(any(verdict.improved for verdict in verdicts))
        shutil.rmtree("run")
    report(f"pure noise, resumed {_RESUMES} times", f"{fmean(ever):.1%} ever say improved", "5%")


async def _failures() -> None:
    runs = await _runs("timing", _one_twice_as_fast, None, failing=0.1)
    share = fmean(gain > 0 and state.verdict.improved for state, gain in runs)
    report("one twice as fast, and 1 in 10 fails", f"{share:.1%} prove it", "95%")


async def _share_verified(new_work: str, *, drift: float = 0.0, failing: float = 0.0) -> float:
    """Returns how often `verify` says improved. `drift` is the slowing in each second."""
    improved = []
    for seed in range(_REPOSITORY_RUNS):
        bench = _PRINTED_TIME.format(failing=failing, drift=drift, began=time.time())
        root = commit_all(write_tree("repository", {"bench.py": bench, "work.py": "SECONDS = 1\n"}))
        (root / "work.py").write_text(new_work)
        options = {"metric": "time", "direction": "minimise", "results": "may-differ", **_LOCAL}
        try:
            run = await rsi_engine.verify(
                root, command=f"{PYTHON} bench.py", seed=seed, out=Path("run"), **options
            )
            improved.append(run.verdict.improved)
        except rsi_engine.RunError:
            improved.append(False)
        shutil.rmtree(root)
        shutil.rmtree("run", ignore_errors=True)
    return fmean(improved)


async def _drift() -> None:
    share = await _share_verified("SECONDS = 2 / 2\n", drift=0.1)
    report("verify: no gain, slowing by 10% a second", f"{share:.1%} say improved", "5%")


async def _flaky_command() -> None:
    share = await _share_verified("SECONDS = 0.5\n", failing=0.1)
    report("verify: twice as fast, and 1 in 10 fails", f"{share:.1%} prove it", "95%")


async def _fixed_seed() -> None:
    improved = []
    for seed in range(_REPOSITORY_RUNS):
        root = commit_all(write_tree("repository", {"train.py": _FIXED_SEED.format(salt=seed)}))
        options = {"metric": "val_loss", "direction": "minimise", "edit": ["train.py"], **_LOCAL}
        state = await inprocess.run(
            root, command=f"{PYTHON} train.py", operators="tune", proposals=12, seed=seed, **options
        )
        improved.append(state.verdict.improved)
        shutil.rmtree(root)
        shutil.rmtree("run")
    report("tune: a fixed seed, and no real effect", f"{fmean(improved):.1%} say improved", "5%")


_IN_PROCESS = {"known": _known, "resumes": _resumes, "failures": _failures}
_ON_A_REPOSITORY = {"drift": _drift, "flaky-command": _flaky_command, "fixed-seed": _fixed_seed}


def main() -> None:
    parts = _IN_PROCESS | _ON_A_REPOSITORY
    for name in os.environ.get("PARTS", ",".join(parts)).split(","):
        fake = mock.patch.object(opening, "open_sandbox", inprocess.open_fake_sandbox)
        with fake if name in _IN_PROCESS and not _SANDBOX else nullcontext():
            asyncio.run(parts[name]())
