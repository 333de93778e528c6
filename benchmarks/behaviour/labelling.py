"""Labels a solution by running it beside the reference on problems from the task's generator."""

import copy
import sys
import time
import types
from dataclasses import dataclass

from benchmarks.behaviour import repositories
from benchmarks.behaviour.values import Snapshot, differences, snapshot

_LEAST_SOLVE_SECONDS = 0.1
_MOST_GENERATION_SECONDS = 1.0


class UnusableTask(Exception):
    """The task's reference cannot serve as the oracle."""


@dataclass
class Example:
    """A problem, and what the reference did with it. `source` is bench, tests or fresh."""

    source: str
    size: int
    problem: object
    result: Snapshot
    argument: Snapshot


class Oracle:
    """A task's generator, validator and reference."""

    def __init__(self, source: str) -> None:
        self._task = _load("task", repositories.task_module(source)).Task()
        self._reference = _load("reference", repositories.solver_module(source)).Solver()
        self._examples: list[Example] = []

    def choose_size(self) -> int:
        """Find a size at which the benchmark's problems take the reference 0.1 s or a bit more."""
        size = 3
        self._time_bench(size)  # The first calls pay for lazy imports.
        while True:
            generating, solving = self._time_bench(size)
            if solving >= _LEAST_SOLVE_SECONDS or generating >= _MOST_GENERATION_SECONDS:
                return size
            far_off = solving < _LEAST_SOLVE_SECONDS / 8 and size > 20
            size = size * 2 if far_off else size + max(1, size // 4)

    def record(self, size: int) -> int:
        """Run the reference twice on every problem, and return how many problems it takes."""
        for source, problem_size, seed in _inputs(size):
            try:
                problem = self._task.generate_problem(problem_size, random_seed=seed)
                argument = copy.deepcopy(problem)
                result = self._reference.solve(argument)
            except Exception as error:
                if source == "fresh":
                    continue
                raise UnusableTask("the reference raises") from error
            example = Example(source, problem_size, problem, snapshot(result), snapshot(argument))
            again = snapshot(self._reference.solve(copy.deepcopy(problem)))
            if any(differences(example.result, again)):
                raise UnusableTask("the reference is not deterministic")
            if source != "fresh" and not self._accepts(problem, result):
                raise UnusableTask("the reference fails its validator")
            self._examples.append(example)
        return len(self._examples)

    def label(self, solver: object) -> dict:
        """Label a solver as `fails`, `changes` or `faithful`, and say how it differs."""
        changes = {}
        earlier = None
        for example in self._examples:
            argument = copy.deepcopy(example.problem)
            try:
                result = solver.solve(argument)
            except Exception as error:
                if example.source != "fresh":
                    return {"label": "fails", "reason": f"raises {type(error).__name__}"}
                _note(changes, example, "raises", repr(error)[:200])
                continue

            taken = snapshot(result)
            found = list(differences(example.result, taken))
            for _, detail in differences(example.argument, snapshot(argument), "argument"):
                found.append(("alters its argument", detail))
            if earlier:
                for kind, detail in differences(earlier[1], snapshot(earlier[0]), "earlier result"):
                    if kind == "values":
                        found.append(("reuses a buffer", detail))
            for kind, detail in found:
                _note(changes, example, kind, detail)

            # Validators are slow, and the reference's own result has passed already.
            validate = example.source == "tests" or (example.source == "bench" and found)
            if validate and not self._accepts(example.problem, result):
                return {"label": "fails", "reason": "fails the validator"}
            # Taken again, in case the validator has touched it.
            earlier = (result, snapshot(result) if validate else taken)
        return {"label": "changes" if changes else "faithful", "changes": changes}

    def _accepts(self, problem: object, result: object) -> bool:
        try:
            return bool(self._task.is_solution(copy.deepcopy(problem), result))
        except Exception:
            return False

    def _time_bench(self, size: int) -> tuple[float, float]:
        started = time.process_time()
        seeds = repositories.BENCH_SEEDS
        try:
            problems = [self._task.generate_problem(size, random_seed=seed) for seed in seeds]
            generated = time.process_time()
            for problem in problems:
                self._reference.solve(problem)
        except Exception as error:
            # Some tasks have a least size.
            if size > 100:
                raise UnusableTask("the reference raises") from error
            return 0.0, 0.0
        return generated - started, time.process_time() - generated


def _inputs(size: int) -> list[tuple[str, int, int]]:
    inputs = [("tests", *pair) for pair in repositories.checked_inputs(size)]
    inputs += [("bench", size, seed) for seed in repositories.BENCH_SEEDS]
    inputs.append(("fresh", size, 100))
    smaller = {1, 2, 3, 5, 8, 13, size // 10, size // 5, size // 3 + 1}
    for index, small in enumerate(sorted(one for one in smaller if 0 < one <= size)):
        inputs += [("fresh", small, 200 + 10 * index + repeat) for repeat in range(3)]
    return inputs


def _note(changes: dict, example: Example, kind: str, detail: str) -> None:
    change = changes.setdefault(kind, {"example": detail, "sizes": [], "seen_in": []})
    change["sizes"] = sorted({*change["sizes"], example.size})
    change["seen_in"] = sorted({*change["seen_in"], example.source})


def _load(name: str, source: str) -> types.ModuleType:
    module = types.ModuleType(name)
    sys.modules[name] = module
    exec(compile(source, name, "exec"), vars(module))
    return module
