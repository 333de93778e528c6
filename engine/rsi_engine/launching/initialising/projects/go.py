"""Finds a Go module's tests and benchmarks."""

import re
import shlex
from collections import defaultdict

from rsi_engine.launching.initialising import goals
from rsi_engine.launching.initialising.projects.base import Ask, Benchmark, Project, Recipe

_BENCHMARK = re.compile(r"(?m)^func (Benchmark\w*)\(\w+ \*testing\.B\)")
_MAX_BENCHMARKS = 6


class Go(Project):
    """Has one benchmark for each package."""

    name = "Go"
    preparation = "Download its dependencies with `go mod download`"

    def is_recognised(self) -> bool:
        return "go.mod" in self.snapshot.sizes

    def checks(self) -> list[str]:
        return ["go test ./...", "go test -short ./..."]

    def setup(self) -> str:
        return "go test -run '^$' ./..."

    async def benchmarks(self, ask: Ask) -> list[Benchmark]:
        by_package = defaultdict[str, list[str]](list)
        for path in self.snapshot.sizes:
            if path.endswith("_test.go"):
                by_package[f"./{path}".rpartition("/")[0]] += _BENCHMARK.findall(self.text(path))
        found = []
        for package, names in by_package.items():
            chosen = "|".join(goals.sample(names, self.goal, _MAX_BENCHMARKS))
            flags = ["-run", "^$", "-bench", f"^({chosen})$", "-benchtime", "100ms", package]
            if chosen:
                found.append(Benchmark(f"the package {package}", f"go test {shlex.join(flags)}"))
        return found

    def recipe(self) -> Recipe:
        setup = "go build -o workload.bin ./benchmarks/workload"
        kind = "a Go program that uses only this module and the standard library"
        return Recipe("benchmarks/workload/main.go", setup, "./workload.bin", kind)
