"""Finds the targets by which a makefile runs tests and benchmarks."""

import functools
import re

from rsi_engine.launching.initialising.projects.base import Ask, Benchmark, Project

_FILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"(?m)^([\w. -]+?) *::?(?!=)")
_TESTS = ("test", "check", "tests")
_BENCHMARK = re.compile(r"(run[-_])?(bench(marks?)?|perf)")


class Make(Project):
    """Leaves it to the makefile what the language is."""

    name = "make"
    preparation = "See that its targets work with no network"

    def is_recognised(self) -> bool:
        return bool(self._targets)

    def checks(self) -> list[str]:
        return [f"make -s {name}" for name in _TESTS if name in self._targets]

    def setup(self) -> str | None:
        # Such a target builds and then runs, so only running it once keeps the build untimed.
        return f"make -s {self._benchmark}" if self._benchmark else None

    async def benchmarks(self, ask: Ask) -> list[Benchmark]:
        name = self._benchmark
        if name is None:
            return []
        # A target with a program's own name only builds it.
        is_program = (await ask(f"test -f {name} -a -x {name} && echo yes")).strip() == "yes"
        return [Benchmark(f"make {name}", f"./{name}" if is_program else f"make -s {name}")]

    @functools.cached_property
    def _targets(self) -> list[str]:
        text = next(filter(None, map(self.text, _FILES)), "")
        return [name for names in _RULE.findall(text) for name in names.split()]

    @property
    def _benchmark(self) -> str | None:
        return next(filter(_BENCHMARK.fullmatch, self._targets), None)
