"""Runs on a real Dask cluster on loopback: two worker processes, with 16 threads each.

With evaluations that sleep for 1 s, the ideal is 32 a second. The engine's ceiling is the processor
time that its own process spends on a proposal, measured with evaluations that cost nothing: on a
real cluster it has a core to itself, which it does not have here.
"""

import json
import os
import subprocess
from pathlib import Path

from benchmarks import report
from support.cli import count, query, rsi, show, spawn, wait_for, write
from support.cluster import Cluster
from support.inprocess import HILL, SIZE

_SLOTS, _PROPOSALS = 32, 960


def flags(cluster: Cluster, name: str, seconds: float) -> list[object]:
    task = write(
        f"{name}-task",
        task_toml="",
        program_py=HILL.format(", ".join(f"{n}.125" for n in range(SIZE))),
        evaluate_py=f"""
            import time
            def evaluate(program, seed):
                time.sleep({seconds})
                return sum(program.weights())
        """,
    )
    search = ["--search", "alphaevolve", "--operators", "mutate"]
    return [
        "run",
        task,
        *search,
        "--sandbox",
        "docker",
        "--cluster",
        cluster.address,
        "--out",
        name,
    ]


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    with Cluster(workers=2, threads=_SLOTS // 2) as cluster:
        cluster.wait_for_workers()
        rsi(*flags(cluster, "slow", 1.0), "--proposals", _PROPOSALS)
        rows = query("slow", "SELECT data FROM events WHERE candidate != 'c0' ORDER BY seq")
        events = [json.loads(data) for (data,) in rows]
        evaluations = sum(event["type"] in ("scored", "rejected") for event in events)
        rate = evaluations / (events[-1]["time"] - events[0]["time"])
        report("1 s evaluations, against the ideal", f"{rate / _SLOTS:.0%} ({rate:.1f}/s)", "85%")

        viewer = spawn(*flags(cluster, "quick", 0), "--minutes", 5, stdout=subprocess.DEVNULL)
        marks = []
        for scored in (100, 1100):
            wait_for(lambda: count("quick", "scored") > scored, 200)  # noqa: B023 (called at once)
            pid = marks[0][0] if marks else show("quick")["pid"]
            marks.append((pid, processor_seconds(pid), count("quick", "scored")))
        rsi("stop", "quick")
        viewer.wait()
    (_, began, first), (_, ended, last) = marks
    report("the engine's ceiling", f"{(last - first) / (ended - began):.0f} evaluations a second")
