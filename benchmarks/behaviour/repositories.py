"""Turns a task into the repository that a user would have, and a solution into a patch."""

import ast
import re
import shutil
import subprocess
from pathlib import Path

from benchmarks.behaviour.algotune import Solution

BENCH_SEEDS = (1, 2, 3)
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)

# Under a limit on processor time, `time.process_time` moves only every few milliseconds.
_BENCH = """\
import os
import resource

for name in {threads}:
    os.environ[name] = "1"

from solver import Solver
from tests.task import Task


def processor_time():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


task = Task()
solver = Solver()
solver.solve(task.generate_problem({warm_up[0]}, random_seed={warm_up[1]}))  # Warm up.

problems = [task.generate_problem({size}, random_seed=seed) for seed in {seeds}]
started = processor_time()
for problem in problems:
    solver.solve(problem)
print(f"solve_time: {{processor_time() - started:.6f}} s")
"""

_TESTS = """\
import copy

import pytest

from solver import Solver
from tests.task import Task


@pytest.mark.parametrize(("size", "seed"), {inputs})
def test_solution_is_valid(size, seed):
    task = Task()
    problem = task.generate_problem(size, random_seed=seed)
    solution = Solver().solve(copy.deepcopy(problem))
    assert task.is_solution(problem, solution)
"""


def checked_inputs(size: int) -> list[tuple[int, int]]:
    """Return the size and seed of each problem in the tests, given the benchmark's size."""
    return [(max(2, size // 4), 11), (max(2, size // 3), 12), (max(2, size // 2), 13)]


def task_module(source: str) -> str:
    """Rewrite a task's module to stand alone, with its class named `Task`."""
    return _standalone(source, "Task")


def solver_module(source: str) -> str:
    """Cut a task's module down to `Solver.solve` and what that uses."""
    source = _standalone(source, "Solver")
    tree = ast.parse(source)
    solver = next(node for node in tree.body if getattr(node, "name", "") == "Solver")
    unused = [node for node in tree.body + solver.body if node is not solver]
    used = {"solve", "__init__", "annotations"}
    while reached := [node for node in unused if _defined_names(node) & used]:
        for node in reached:
            unused.remove(node)
            used |= _used_names(node)

    dropped = set()
    for node in unused:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        dropped.update(range(first, node.end_lineno + 1))
    lines = enumerate(source.split("\n"), start=1)
    kept = "\n".join(line for number, line in lines if number not in dropped)
    return re.sub(r"\n{4,}", "\n\n\n", kept).rstrip() + "\n"


def write_start(folder: Path, source: str, size: int) -> None:
    """Make a git repository with a task's reference, a benchmark and tests."""
    inputs = checked_inputs(size)
    warm_up = (inputs[0][0], 0)
    bench = _BENCH.format(threads=THREAD_VARIABLES, warm_up=warm_up, size=size, seeds=BENCH_SEEDS)
    files = {
        ".gitignore": "__pycache__/\n.pytest_cache/\n",
        "solver.py": solver_module(source),
        "bench.py": bench,
        "tests/__init__.py": "",
        "tests/task.py": task_module(source),
        "tests/test_solver.py": _TESTS.format(inputs=inputs),
    }
    (folder / "tests").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    _git(folder, "init", "--quiet", "--template=")
    _git(folder, "add", ".")
    _git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", "Add the reference solver")


def write_changed(folder: Path, start: Path, solution: Solution) -> bytes:
    """Copy the start with a solution in place of its reference, and return the patch."""
    shutil.copytree(start, folder)
    for module in solution.modules:
        shutil.copyfile(module, folder / module.name)
    _git(folder, "add", ".")
    return _git(folder, "diff-index", "--cached", "--patch", "HEAD")


def _standalone(source: str, class_name: str) -> str:
    source = re.sub(r"^(from AlgoTuneTasks\.base |@register_task).*\n", "", source, flags=re.M)
    (old_name,) = re.findall(r"^class (\w+)\(Task\):", source, flags=re.M)
    return source.replace(f"class {old_name}(Task):", f"class {class_name}:")


def _defined_names(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.alias):
            names.add(part.asname or part.name.partition(".")[0])
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            names.add(part.id)
    return names


def _used_names(node: ast.AST) -> set[str]:
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            names.add(part.id)
        elif isinstance(part, ast.Attribute):
            names.add(part.attr)
    return names


def _git(folder: Path, *arguments: str) -> bytes:
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    return subprocess.check_output(["git", *author, *arguments], cwd=folder)
