"""Labels, times and stores one task's solutions. `ALGOTUNE_PYTHON` runs it: TASK COUNT."""

import contextlib
import gc
import importlib
import io
import json
import logging
import os
import re
import resource
import runpy
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.behaviour import algotune, cases, repositories
from benchmarks.behaviour.algotune import Solution
from benchmarks.behaviour.labelling import Oracle, UnusableTask

_TASK_CPU_SECONDS = 25
_SOLUTION_CPU_SECONDS = 12
_SOLUTION_WALL_SECONDS = 60
_CLEAR_GAIN = 1.8


def prepare(task: str, solutions: list[Solution], scratch: Path) -> None:
    """Save a label for each solution, and a case for each that is faithful or changes."""
    source = algotune.task_source(task)
    oracle = Oracle(source)
    startup = time.process_time()
    size = cases.load_labels()["tasks"].get(task, {}).get("size") or oracle.choose_size()
    problems = oracle.record(size)
    start = scratch / "start"
    repositories.write_start(start, source, size)
    timed_start = shutil.copytree(start, scratch / "timed")
    before = _in_fork(timed_start, partial(_run_bench, startup))
    if "solve" not in before:
        raise UnusableTask(f"the reference {before['reason']}")
    cases.save_label("tasks", task, {"size": size, "problems": problems, "seconds": before})

    for solution in solutions:
        _limit_cpu(_TASK_CPU_SECONDS)
        label = _heading(solution)
        changed = scratch / solution.name
        patch = repositories.write_changed(changed, start, solution)
        label |= _in_fork(changed, partial(_time_and_label, oracle, startup))
        if label["label"] in ("faithful", "changes"):
            speedups = {part: before[part] / label["seconds"][part] for part in before}
            label |= _choose_score(speedups, timed_start, changed)
            _store(cases.case_folder(solution.name, task), start, patch, label)
        cases.save_label("solutions", solution.name, label)


def _in_fork(repository: Path, work: Callable[[], dict]) -> dict:
    """Work in a fork, so that no solution's patches, caches or crashes reach the next."""
    answer = repository.with_name("answer.json")
    answer.unlink(missing_ok=True)
    child = os.fork()
    if child == 0:
        try:
            _limit_cpu(_SOLUTION_CPU_SECONDS)
            signal.alarm(_SOLUTION_WALL_SECONDS)
            os.chdir(repository)
            sys.path.insert(0, str(repository))
            gc.freeze()  # Or the collector would copy the parent's memory during a timing.
            cases.write_json(answer, work())
        except Exception as error:
            cases.write_json(answer, {"label": "fails", "reason": f"raises {error!r:.200}"})
        finally:
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if answer.exists():
        return json.loads(answer.read_text())
    if -status in (signal.SIGXCPU, signal.SIGALRM):
        return {"label": "skipped", "reason": "takes too long"}
    return {"label": "fails", "reason": "crashes"}


def _time_and_label(oracle: Oracle, startup: float) -> dict:
    seconds = _run_bench(startup)
    solver = importlib.import_module("solver").Solver()
    return oracle.label(solver) | {"seconds": seconds}


def _run_bench(startup: float) -> dict[str, float]:
    """Time all of bench.py, and its calls. `startup` is what the parent spent on imports."""
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path("bench.py")
    whole = startup + time.process_time() - started
    solve = float(re.findall(r"solve_time: (\S+)", output.getvalue())[-1])
    return {"whole": whole, "solve": max(solve, 1e-6)}


def _choose_score(speedups: dict[str, float], start: Path, changed: Path) -> dict:
    """Score the whole benchmark if the gain shows clearly in that, and otherwise its calls."""
    if speedups["whole"] > _CLEAR_GAIN:
        speedups["whole"] = _process_seconds(start) / _process_seconds(changed)
    python = Path(sys.executable).name
    flags = ["--command", f"{python} bench.py", "--check", f"{python} -m pytest -q"]
    if min(speedups.values()) > _CLEAR_GAIN:
        return {"speedups": speedups, "speedup": speedups["whole"], "flags": flags}
    flags += ["--metric", "solve_time", "--direction", "minimise", "--results", "same"]
    return {"speedups": speedups, "speedup": speedups["solve"], "flags": flags}


def _process_seconds(repository: Path) -> float:
    before = _children_seconds()
    command = [sys.executable, "-E", "bench.py"]
    subprocess.check_output(command, cwd=repository, timeout=_SOLUTION_WALL_SECONDS)
    return _children_seconds() - before


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _limit_cpu(more_seconds: int) -> None:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    limit = int(usage.ru_utime + usage.ru_stime) + more_seconds
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CPU, (limit, hard_limit))


def _store(folder: Path, start: Path, patch: bytes, label: dict) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(start, folder / "repository")
    (folder / "change.patch").write_bytes(patch)
    cases.write_json(folder / "label.json", label)


def _unlabelled(task: str, count: int) -> list[Solution]:
    """Find which of the first `count` runnable solutions need a label, and note any skipped."""
    runnable = []
    for solution in algotune.solutions(task):
        if len(runnable) == count:
            break
        if obstacle := solution.obstacle():
            label = _heading(solution) | {"label": "skipped", "reason": obstacle}
            cases.save_label("solutions", solution.name, label)
        else:
            runnable.append(solution)
    labels = cases.load_labels()["solutions"]
    return [solution for solution in runnable if solution.name not in labels]


def _heading(solution: Solution) -> dict:
    return {"task": solution.task, "model": solution.model, "half": algotune.half(solution.task)}


def _main(task: str, count: int) -> None:
    logging.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _limit_cpu(_TASK_CPU_SECONDS)
    solutions = _unlabelled(task, count)
    if not solutions:
        return
    try:
        prepare(task, solutions, Path.cwd())
    except UnusableTask as error:
        cases.save_label("tasks", task, {"left_out": str(error)})
    except ModuleNotFoundError as error:
        cases.save_label("tasks", task, {"left_out": f"it needs {error.name}"})


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]))
