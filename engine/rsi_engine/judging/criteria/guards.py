"""Defines the criteria that keep a metric, the time or the memory within a limit."""

import operator
import statistics
from collections.abc import Sequence

from rsi_engine.config.requirements import MEMORY, TIME, Guard
from rsi_engine.judging.criteria.base import Criterion
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some
from rsi_sandbox.outcomes import Observation, mean_of
from rsi_sandbox.worker.commands import units

_RELATIONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_DEFAULT_MEMORY = Guard(MEMORY, "<=", 1.5, "x")
_DEFAULT_SPARE_MB = 64
_SPARE_MB_FOR_A_BENCHMARK = 12  # A harness keeps each timing, and takes more of faster code.
_DEVIATIONS_OF_DOUBT = 4
"""Until the test, a noisy value fails only if it is this many deviations past its limit."""


class Guarded(Criterion):
    """Holds the mean of one quantity to one `--guard`."""

    def __init__(self, state: SearchState, task: Task, guard: Guard, spare: float = 0.0) -> None:
        super().__init__(state, task)
        self._guard = guard
        self._spare = spare
        self.name = f"guard:{guard.name}" if not spare else MEMORY

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        guards = state.task.requirements.guards
        criteria: list[Criterion] = [cls(state, task, guard) for guard in guards]
        if state.task.repository and not any(guard.name == MEMORY for guard in guards):
            criteria.append(cls(state, task, _DEFAULT_MEMORY, _DEFAULT_SPARE_MB))
        return criteria

    def assess(self, start: Side, candidate: Side) -> Finding:
        guard = self._guard
        unit = _unit(guard.name, start.searched)
        theirs = _values(guard.name, unit, start.tested) or _values(
            guard.name, unit, start.searched
        )
        tested = _values(guard.name, unit, candidate.tested)
        ours = tested or _values(guard.name, unit, candidate.searched)
        if candidate.failure:
            return self.not_checked("it was refused before this")
        if not ours and self._spare:
            return self.not_checked("the peak memory was not measured")
        if not ours:
            return self.failed(f"it gives no {guard.name} that compares with the start's")
        if guard.unit == "x" and not theirs:
            return self.not_checked(f"the start's {guard.name} was not measured")
        value = mean_of(ours)
        limit = self._limit(theirs, unit, len(start.searched[0].benchmarks))
        doubt = 0.0 if tested else _doubt(_values(guard.name, unit, start.repeated))
        hopeful = value - doubt if "<" in guard.relation else value + doubt
        detail = f"{guard.name} is {_amount(value, unit)}"
        if theirs:
            detail += f", and the start's {_amount(mean_of(theirs), unit)}"
        if _RELATIONS[guard.relation](hopeful, limit):
            return self.passed(f"{detail}; the limit is {_amount(limit, unit)}")
        advice = " (see --guard)" if self._spare else ""
        return self.failed(f"{detail}; it must be {guard.relation} {_amount(limit, unit)}{advice}")

    def _limit(self, start_values: list[float], unit: str, benchmarks: int) -> float:
        guard = self._guard
        if guard.unit == "x":
            spare = self._spare and self._spare + benchmarks * _SPARE_MB_FOR_A_BENCHMARK
            return guard.bound * mean_of(start_values) + spare
        return guard.bound * (units.ratio(guard.unit, unit) or 1.0) if guard.unit else guard.bound


def check_guards(guards: Sequence[Guard], start: Side) -> None:
    """Raises `UsageError` unless the start gives the quantity that each guard is about."""
    for guard in guards:
        unit = _unit(guard.name, start.searched)
        if not _values(guard.name, unit, start.searched):
            first = start.searched[0]
            names = [*first.metrics]
            names += [name for name in (MEMORY, TIME) if _value(name, "", first) is not None]
            others = f"only {some(names, 20)}" if names else "nor any other metric"
            raise UsageError(f"--guard '{guard}': the start gives no {guard.name}, {others}.")
        has_unit = guard.unit not in ("", "x", unit)
        if has_unit and not (units.quantity(unit) and units.ratio(guard.unit, unit)):
            cause = f"the start gives {guard.name} with {unit or 'no unit'}"
            raise UsageError(f"--guard '{guard}': {cause}, which is not a kind of {guard.unit}.")


def _unit(name: str, observations: Sequence[Observation]) -> str:
    """Returns the unit in which the start gives a quantity. A printed name comes before ours."""
    first = observations[0]
    if name in first.metrics:
        return first.units.get(name, "")
    return {MEMORY: "MB", TIME: "s"}.get(name, "")


def _values(name: str, unit: str, observations: Sequence[Observation]) -> list[float]:
    values = (_value(name, unit, each) for each in observations if each.score is not None)
    return [value for value in values if value is not None]


def _value(name: str, unit: str, observation: Observation) -> float | None:
    if name in observation.metrics:
        ratio = units.ratio(observation.units.get(name, ""), unit)
        return None if ratio is None else observation.metrics[name] * ratio
    return {MEMORY: observation.peak_memory_mb, TIME: observation.seconds}.get(name)


def _doubt(repeats: list[float]) -> float:
    return _DEVIATIONS_OF_DOUBT * statistics.stdev(repeats) if len(repeats) > 1 else 0.0


def _amount(value: float, unit: str) -> str:
    return f"{value:.4g} {unit}" if units.quantity(unit) else f"{value:.6g}"
