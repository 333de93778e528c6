"""Says what a run has shown of each setting: its trials, its best value and its importance."""

from collections import defaultdict
from typing import NamedTuple

from rsi_engine.config.space import Choices, Range, Setting, Value, spelt
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import FORK, START, TRIM, Candidate
from rsi_engine.runs.state.tuned import params_of, tuned_settings

_KEEP_THE_CODE = ("tune", TRIM, FORK)
_SAME_PLACE = 0.04


class ScoredValues(NamedTuple):
    """Holds a scored candidate, with the value that it gives each setting."""

    candidate: Candidate
    values: dict[str, Value]


class SettingResult(NamedTuple):
    """Holds a setting's value in the best program, and its share of the effect on the score."""

    setting: Setting
    best: Value
    importance: float | None  # It is None until there are enough trials to tell.


def trials_of(state: RunState) -> list[ScoredValues]:
    """Returns the largest set of scored candidates that differ in nothing but their settings."""
    count = len(tuned_settings(state))
    origins: dict[str, str] = {}
    groups = defaultdict[str, list[ScoredValues]](list)
    for candidate in state.candidates.values() if count else ():
        keeps_code = candidate.order.operator in _KEEP_THE_CODE
        parent = state.candidates.first_parent(candidate).id if keeps_code else START
        origins[candidate.id] = origins[parent] if keeps_code else candidate.id
        values = params_of(state, candidate)
        if candidate.status == "scored" and len(values) == count:
            groups[origins[candidate.id]].append(ScoredValues(candidate, values))
    return max(groups.values(), key=len, default=[])


def setting_results(state: RunState) -> list[SettingResult]:
    """Returns the result of each setting, in the space's order."""
    return with_importances(state, importances_of(tuned_settings(state), trials_of(state)))


def importances_of(settings: tuple[Setting, ...], trials: list[ScoredValues]) -> dict[str, float]:
    """Returns each setting's share of the effect on the score. It reads no more of the state."""
    if not trials:
        return {}
    from rsi_engine.analysis import importance  # It is slow to load, and most runs have no space.

    fitnesses = [each.candidate.fitness for each in trials]
    return importance.shares(settings, [each.values for each in trials], fitnesses)


def with_importances(state: RunState, importances: dict[str, float]) -> list[SettingResult]:
    """Returns the result of each setting, given importances that were worked out before."""
    best = params_of(state, state.best) if state.best else {}
    return [
        SettingResult(each, best.get(each.name), importances.get(each.name))
        for each in tuned_settings(state)
    ]


def axis_marks(setting: Setting, count: int) -> dict[float, str]:
    """Labels up to `count` positions along a setting's domain, and a start that lies outside it."""
    domain = setting.domain
    if isinstance(domain, Choices):
        values = list(domain.values[:: (len(domain.values) - 1) // count + 1])
    else:
        even = (domain.value_at(step / (count - 1)) for step in range(count))
        values = [_shortened(value, domain) for value in even]
    marks = {domain.position_of(value): spelt(value) for value in values}
    start = domain.position_of(setting.start)
    if not -_SAME_PLACE < start < 1 + _SAME_PLACE:
        marks[start] = spelt(setting.start)
    return marks


def _shortened(value: int | float, domain: Range) -> int | float:
    """Rounds to as few digits as leave a mark near its place."""
    for digits in (1, 2, 3):
        short = type(value)(float(f"{value:.{digits}g}"))
        is_near = abs(domain.position_of(short) - domain.position_of(value)) < _SAME_PLACE
        if is_near and domain.holds(short):
            return short
    return value
