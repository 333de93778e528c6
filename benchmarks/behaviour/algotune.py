"""Finds the tasks and the published solutions in a copy of AlgoTune."""

import ast
import hashlib
import importlib.util
import json
import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FASTER = 1.5

# The report and the folders of results name these models differently.
_REPORT_NAMES = {
    "Claude Opus 4": "claude-opus-4-20250514",
    "Claude Opus 4.1": "claude-opus-4-1-20250805",
    "R1": "deepseek-reasoner",
}
_BUILD_SUFFIXES = {".pyx", ".c", ".cpp"}
_BUILD_MODULES = {"subprocess", "cffi", "setuptools", "distutils"}


@dataclass(frozen=True)
class Solution:
    """One model's published solution to one task."""

    task: str
    model: str

    @property
    def name(self) -> str:
        """The name of this solution's case, which is safe as a folder's."""
        return f"{self.task}--{_slug(self.model)}"

    @property
    def modules(self) -> list[Path]:
        """The solver and its helper modules."""
        return sorted(self._folder.glob("*.py"))

    @property
    def published_speedup(self) -> float:
        """The speed-up in AlgoTune's report, or 0 if it gives none."""
        wanted = _REPORT_NAMES.get(self.model, self.model)
        for model, result in _report().get(self.task, {}).items():
            if _slug(model) == _slug(wanted) and result["final_speedup"] != "N/A":
                return float(result["final_speedup"])
        return 0.0

    def obstacle(self) -> str | None:
        """Say why this interpreter cannot run the solution, if it cannot."""
        try:
            imported = set().union(*map(_imports, self.modules))
        except SyntaxError:
            return "is not valid Python"
        suffixes = {path.suffix for path in self._folder.iterdir()}
        if suffixes & _BUILD_SUFFIXES or imported & _BUILD_MODULES:
            return "needs a build"
        outside = imported - {path.stem for path in self.modules}
        if any(importlib.util.find_spec(name) is None for name in outside):
            return "imports a missing library"
        return None

    @property
    def _folder(self) -> Path:
        return root() / "results" / self.model / self.task


def existing_path(variable: str, meaning: str) -> Path:
    """Read a path from the environment, or exit and say what it should be."""
    path = Path(os.environ.get(variable, ""))
    if not path.is_absolute() or not path.exists():
        sys.exit(f"Set {variable} to the absolute path of {meaning}.")
    return path


def root() -> Path:
    """Return the user's copy of AlgoTune."""
    return existing_path("ALGOTUNE", "a copy of github.com/oripress/AlgoTune")


def tasks() -> list[str]:
    """List the tasks whose names begin with a to k. The others are left unseen."""
    found = sorted(path.parent.name for path in root().glob("AlgoTuneTasks/[a-k]*/*.py"))
    if not found:
        sys.exit(f"There are no tasks in {root() / 'AlgoTuneTasks'}. Is ALGOTUNE right?")
    return list(dict.fromkeys(found))


def task_source(task: str) -> str:
    """Return the module that holds a task's generator, reference and validator."""
    return (root() / "AlgoTuneTasks" / task / f"{task}.py").read_text()


def solutions(task: str) -> list[Solution]:
    """List a task's solutions that were published as over 1.2 times faster.

    Those over 1.5 times faster come first, and of those the ones without Numba, which takes
    seconds to compile on every run. Otherwise the order is a fixed shuffle.
    """
    paths = root().glob(f"results/*/{task}/solver.py")
    found = [Solution(task, path.parent.parent.name) for path in paths]
    faster = [solution for solution in found if solution.published_speedup > 1.2]
    return sorted(faster, key=_priority)


def count_faster(task: str) -> int:
    """Count a task's solutions that were published as over 1.5 times faster."""
    return sum(solution.published_speedup > FASTER for solution in solutions(task))


def half(task: str) -> str:
    """Say whether a task is in the `dev` half or the `test` half."""
    return ("dev", "test")[fixed_hash(task) % 2]


def fixed_hash(text: str) -> int:
    """Hash text to the same number on every machine."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest())


def _priority(solution: Solution) -> tuple[bool, bool, int]:
    compiles = any("numba" in module.read_text() for module in solution.modules)
    return solution.published_speedup <= FASTER, compiles, fixed_hash(solution.name)


@cache
def _report() -> dict:
    return json.loads((root() / "reports" / "agent_summary.json").read_text())


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-")


def _imports(path: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}
