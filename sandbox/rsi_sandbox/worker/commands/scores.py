"""Runs a measured command, and takes its score from a harness, a printed metric or its time.

Which of the three it is, and what a candidate's run must be like, is learnt from the start.
"""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_sandbox.worker.commands import benchmarks, metric
from rsi_sandbox.worker.commands.benchmarks import NoBenchmarks
from rsi_sandbox.worker.commands.builds import Builds, Change
from rsi_sandbox.worker.commands.curves import Curve
from rsi_sandbox.worker.commands.metric_lines import MetricLine, excess, metric_lines
from rsi_sandbox.worker.commands.shell import BEHIND, Finished
from rsi_sandbox.worker.commands.stages import shortened
from rsi_sandbox.worker.commands.workspace import Manifest
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.harnesses import registry
from rsi_sandbox.worker.harnesses.base import Harness, Report

_START = Change({})
_MAX_SEEDS_KEPT = 8


class Scored(NamedTuple):
    """Holds one run and its score. It has a `reading` or `benchmarks`, unless it is just timed."""

    run: Finished
    score: float
    harnesses: list[Harness]  # Those that ran, whether or not the score is theirs.
    benchmarks: dict[str, float]
    reading: metric.Reading | None = None
    stopped_at: int = 0  # The printing of the metric at which the run was stopped, if it was.


@dataclass
class _Start:
    """Holds what the start has shown of one stage."""

    harnesses: list[Harness]
    report: Report = field(default_factory=dict)  # It is empty unless the score is a harness's.
    unit: str | None = None  # That of a printed metric.
    lines: dict[int, list[MetricLine]] = field(default_factory=dict)  # By seed.


class Scorer:
    """Scores runs of the command and of the held-out command."""

    def __init__(self, builds: Builds, temporary: str) -> None:
        """`temporary` is the workspace's folder for temporary files, as commands see it."""
        self._builds = builds
        self._temporary = temporary
        self._name: str | None = builds.commands["metric"]
        self._starts: dict[str, _Start] = {}

    def score(
        self,
        build: Manifest,
        change: Change,
        seed: int,
        unit: str | None,
        curve: Curve | None = None,
    ) -> Scored:
        """Runs a build once, and leaves the workspace as that run did. Raises `ProgramFailure`.

        With a `curve`, the run ends as soon as that finds it hopeless.
        """
        stage = "holdout" if seed in self._builds.commands["heldout_seeds"] else "command"
        run = None
        if stage not in self._starts:
            run = self._learn(stage, seed)
        start = self._starts[stage]
        if change.files or run is None:
            harnesses = start.harnesses if start.report else []
            run = self._run(stage, build, change, seed, harnesses, curve)
        if curve and run.exceeded == BEHIND:
            return Scored(run, curve.values[-1], [], {}, stopped_at=curve.printings)
        if start.report:
            return self._from_harnesses(start, run)
        if not self._name:
            return Scored(run, run.seconds, start.harnesses, {})
        reading = self._read_metric(run, start.unit if unit is None else unit)
        lines = metric_lines(run.output, self._name)
        if not change.files:
            self._remember(start, seed, lines)
        elif all(excess(each, lines, self._name) for each in start.lines.values()):
            self._refuse_excess(stage, seed, run, lines)
            return self.score(build, change, seed, unit)  # The start's run has taken its files.
        return Scored(run, reading.value, start.harnesses, {}, reading)

    def _run(
        self,
        stage: str,
        build: Manifest,
        change: Change,
        seed: int,
        harnesses: list[Harness],
        curve: Curve | None = None,
    ) -> Finished:
        builds = self._builds
        builds.workspace.restore(build)
        command = builds.commands[stage]
        if harnesses:
            command = benchmarks.asking_for_results(harnesses, command, self._temporary)
        return builds.run(stage, seed, change, command, curve.take if curve else None)

    def _run_start(self, stage: str, seed: int, harnesses: list[Harness]) -> Finished:
        return self._run(stage, self._builds.build(_START, seed), _START, seed, harnesses)

    def _learn(self, stage: str, seed: int) -> Finished | None:
        """Finds out how a stage is scored. Returns the start's run, if it has just made one."""
        run = None
        plain = self._builds.stages.start.get(stage)
        if plain is None:
            plain = run = self._run_start(stage, seed, [])
        start = _Start(registry.suspected(self._builds.commands[stage], plain.output))
        own_text = registry.users_text(start.harnesses, plain.output)
        if start.harnesses and not (self._name and metric.is_printed(own_text, self._name)):
            run = self._run_start(stage, seed, start.harnesses)
            self._learn_benchmarks(start, run)
            if not start.report:
                run = None
        if self._name and not start.report:
            start.unit = self._read_metric(plain, None).unit
            start.lines[-1] = metric_lines(plain.output, self._name)  # Its seed is not known.
        self._starts[stage] = start
        return run

    def _learn_benchmarks(self, start: _Start, run: Finished) -> None:
        results = benchmarks.results_of(self._builds.workspace, run.output)
        shown = registry.shown_by(run.output)
        start.harnesses = [h for h in start.harnesses if h in shown or benchmarks.read(h, results)]
        is_printed = bool(self._name and metric.is_printed(run.output, self._name))
        try:
            report = benchmarks.read_all(start.harnesses, results)
        except NoBenchmarks as error:
            if is_printed:
                return
            raise _failure(str(error), run) from None
        if not self._name or self._name in report:
            start.report = report
        elif report and not is_printed:
            names = benchmarks.listed(list(report))
            message = f"the command has no benchmark or metric called {self._name}, only {names}"
            raise _failure(message, run)

    def _from_harnesses(self, start: _Start, run: Finished) -> Scored:
        results = benchmarks.results_of(self._builds.workspace, run.output)
        try:
            report = benchmarks.read_all(start.harnesses, results)
            report = benchmarks.as_the_starts(start.harnesses, report, start.report)
            seconds = benchmarks.seconds_of(report)
        except NoBenchmarks as error:
            raise _failure(str(error), run) from None
        score = seconds[self._name] if self._name else statistics.geometric_mean(seconds.values())
        return Scored(run, score, start.harnesses, seconds)

    def _read_metric(self, run: Finished, unit: str | None) -> metric.Reading:
        assert self._name
        try:
            reading = metric.read_metric(run.output, self._name)
            if unit is None:
                return reading
            return metric.Reading(reading.in_unit(unit), unit, reading.line)
        except metric.NoMetric as error:
            raise _failure(str(error), run) from None

    def _remember(self, start: _Start, seed: int, lines: list[MetricLine]) -> None:
        start.lines[seed] = lines
        if len(start.lines) > _MAX_SEEDS_KEPT:
            del start.lines[next(iter(start.lines))]

    def _refuse_excess(self, stage: str, seed: int, run: Finished, lines: list[MetricLine]) -> None:
        """Fails a run that prints the metric too often, unless the start does so on this seed."""
        assert self._name
        start = self._starts[stage]
        if seed not in start.lines:
            output = self._run_start(stage, seed, []).output
            self._remember(start, seed, metric_lines(output, self._name))
        problem = excess(start.lines[seed], lines, self._name)
        if problem:
            raise _failure(problem, run)


def _failure(message: str, run: Finished) -> ProgramFailure:
    return ProgramFailure("invalid", message, shortened(run.output))
