"""Finds a Rust crate's tests, and its criterion or `#[bench]` benchmarks."""

import contextlib
import functools
import re
import shlex
import tomllib

from rsi_engine.launching.initialising import goals
from rsi_engine.launching.initialising.projects.base import Ask, Benchmark, Project, Recipe

_BENCH_FILE = re.compile(r"(?P<crate>(?:.*/)?)benches/(?P<name>[\w-]+)(?:/main)?\.rs")
_LISTED = re.compile(r"(?m)^(.+): bench(?:mark)?$")
_MAX_BENCHMARKS = 4
_MAX_TARGETS = 8


class Rust(Project):
    """Builds with line numbers, which a profile needs."""

    name = "Rust"
    preparation = "Download its dependencies with `cargo fetch`"

    def is_recognised(self) -> bool:
        return "Cargo.toml" in self.snapshot.sizes

    def checks(self) -> list[str]:
        return [f"cargo test --quiet{self._scope}", f"cargo test --quiet --lib{self._scope}"]

    def setup(self) -> str | None:
        return f"{self._bench} --no-run" if self._targets else None

    async def benchmarks(self, ask: Ask) -> list[Benchmark]:
        found = []
        for target in goals.sample(list(self._targets), self.goal, _MAX_TARGETS):
            run = f"{self._bench} --bench {shlex.quote(target)} --"
            names = _LISTED.findall(await ask(f"{run} --list"))
            chosen = goals.sample(names, self.goal, _MAX_BENCHMARKS)
            path = self._targets[target]
            if "#[bench]" in self.text(path):
                found.append(Benchmark(path, f"{run} --exact {shlex.join(chosen)}"))
            elif chosen:
                pattern = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", n) for n in chosen)
                command = f"{run} --quick --noplot {shlex.quote(f'^({pattern})$')}"
                found.append(Benchmark(path, command))
            else:
                found.append(Benchmark(path, run.removesuffix(" --")))
        return found

    def recipe(self) -> Recipe:
        setup = "cargo build --release --config profile.release.debug=1 --example bench_workload"
        command = "target/release/examples/bench_workload"
        kind = "a Rust example that uses only this crate and std"
        return Recipe("examples/bench_workload.rs", setup, command, kind)

    @functools.cached_property
    def _targets(self) -> dict[str, str]:
        """Maps the name of each benchmark target to its file."""
        files = filter(None, map(_BENCH_FILE.fullmatch, self.snapshot.sizes))
        own = [found for found in files if self._scope or not found["crate"]]
        targets = {found["name"]: found[0] for found in own}
        with contextlib.suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
            for target in tomllib.loads(self.text("Cargo.toml"))["bench"]:
                if "path" in target:
                    targets = {name: p for name, p in targets.items() if p != target["path"]}
                    targets[target["name"]] = target["path"]
        return targets

    @property
    def _scope(self) -> str:
        """Only a workspace with no crate at its root needs to be named."""
        return "" if "[package]" in self.text("Cargo.toml") else " --workspace"

    @property
    def _bench(self) -> str:
        command = f"cargo bench --config profile.bench.debug=1{self._scope}"
        is_unstable = any("feature(test)" in self.text(path) for path in self._targets.values())
        return f"RUSTC_BOOTSTRAP=1 {command}" if is_unstable else command
