"""What it costs to hold a winner to the start's behaviour, in time and in memory.

A small library gets an honest speed-up. Its benchmark makes 30,000 different calls and then
300,000, and prints a checksum beside a timing. The sandbox is the local one, and each figure
includes recording the start. Memory is the most that all of the sandbox's processes held at once.
"""

import asyncio
import contextlib
import sys
import time

import psutil

from benchmarks import report
from rsi_engine.judging.criteria.output import outputs_job
from rsi_engine.launching.verify_planning import plan_verification
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.tasks.registry import task_of
from rsi_sandbox.jobs import CallsJob
from support.repositories import commit_all, write_tree

_SLOW = """
    def tally(words):
        return {word: words.count(word) for word in words}
"""
_FAST = """
    def tally(words):
        counts = {}
        for word in words:
            counts[word] = counts.get(word, 0) + 1
        return counts
"""
_BENCH = """
    import random, sys, time
    from lib import tally
    rng = random.Random(0)
    words = [f"w{n}" for n in range(50)]
    began = time.perf_counter()
    total = sum(len(tally(rng.choices(words, k=20))) for _ in range(int(sys.argv[1])))
    print("total", total, "in", time.perf_counter() - began)
"""


async def _watch_memory(peaks: list[int]) -> None:
    while True:
        held = 0
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                held += child.memory_info().rss
        peaks.append(held)
        await asyncio.sleep(0.05)


async def _measure(calls: int) -> float:
    """Reports the time that checking takes, and returns its peak memory in MB."""
    root = commit_all(write_tree(f"library-{calls}", {"lib.py": _SLOW, "bench.py": _BENCH}))
    write_tree(root, {"lib.py": _FAST})
    python = sys.executable
    options = {"command": f"{python} bench.py {calls}", "check": f"{python} bench.py 100"}
    plan = plan_verification(str(root), options | {"sandbox": "local"})
    task = task_of(plan.task, plan.files.__getitem__)
    files = task.changed_files(task.patch)
    async with open_sandbox(plan.spec, plan.task, plan.files, print) as sandbox:
        [start] = await sandbox.evaluate(task.job("", [0], "first", None))
        peaks: list[int] = []
        watching = asyncio.create_task(_watch_memory(peaks))
        began = time.perf_counter()
        [printed] = await sandbox.evaluate(outputs_job(task, task.patch, 0))
        [called] = await sandbox.evaluate(CallsJob(files=files, seed=0, editable=("lib.py",)))
        seconds = time.perf_counter() - began
        watching.cancel()
    assert printed.outputs.compared and not printed.outputs.difference
    assert called.calls.recorded and not called.calls.counterexample
    limit = 5 * start.score + 20
    result = f"{seconds:.1f} s, {seconds / limit:.2f}× (5 runs of {start.score:.1f} s, plus 20 s)"
    report(f"checking a benchmark of {calls:,} calls", result, "1×")
    return max(peaks) / 2**20


def main() -> None:
    few = asyncio.run(_measure(30_000))
    many = asyncio.run(_measure(300_000))
    report("peak memory at ten times the calls", f"{many / few:.2f}× ({many:.0f} MB)")
