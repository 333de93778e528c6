"""Defines the criterion that none of a harness's benchmarks pays for the gain of the others."""

import math
import statistics
from collections.abc import Sequence

from rsi_engine.judging.criteria.base import Criterion, MorePairs
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Task
from rsi_sandbox.outcomes import Observation

_FLOOR = 1.03  # Where code lands in memory alone moves a benchmark by a few per cent.
_CHANCE = 0.025  # That of refusing a patch whose benchmarks are all just at the floor.
_MIN_PAIRS = 2


class NoSlower(Criterion):
    """Fails a candidate if the test's pairs show one benchmark to be slower than the floor."""

    screens = False

    def __init__(self, state: SearchState, task: Task, benchmark: str, among: int) -> None:
        super().__init__(state, task)
        self.name = f"guard:{benchmark}"
        self._benchmark = benchmark
        self._among = among

    @classmethod
    def for_run(cls, state: SearchState, task: Task) -> list[Criterion]:
        """Guards each benchmark but one that is the score, or has the user's own `--guard`."""
        start = state.candidates[START].result if START in state.candidates else None
        names = start.observations[0].benchmarks if start and start.observations else ()
        exempt = {state.task.metric, *state.task.requirements.guarded_metrics}
        guarded = [name for name in names if name not in exempt and len(names) > 1]
        return [cls(state, task, name, len(guarded)) for name in guarded]

    def assess(self, start: Side, candidate: Side) -> Finding | MorePairs:
        if candidate.failure:
            return self.not_checked("it was refused before this")
        if start.fingerprint == candidate.fingerprint:
            return self.not_checked("nothing that is measured differs from the start")
        is_noisy = self.state.needs_test
        if is_noisy and min(len(start.tested), len(candidate.tested)) < _MIN_PAIRS:
            return MorePairs()
        if is_noisy:
            ratios = self._ratios(start.tested, candidate.tested)
        else:  # Each run has given the same digits.
            ratios = self._ratios(start.searched, candidate.searched) * _MIN_PAIRS
        if len(ratios) < _MIN_PAIRS:
            return self.not_checked(f"too few runs of {self._benchmark} could be compared")
        low, high = ratio_interval(ratios, self._among)
        ratio = statistics.geometric_mean(ratios)
        detail = f"{self._benchmark} takes {ratio:.3g} times the start's time"
        detail += f" ({low:.3g} to {high:.3g})"
        if low > _FLOOR:
            return self.failed(f"{detail}, and no benchmark may get slower (see --guard)")
        return self.passed(detail if high <= _FLOOR else f"{detail}, which shows no slowdown")

    def _ratios(self, start: Sequence[Observation], ours: Sequence[Observation]) -> list[float]:
        name = self._benchmark
        return [
            new.metrics[name] / old.metrics[name]
            for old, new in zip(start, ours, strict=False)
            if name in old.benchmarks and name in new.benchmarks
        ]


def ratio_interval(ratios: Sequence[float], among: int) -> tuple[float, float]:
    """Returns Student's interval of the geometric mean, with Bonferroni's correction."""
    from scipy.special import stdtrit

    logs = [math.log(ratio) for ratio in ratios]
    mean = statistics.fmean(logs)
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    margin = min(float(stdtrit(len(logs) - 1, 1 - _CHANCE / among)) * error, 100.0)
    return math.exp(mean - margin), math.exp(mean + margin)
