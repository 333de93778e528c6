"""Runs side by side at equal budget. Those that differ only in `--seed` are repeats of one arm."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rsi_engine.core.state import State
from rsi_engine.util import stats
from rsi_engine.util.errors import UsageError

AXES = ("episodes", "calls", "seconds", "dollars")
HELDOUT = "heldout"
"""In place of an axis: the final winners, whatever they spent."""
_SCORING = ("seeds", "heldout_seeds", "env_args", "max_steps")


@dataclass(frozen=True)
class Arm:
    name: str
    runs: list[State]

    def best_at(self, axis: str, budget: float) -> list[float]:
        """Each run's best score once it had spent no more than that."""
        return [_best_within(run, axis, budget) for run in self.runs]

    def steps(self) -> float:
        """Environment steps or evaluations, for each search or agent."""
        return statistics.fmean(
            run.total.steps / (len(run.study.seeds) if run.study else 1) for run in self.runs
        )

    def heldout(self) -> list[float]:
        """Of each search's final winner, and of each agent that was trained."""
        measured = [
            m
            for run in self.runs
            for m in (run.heldout.values() if run.study else [run.best_heldout])
        ]
        return [each.score for each in measured if each and each.score is not None]


@dataclass(frozen=True)
class Verdict:
    first: str
    second: str
    difference: float
    p: float
    """After Holm's correction."""
    better: str | None


class Comparison:
    def __init__(self, runs: Sequence[State]) -> None:
        _check_comparable(runs)
        self._runs, self.task = runs, runs[0].task
        settings = [_settings(run) for run in runs]
        keys = dict.fromkeys(key for each in settings for key in each)
        differing = [
            key for key in keys if len({each.get(key) for each in settings if key in each}) > 1
        ]
        arms: dict[str, list[State]] = {}
        for run, own in zip(runs, settings, strict=True):
            words = [f"{key}={own[key]}" for key in differing if key in own and key != "search"]
            arms.setdefault(" ".join([run.method, *words]), []).append(run)
        self.arms = [Arm(name, members) for name, members in arms.items()]

    def budgets(self) -> dict[str, float]:
        """On each axis, the least that any run spent. Runs that spend none of it set no limit."""
        budgets = {}
        # A training run has no scores along the way that compare with a search's.
        for axis in () if any(run.study for run in self._runs) else AXES:
            is_known = axis != "dollars" or not any(run.total.unpriced_calls for run in self._runs)
            if is_known and (spent := [s for run in self._runs if (s := getattr(run.spent, axis))]):
                budgets[axis] = min(spent)
        return budgets

    def verdicts(self, axis: str) -> list[Verdict]:
        found = {
            a.name: a.heldout() if axis == HELDOUT else a.best_at(axis, self.budgets()[axis])
            for a in self.arms
        }
        scores = {name: values for name, values in found.items() if len(values) > 1}
        pairs = list(itertools.combinations(scores, 2))
        corrected = stats.holm([stats.rank_test(scores[a], scores[b]) for a, b in pairs])
        verdicts = []
        for (first, second), p in zip(pairs, corrected, strict=True):
            difference = stats.estimate(scores[first]).mean - stats.estimate(scores[second]).mean
            # By ranks, as the test is: one outlier can turn the means the other way.
            wins = sum((a > b) - (a < b) for a in scores[first] for b in scores[second])
            ahead = first if self.task.sign * wins > 0 else second
            verdicts.append(
                Verdict(first, second, difference, p, ahead if p < stats.SIGNIFICANT else None)
            )
        return verdicts

    def cautions(self) -> list[str]:
        return [
            f"Runs of {arm.name} share a --seed, so they are not independent repeats."
            for arm in self.arms
            if len({run.spec.seed for run in arm.runs}) < len(arm.runs)
            and not (arm.runs[0].spec.models.names or arm.runs[0].study)
        ]

    def as_json(self, axis: str) -> dict[str, Any]:
        budgets = self.budgets()
        return {
            "task": self.task.name,
            "by": axis,
            "budgets": budgets,
            "arms": [
                {
                    "name": arm.name,
                    "steps": arm.steps(),
                    "runs": [run.id for run in arm.runs],
                    "best": {
                        a: stats.estimate(arm.best_at(a, b))._asdict() for a, b in budgets.items()
                    },
                    "heldout": stats.estimate(arm.heldout())._asdict() if arm.heldout() else None,
                }
                for arm in self.arms
            ],
            "tests": msgspec.to_builtins(self.verdicts(axis)),
            "warnings": self.cautions(),
        }


def _best_within(run: State, axis: str, budget: float) -> float:
    """Not from its milestones: candidates are not scored in the order in which they were bought."""
    affordable = (each.fitness for each in run.scored if getattr(each.spent, axis) <= budget)
    return run.task.sign * max(affordable, default=run.scored[0].fitness)


def _check_comparable(runs: Sequence[State]) -> None:
    first = runs[0]
    for run in runs:
        if not run.milestones:
            raise UsageError(f"{run.id} has no score yet.")
        if (run.task.name, run.task.sign) != (first.task.name, first.task.sign):
            raise UsageError(f"{first.id} and {run.id} are runs of different tasks.")
        for name in _SCORING:
            if getattr(run.spec.evaluation, name) != getattr(first.spec.evaluation, name):
                flag = "--" + name.replace("_", "-").replace("args", "arg")
                raise UsageError(
                    f"{first.id} and {run.id} differ in {flag}, so their scores do not compare."
                )


def _settings(run: State) -> dict[str, str]:
    spec = run.spec
    if run.study:
        return {f"{run.study.name}.{k}": str(v) for k, v in run.study.settings.items()}
    settings = {
        "search": spec.search,
        "model": "+".join(spec.models.names) or "none",
        "operators": ",".join(f"{name}:{w:g}" for name, w in spec.operators.items()) or "default",
        "controller": spec.controller,
        "temperature": spec.models.temperature,
        "max-repairs": spec.models.max_repairs,
        "start": next(iter(run.fingerprints), "")[:6],
    }
    own = {f"{spec.search}.{k}": v for k, v in spec.search_settings.items() if k != "generations"}
    return {key: str(value) for key, value in (settings | own).items()}
