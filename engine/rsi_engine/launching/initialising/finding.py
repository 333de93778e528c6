"""Tries one kind of project's tests and benchmarks, and picks those that work best.

A benchmark counts only if a profile finds enough of its time in code that may change. Of those, the
best match for `--goal` is taken, and then a short one that covers much of the code. A few tests
that fail with nothing changed, as for want of a network, are left out of the check.
"""

import time
from dataclasses import dataclass, field

from rsi_engine.launching.initialising import goals
from rsi_engine.launching.initialising.projects.base import Benchmark, Project
from rsi_engine.launching.initialising.trials import Measured, Trials, open_trials
from rsi_engine.launching.planning import Plan
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.protocol import Notify

_MAX_TRIED = 12
_SECONDS_TO_LOOK = 120  # After this long, a benchmark that works is good enough.
_QUICK_SECONDS = 3  # A verdict takes at least twelve runs.
_LONGEST_SECONDS = 120.0
_SPARE_SECONDS = 10
_LEAST_SHARE_IN_SOURCE = 0.15
_MAX_NARROWINGS = 2


@dataclass
class Found:
    """Holds what works in one kind of project, and why the rest does not."""

    project: Project
    check: str | None = None
    check_seconds: float = 0.0
    leaves_tests_out: bool = False
    benchmarks: list[Measured] = field(default_factory=list)  # The best comes first.
    failures: list[str] = field(default_factory=list)
    first_output: str = ""  # What the first of those printed.
    has_failing_tests: bool = False


async def find(plan: Plan, project: Project, notify: Notify) -> Found:
    """Builds the project in a sandbox, and tries there what it may have."""
    found = Found(project)
    setup = project.setup()
    async with open_trials(plan, notify, setup) as trials:
        if setup:
            notify(f"Building: {setup}")
        built = await trials.own_command(0)
        if built.failure:
            _note_failure(found, str(setup), built, notify)
            return found
        await _find_check(found, trials, notify)
        if not found.has_failing_tests:
            await _find_benchmarks(found, trials, notify)
    return found


async def _find_check(found: Found, trials: Trials, notify: Notify) -> None:
    for first in found.project.checks():
        check: str | None = first
        for _ in range(1 + _MAX_NARROWINGS):
            if check is None:
                break
            notify(f"Trying the tests: {check}")
            outcome = await trials.check(check)
            if outcome.failure is None and "\nRan 0 tests" not in outcome.output:
                found.check = check
                found.check_seconds = outcome.seconds
                found.leaves_tests_out = check != first
                found.has_failing_tests = False
                found.failures.clear()
                found.first_output = ""
                return
            if outcome.failure:
                found.has_failing_tests = True
                _note_failure(found, check, outcome, notify)
            check = found.project.without_failures(check, outcome.output)


async def _find_benchmarks(found: Found, trials: Trials, notify: Notify) -> None:
    project = found.project
    deadline = time.monotonic() + _SECONDS_TO_LOOK
    benchmarks = await project.benchmarks(trials.output_of)
    benchmarks.sort(key=lambda each: -_likelihood(project, each))
    for benchmark in benchmarks[:_MAX_TRIED]:
        if found.benchmarks and time.monotonic() > deadline:
            break
        notify(f"Trying {benchmark.name}")
        quickest = min((each.seconds for each in found.benchmarks), default=_LONGEST_SECONDS)
        limit = min(2 * quickest + _SPARE_SECONDS, _LONGEST_SECONDS)
        outcome = await trials.benchmark(benchmark.command, limit)
        if outcome.failure:
            _note_failure(found, benchmark.name, outcome, notify)
            continue
        measured = await trials.measured(benchmark.name, benchmark.command, outcome)
        if reaches_source(measured, trials):
            found.benchmarks.append(measured)
        else:
            share = f"only {measured.share_in_source:.0%} of its time is in code that may change"
            found.failures.append(f"{benchmark.name}: {share}.")
            notify(f"  It is of no use: {share}.")
    found.benchmarks.sort(key=lambda each: _merit(project.goal, each), reverse=True)


def reaches_source(measured: Measured, trials: Trials) -> bool:
    """Says whether edits could move a benchmark. In a language with no profile, it assumes so."""
    if not measured.hot_spots and not trials.can_profile:
        return True
    return measured.share_in_source >= _LEAST_SHARE_IN_SOURCE


def _likelihood(project: Project, benchmark: Benchmark) -> int:
    in_command = goals.matches(project.goal, f"{benchmark.name} {benchmark.command}")
    return 2 * in_command + goals.matches(project.goal, project.text(benchmark.name))


def _merit(goal: str, measured: Measured) -> tuple[int, float]:
    """Prefers what the goal names, and then a short run that covers much of the code."""
    spots = [spot for spot in measured.hot_spots if spot.is_editable]
    names = [measured.name, measured.command, *(f"{each.path} {each.function}" for each in spots)]
    breadth = sum(spot.own**0.5 for spot in spots)
    slowness = max(measured.seconds / _QUICK_SECONDS, 1) ** 0.5
    return goals.matches(goal, " ".join(names)), breadth / slowness


def _note_failure(found: Found, what: str, outcome: Outcome, notify: Notify) -> None:
    assert outcome.failure
    cause = outcome.failure.message.rstrip(".").removesuffix(" (see --timeout)")
    found.failures.append(f"{what}: {cause}.")
    found.first_output = found.first_output or outcome.failure.detail
    notify(f"  It fails: {cause}.")
