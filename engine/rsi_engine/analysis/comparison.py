"""Compares runs at equal budgets. Runs that differ only in `--seed` are repeats of one arm."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import ranked
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util import stats
from rsi_engine.util.errors import UsageError

AXES = ("episodes", "calls", "seconds", "dollars")
HELDOUT = "heldout"
"""Stands in for an axis, to compare the final held-out scores whatever the runs spent."""
_SCORING_FLAGS = {
    "seeds": "--seeds",
    "heldout_seeds": "--heldout-seeds",
    "env_args": "--env-arg",
    "max_steps": "--max-steps",
}


@dataclass(frozen=True)
class Arm:
    """Groups the runs that were made with the same settings."""

    name: str
    runs: list[RunState]

    def best_at(self, axis: str, budget: float) -> list[float]:
        """Returns each run's best score among the programs that it had within that budget."""
        return [_best_within(run, axis, budget) for run in self.runs]

    def steps(self) -> float:
        """Returns the mean environment steps, or evaluations, of one search or one agent."""
        return statistics.fmean(run.usage.total.steps / run.repeats for run in self.runs)

    def heldout(self) -> list[float]:
        """Returns the held-out score of each search's winner, or of each trained agent."""
        measured = (each for run in self.runs for each in run.final_heldout())
        return [each.score for each in measured if each.score is not None]


@dataclass(frozen=True)
class PairTest:
    """Holds the test of one pair of arms. `better` is None if they cannot be told apart."""

    first: str
    second: str
    difference: float
    p: float  # The p-value, after Holm's correction.
    better: str | None


class Comparison:
    """Sorts runs of one task into arms, and tests each pair of arms."""

    def __init__(self, runs: Sequence[RunState]) -> None:
        _check_comparable(runs)
        self._runs = runs
        self.task = runs[0].task
        self.arms = _arms_of(runs)

    def budgets(self) -> dict[str, float]:
        """Returns, for each axis, the least that any run spent, among those that spent some."""
        if not all(isinstance(run, SearchState) for run in self._runs):
            return {}  # A training run has no scores along the way that compare with a search's.
        budgets = {}
        for axis in AXES:
            amounts = [getattr(run.spent, axis) for run in self._runs]
            if any(amounts):
                budgets[axis] = min(amount for amount in amounts if amount)
        if any(run.usage.total.unpriced_calls for run in self._runs):
            budgets.pop("dollars", None)
        return budgets

    def tests(self, axis: str) -> list[PairTest]:
        """Tests each pair of the arms that have several scores, at the budget on this axis."""
        all_scores = {arm.name: self._scores(arm, axis) for arm in self.arms}
        scores = {name: values for name, values in all_scores.items() if len(values) > 1}
        pairs = list(itertools.combinations(scores, 2))
        p_values = [stats.rank_test(scores[first], scores[second]) for first, second in pairs]
        tests = []
        for (first, second), p in zip(pairs, stats.holm(p_values), strict=True):
            difference = stats.estimate(scores[first]).mean - stats.estimate(scores[second]).mean
            better = None
            if p < stats.SIGNIFICANT:
                better = first if self._outranks(scores[first], scores[second]) else second
            tests.append(PairTest(first, second, difference, p, better))
        return tests

    def cautions(self) -> list[str]:
        """Returns a warning for each arm whose runs only repeat the same search."""
        return [
            f"Runs of {arm.name} share a --seed, so they are not independent repeats."
            for arm in self.arms
            if _repeats_a_search(arm)
        ]

    def as_json(self, axis: str) -> dict[str, Any]:
        """Returns what `rsi-tui compare --json` prints."""
        budgets = self.budgets()
        return {
            "task": self.task.name,
            "by": axis,
            "budgets": budgets,
            "arms": [_arm_as_json(arm, budgets) for arm in self.arms],
            "tests": msgspec.to_builtins(self.tests(axis)),
            "warnings": self.cautions(),
        }

    def _scores(self, arm: Arm, axis: str) -> list[float]:
        if axis == HELDOUT:
            return arm.heldout()
        return arm.best_at(axis, self.budgets()[axis])

    def _outranks(self, first: list[float], second: list[float]) -> bool:
        """Compares by ranks, as the test does: one outlier can turn the means the other way."""
        higher = sum(a > b for a in first for b in second)
        lower = sum(a < b for a in first for b in second)
        return self.task.sign * (higher - lower) > 0


def _arms_of(runs: Sequence[RunState]) -> list[Arm]:
    """Groups the runs, and names each group by its method and the settings that set it apart."""
    settings = [run.settings() for run in runs]
    values_by_key: dict[str, set[str]] = {}
    for own in settings:
        for key, value in own.items():
            values_by_key.setdefault(key, set()).add(value)
    values_by_key.pop("search", None)  # The method names it already.
    differing = [key for key, values in values_by_key.items() if len(values) > 1]

    members: dict[str, list[RunState]] = {}
    for run, own in zip(runs, settings, strict=True):
        words = [f"{key}={own[key]}" for key in differing if key in own]
        name = " ".join([run.method, *words])
        members.setdefault(name, []).append(run)
    return [Arm(name, group) for name, group in members.items()]


def _repeats_a_search(arm: Arm) -> bool:
    """Says whether two of an arm's searches share a seed, and have no model to vary them."""
    first = arm.runs[0]
    if not isinstance(first, SearchState) or first.spec.models.proposers:
        return False
    seeds = {run.spec.seed for run in arm.runs}
    return len(seeds) < len(arm.runs)


def _arm_as_json(arm: Arm, budgets: dict[str, float]) -> dict[str, Any]:
    best = {axis: stats.estimate(arm.best_at(axis, budget)) for axis, budget in budgets.items()}
    heldout = arm.heldout()
    return {
        "name": arm.name,
        "steps": arm.steps(),
        "runs": [run.id for run in arm.runs],
        "best": {axis: estimate._asdict() for axis, estimate in best.items()},
        "heldout": stats.estimate(heldout)._asdict() if heldout else None,
    }


def _best_within(run: RunState, axis: str, budget: float) -> float:
    """Returns the search score of the best program that the run had for no more than the budget."""
    # Not from the history of leaders: candidates are not scored in the order they were paid for.
    preferred = filter(None, [run.best, *ranked(run.candidates.scored)])
    affordable = (each for each in preferred if getattr(each.spent, axis) <= budget)
    return run.task.sign * next(affordable, run.candidates.scored[0]).fitness


def _check_comparable(runs: Sequence[RunState]) -> None:
    first = runs[0]
    for run in runs:
        both = f"{first.id} and {run.id}"
        if run.best is None:
            raise UsageError(f"{run.id} has no score yet.")
        if (run.task.name, run.task.sign) != (first.task.name, first.task.sign):
            raise UsageError(f"{both} are runs of different tasks.")
        _check_same_scorer_as_origin(run, runs)
        for name, flag in _SCORING_FLAGS.items():
            if getattr(run.spec.evaluation, name) != getattr(first.spec.evaluation, name):
                raise UsageError(f"{both} differ in {flag}, so their scores do not compare.")


def _check_same_scorer_as_origin(run: RunState, runs: Sequence[RunState]) -> None:
    """Raises if this is a fork of one of the runs, and its scorer was changed."""
    if run.origin is None:
        return
    for source in runs:
        if source.id == run.origin.run and source.engine.scorer not in ("", run.engine.scorer):
            both = f"{source.id} and its fork {run.id}"
            raise UsageError(f"{both} have different scorers, so their scores do not compare.")
