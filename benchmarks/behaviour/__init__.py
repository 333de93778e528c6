"""Both error rates of `rsi-tui verify`, on the solutions that models wrote for AlgoTune.

Each solution becomes a patch to a small repository that holds the task's reference. A script that
shares no code with rsi-tui labels it `faithful`, `changes` or `fails`. `verify` should refuse those
that change behaviour, and accept the faithful ones that are over 1.5 times faster. Labelling runs
the solutions unconfined. Labels and verdicts are cached, so an interrupted run goes on.

ALGOTUNE         A copy of github.com/oripress/AlgoTune. Only tasks from a to k are read.
ALGOTUNE_PYTHON  A Python with pytest and the tasks' libraries. What it cannot import is skipped.
CASES            Where labels, cases and verdicts are kept. Default: ~/.cache/rsi-tui/algotune.
STEP             `label` or `measure`. Default: both.
HALF             `dev` or `test`. Default: both.
PER_TASK         Runnable solutions to label for each task. Default: 5.
LIMIT            Cases to verify for each label in each half. Default: all.
SEED             Chooses that sample. Default: 0.
JOBS             Runs of `verify` at once. Default: 1.
FRESH            `1` forgets the verdicts of the chosen halves. To label afresh, delete CASES.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import report
from benchmarks.behaviour import algotune, cases, measuring, repositories


def main() -> None:
    """Label the solutions that have no label yet, then verify a sample."""
    steps = _chosen("STEP", ("label", "measure"))
    halves = _chosen("HALF", ("dev", "test"))
    per_task = _number("PER_TASK", default=5)
    limit = _number("LIMIT", default=sys.maxsize)
    seed = _number("SEED", default=0, least=0)
    jobs = _number("JOBS", default=1)
    fresh = bool(_number("FRESH", default=0, least=0))

    if "label" in steps:
        tasks = [task for task in algotune.tasks() if algotune.half(task) in halves]
        for task in sorted(tasks, key=lambda task: -algotune.count_faster(task)):
            _label_task(task, per_task)
    for half in halves:
        _report_labels(half)
        if "measure" in steps:
            measuring.measure(half, limit=limit, seed=seed, jobs=jobs, fresh=fresh)


def _label_task(task: str, count: int) -> None:
    labels = cases.load_labels()
    if "left_out" in labels["tasks"].get(task, {}):
        return
    print(f"  Labelling {task}", flush=True)
    environment = os.environ | dict.fromkeys(repositories.THREAD_VARIABLES, "1")
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [cases.python(), "-m", "benchmarks.behaviour.preparing", task, str(count)]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True)
    if done.returncode == -signal.SIGXCPU and task not in labels["tasks"]:
        cases.save_label("tasks", task, {"left_out": "the reference takes too long"})
    elif done.returncode != 0:
        errors = done.stderr.decode(errors="replace")[-2000:]
        print(f"  Labelling {task} ended with status {done.returncode}:\n{errors}", flush=True)


def _report_labels(half: str) -> None:
    labels = cases.load_labels()
    tasks = [entry for task, entry in labels["tasks"].items() if algotune.half(task) == half]
    left_out = Counter(entry["left_out"] for entry in tasks if "left_out" in entry)
    report(f"{half}: tasks", str(len(tasks) - left_out.total()))
    report(f"{half}: tasks left out", _counts(left_out))
    solutions = [label for label in labels["solutions"].values() if label["half"] == half]
    report(f"{half}: labels", _counts(Counter(label["label"] for label in solutions)))
    skipped = Counter(label["reason"] for label in solutions if label["label"] == "skipped")
    report(f"{half}: why skipped", _counts(skipped))
    kinds = Counter(kind for label in solutions for kind in label.get("changes", {}))
    report(f"{half}: kinds of change", _counts(kinds))


def _counts(counter: Counter) -> str:
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"


def _chosen(variable: str, choices: tuple[str, ...]) -> tuple[str, ...]:
    value = os.environ.get(variable)
    if not value:
        return choices
    if value not in choices:
        sys.exit(f"{variable} must be {' or '.join(choices)}, not {value!r}.")
    return (value,)


def _number(variable: str, default: int, least: int = 1) -> int:
    value = os.environ.get(variable) or str(default)
    if not value.isdecimal() or int(value) < least:
        sys.exit(f"{variable} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
