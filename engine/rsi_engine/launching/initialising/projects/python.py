"""Finds a Python project's tests, and its pytest-benchmark, pyperf, asv or plain benchmarks."""

import ast
import functools
import re
import shlex
import shutil

from rsi_engine.files import parsing
from rsi_engine.files.repository.protection import is_benchmark
from rsi_engine.launching.initialising import goals
from rsi_engine.launching.initialising.projects.base import Ask, Benchmark, Project, Recipe

_SETTINGS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_OTHER_SETTINGS = ("Cargo.toml", "go.mod", "CMakeLists.txt", "package.json")
_ENVIRONMENTS = (".venv", "venv", "env")
_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_NEEDS_PYTEST = re.compile(r"(?m)^((async )?def test|class Test\w*:|(import|from) pytest\b)")
_USES_FIXTURE = re.compile(r"def test\w*\([^)]*\bbenchmark\b")
_USES_PYPERF = re.compile(r"(?m)^\s*(import|from) pyperf\b")
_FAILED_TEST = re.compile(r"(?m)^(?:FAILED|ERROR) (\S+\.py)(::[^\s\[]+)?")
_PASSED_COUNT = re.compile(r"\b(\d+) passed\b")
_MAX_LEFT_OUT = 12
_MAX_ASV_FUNCTIONS = 3
_MAX_FILES_READ = 2000


class Python(Project):
    """Uses the project's own virtual environment, if it has one."""

    name = "Python"
    preparation = (
        "Install it with what its tests and benchmarks need, in .venv or in the active environment"
    )

    def is_recognised(self) -> bool:
        paths = self.snapshot.sizes
        if not paths.keys().isdisjoint(_SETTINGS):
            return True
        return paths.keys().isdisjoint(_OTHER_SETTINGS) and bool(self._sources)

    def checks(self) -> list[str]:
        tests = [path for path in self._sources if _TEST_FILE.search(path)]
        if not tests:
            return []
        python = self._python(from_root=False)
        has_benchmarks = any(_USES_FIXTURE.search(self.text(path)) for path in tests)
        pytest = f"{python} -m pytest -q"
        checks = [f"{pytest} --benchmark-skip", pytest] if has_benchmarks else [pytest]
        folder = min(tests, key=lambda path: path.count("/")).rpartition("/")[0]
        if folder:
            checks.append(f"{pytest} {shlex.quote(folder)}")
        if any(_NEEDS_PYTEST.search(self.text(path)) for path in tests):
            return checks  # unittest would pass, having run only some of them.
        start = "" if f"{folder}/__init__.py" in self.snapshot.sizes else folder
        return [*checks, f"{python} -m unittest discover -s {shlex.quote(start or '.')}"]

    def without_failures(self, check: str, output: str) -> str | None:
        failed = list(dict.fromkeys(_FAILED_TEST.findall(output)))
        passed = sum(map(int, _PASSED_COUNT.findall(output)))
        has_run_enough = passed > 4 * len(failed) or all(not test for _, test in failed)
        if not (0 < len(failed) <= _MAX_LEFT_OUT and has_run_enough):
            return None
        flags = [
            f"--deselect={path}{test}" if test else f"--ignore={path}" for path, test in failed
        ]
        return f"{check} {shlex.join(flags)}"

    async def benchmarks(self, ask: Ask) -> list[Benchmark]:
        found = ((path, self._command_for(path)) for path in self._sources)
        return [Benchmark(path, command) for path, command in found if command]

    def recipe(self) -> Recipe:
        path = "benchmarks/bench_workload.py"
        kind = "a Python script that imports the project"
        return Recipe(path, None, f"{self._python(from_root=True)} {path}", kind)

    @functools.cached_property
    def _sources(self) -> list[str]:
        paths = [path for path in self.snapshot.sizes if path.endswith(".py")]
        return sorted(paths, key=lambda path: (not is_benchmark(path), path))[:_MAX_FILES_READ]

    def _python(self, *, from_root: bool) -> str:
        """Returns a Python that imports this copy of the project, whatever else is installed."""
        own = (f"{name}/bin/python" for name in _ENVIRONMENTS)
        on_path = "python" if shutil.which("python") else "python3"
        python = next((path for path in own if (self.root / path).exists()), on_path)
        if any(path.startswith("src/") for path in self._sources):
            return f"PYTHONPATH=src {python}"
        return f"PYTHONPATH=. {python}" if from_root else python

    def _command_for(self, path: str) -> str | None:
        if not (is_benchmark(path) or _TEST_FILE.search(path)):
            return None
        text = self.text(path)
        quoted = shlex.quote(path)
        if _USES_FIXTURE.search(text):
            flags = "--benchmark-only --benchmark-max-time=0.2 --benchmark-min-rounds=3"
            return f"{self._python(from_root=False)} -m pytest -q {quoted} {flags}"
        if not is_benchmark(path) or path.rpartition("/")[2].startswith(("_", "conftest.")):
            return None
        script = f"{self._python(from_root=('/' in path))} {quoted}"
        if _USES_PYPERF.search(text):
            return f"{script} --processes 1 --values 3 --min-time 0.05 --quiet"
        try:
            module = parsing.parse(text)
        except parsing.InvalidProgram:
            return script
        return self._asv_command(path, module) or (script if _does_something(module) else None)

    def _asv_command(self, path: str, module: ast.Module) -> str | None:
        """Has timeit run the `time_` functions of a file that was written for asv."""
        statements = {}
        name = path.removesuffix(".py").replace("/", ".")
        owners: list[ast.Module | ast.ClassDef] = [module]
        owners += (each for each in module.body if isinstance(each, ast.ClassDef))
        for owner in owners:
            functions = [each for each in owner.body if isinstance(each, ast.FunctionDef)]
            is_class = isinstance(owner, ast.ClassDef)
            setup = f"import {name} as suite"
            if isinstance(owner, ast.ClassDef):
                setup = f"from {name} import {owner.name}; suite = {owner.name}()"
            if any(each.name == "setup" for each in functions):
                setup += "; suite.setup()"
            for each in functions:
                if each.name.startswith("time_") and len(each.args.args) == is_class:
                    statements[each.name] = ["-s", setup, f"suite.{each.name}()"]
        timeit = f"{self._python(from_root=False)} -m timeit -r 3"
        chosen = goals.sample(list(statements), self.goal, _MAX_ASV_FUNCTIONS)
        return " &&\n".join(f"{timeit} {shlex.join(statements[each])}" for each in chosen) or None


def _does_something(module: ast.Module) -> bool:
    """Says whether running a file does more than define things."""
    calls = (each for each in module.body if isinstance(each, ast.Expr))
    has_call = any(isinstance(each.value, ast.Call) for each in calls)
    return has_call or any(isinstance(each, ast.If | ast.For | ast.While) for each in module.body)
