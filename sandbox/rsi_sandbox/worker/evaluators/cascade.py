"""Follows the stages of an OpenEvolve or SkyDiscover evaluator, and scores as those tools do."""

import json
import math
from dataclasses import dataclass, replace
from statistics import fmean

from rsi_sandbox.worker.common.channel import Channel
from rsi_sandbox.worker.common.errors import ProgramFailure, clean_text
from rsi_sandbox.worker.common.reports import MEAN_OF, Reported, pick
from rsi_sandbox.worker.evaluators.external import ExternalEvaluator

_SCORE = "combined_score"


@dataclass(frozen=True)
class _Stage:
    """Holds what one function of the evaluator returned, or what several did together."""

    metrics: dict[str, float]
    plain: list[str]  # The metrics that were Python's own numbers. Those tools average no others.
    flags: list[str]  # Of those, the booleans.
    has_score: bool
    error: str
    notes: str

    def passes(self, threshold: float) -> bool:
        values = [self.metrics[name] for name in self.plain if name != "error"]
        return self.metrics.get(_SCORE, fmean(values or [math.nan])) >= threshold

    def followed_by(self, later: "_Stage") -> "_Stage":
        """Merges two stages, which in those tools also turns booleans into numbers."""
        metrics = {k: v for k, v in (self.metrics | later.metrics).items() if k != "error"}
        plain = [name for name in dict.fromkeys(self.plain + later.plain) if name in metrics]
        if later.has_score and _SCORE not in later.metrics:
            metrics.pop(_SCORE, None)
        notes = "\n".join(dict.fromkeys([self.notes, later.notes]))
        has_score = self.has_score or later.has_score
        return _Stage(metrics, plain, [], has_score, later.error or self.error, notes)

    def fitness(self, features: list[str]) -> float | None:
        if self.has_score:
            return self.metrics.get(_SCORE)
        names = self.averaged(features)
        return fmean(self.metrics[name] for name in names) if names else None

    def averaged(self, features: list[str]) -> list[str]:
        """Names the metrics whose mean is the score, if there is no `combined_score`."""
        names = [name for name in self.plain or self.metrics if name not in self.flags]
        names = [name for name in names if not math.isnan(self.metrics[name])]
        return [name for name in names if name not in features] or names


class CascadeEvaluator(ExternalEvaluator):
    """Calls `evaluate`, or each `evaluate_stageN` while the one before meets its threshold."""

    def score(self, channel: Channel) -> Reported:
        result = self._run_stages(channel)
        fitness = result.fitness(self.task["features"])
        metric = self.task["metric"]
        # These evaluators report a crash as a score of 0, which would beat every negative score.
        if result.error and not fitness:
            raise ProgramFailure("error", clean_text(result.error), result.notes)
        score = pick(result.metrics, metric) if metric else fitness
        if score is None:
            raise ProgramFailure("invalid", "the evaluator gave no score", result.notes)
        notes = result.notes
        if not (metric or result.has_score):
            notes = f"{MEAN_OF}{', '.join(result.averaged(self.task['features']))}\n{notes}"
        return Reported(score, result.metrics, notes)

    def _run_stages(self, channel: Channel) -> _Stage:
        thresholds = self.task["cascade"]
        if thresholds is None or not (result := _call(channel, "evaluate_stage1")):
            self.task["cascade"] = None  # It has no stages, so there is no need to ask again.
            result = _call(channel, "evaluate")
            if result:
                return result
            raise ProgramFailure("invalid", "evaluator.py has no function evaluate")
        for number, threshold in zip((2, 3), thresholds, strict=False):
            try:
                later = result.passes(threshold) and _call(channel, f"evaluate_stage{number}")
            except ProgramFailure as failure:
                return self._after_failure(result, number, failure)
            if not later:
                break
            result = result.followed_by(later)
        return result

    def _after_failure(self, result: _Stage, number: int, failure: ProgramFailure) -> _Stage:
        """Keeps the earlier stages' result, as those tools do when a later stage fails."""
        added = {f"stage{number}_passed": 0.0}
        plain = [*result.plain, *(added if self.task["kind"] == "openevolve" else ())]
        added |= {"timeout": 1.0} if failure.kind == "timeout" else {}
        notes = f"Stage {number} failed: {failure.message}\n{failure.detail}\n{result.notes}"
        return replace(result, metrics=result.metrics | added, plain=plain, notes=notes)


def _call(channel: Channel, function: str) -> _Stage | None:
    reply = json.loads(channel.exchange(function.encode()))
    return reply and _Stage(**reply)
