"""Defines the state of a study: a training run or a lab, which has no search."""

import math
from collections import defaultdict

from rsi_engine.config.budget import Used, extend
from rsi_engine.config.study import Study
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.base import TREND_POINTS, RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.leaders import Leaders

RETURN_CHARTS = ("return while training", "return when greedy", "best return so far")
STEPS = "steps"
BANDS = {events.Observed: "quartiles of the seeds", events.Concluded: "95% interval of the mean"}
"""Says what `low` and `high` are in a curve's point, and in a result."""
_NO_LIMIT = 10**12


class StudyResults:
    """Holds the curves, results and claims that a study has reported so far."""

    def __init__(self) -> None:
        self.curves = defaultdict[str, dict[str, list[events.Observed]]](dict)
        """The points of each curve, by chart and then by arm."""
        self.references = defaultdict[str, dict[str, float]](dict)
        self.conclusions: list[events.Concluded] = []
        self.claims: list[events.Claimed] = []
        self.limits: list[str] = []
        self.done = 0.0

    def apply(self, event: events.Event) -> None:
        """Records the point, result, claim or progress that an event reports."""
        match event:
            case events.Observed():
                self.curves[event.chart].setdefault(event.arm, []).append(event)
                self.done = event.done
            case events.Referenced():
                self.references[event.chart][event.name] = event.value
            case events.Concluded():
                self.conclusions.append(event)
            case events.Claimed():
                self.claims.append(event)
            case events.Noticed(level="limit"):
                self.limits.append(event.text)
            case events.Noticed(done=float(done)):
                self.done = done


class StudyState(RunState):
    """Adds a study's results. A resume drops, and redoes, those since the last checkpoint."""

    def __init__(self, started: events.Started, study: Study) -> None:
        super().__init__(started)
        self.study = study
        self.results = StudyResults()
        self.checkpoint: str | None = None
        self._events: list[events.Event] = []
        self._checkpointed_events = 0

    @property
    def is_set_up(self) -> bool:
        return self.engine.device is not None

    @property
    def repeats(self) -> int:
        return len(self.study.seeds)

    def settings(self) -> dict[str, str]:
        name = self.study.name
        return {f"{name}.{key}": str(value) for key, value in self.study.settings.items()}

    def final_heldout(self) -> list[events.Measured]:
        return list(self.leaders.heldout.values())

    def trend(self) -> tuple[float, ...]:
        return self._trend_of(next(iter(self.results.curves), ""))

    def _trend_of(self, chart: str) -> tuple[float, ...]:
        """Samples the curve of a chart's first arm."""
        arms = self.results.curves.get(chart)
        if not arms:
            return ()
        points = next(iter(arms.values()))
        return tuple(points[n * len(points) // TREND_POINTS].mean for n in range(TREND_POINTS))

    def apply(self, event: events.Event) -> None:
        super().apply(event)
        self._events.append(event)
        self.results.apply(event)
        if isinstance(event, events.Checkpointed):
            self.checkpoint = event.file
            self._checkpointed_events = len(self._events)
        elif isinstance(event, events.Opened):
            self._go_back_to_checkpoint()

    def _go_back_to_checkpoint(self) -> None:
        del self._events[self._checkpointed_events :]
        self.results = StudyResults()
        for event in self._events:
            self.results.apply(event)


class TrainingState(StudyState):
    """Holds the state of `rsi-tui train`. Each stop or end hands over a candidate for each seed.

    Only the latest of these reports counts: it alone gives the best program and the warnings.
    """

    def __init__(self, started: events.Started, study: Study) -> None:
        super().__init__(started, study)
        self.total_steps = _NO_LIMIT if study.is_open_ended else int(study.settings["steps"])
        self.steps = 0  # How far the curves have come.
        self.reported_steps = [0] * len(study.seeds)
        self._lasting_warnings: dict[str, None] = {}

    @property
    def method(self) -> str:
        return f"train {self.study.name}"

    @property
    def agents(self) -> list[Candidate]:
        """Returns each seed's best policy in the latest report, if there has been one."""
        return self.candidates.scored[-len(self.study.seeds) :]

    @property
    def has_step_limit(self) -> bool:
        """Says whether training ends at a number of steps, and not only by time or score."""
        return self.total_steps < _NO_LIMIT

    @property
    def has_reached_target(self) -> bool:
        """Says whether every seed's best policy has the score that `--until` asks for."""
        target = self.budget.target
        if target is None:
            return False
        for result in self.results.conclusions:
            if result.metric == "confirmed":
                scores = result.values or [result.mean]
                return all((score or 0) >= target for score in scores)
        return False

    def share_done(self, now: float) -> float:
        """Returns the share of the steps or of the minutes that is used, whichever is larger."""
        minutes = self.clock.seconds_at(now) / 60
        return max(self.steps / self.total_steps, minutes / (self.budget.minutes or math.inf))

    def trend(self) -> tuple[float, ...]:
        return self._trend_of(RETURN_CHARTS[0])

    def apply(self, event: events.Event) -> None:
        if isinstance(event, events.Asked) and len(self.candidates) % self.repeats == 0:
            self.leaders = Leaders(self.candidates)  # A new report begins.
        super().apply(event)
        match event:
            case events.Observed():
                self.steps = int(event.x)
            case events.Written():
                learner = (len(self.candidates) - 1) % self.repeats
                self.reported_steps[learner] += event.steps
            case events.Checkpointed():
                self._lasting_warnings = dict(self.engine.warnings)
            case events.Opened():
                self.engine.warnings = dict(self._lasting_warnings)
            case events.Steered(command=commands.Extend() as more):
                self._extend(more)

    def _extend(self, more: commands.Extend) -> None:
        """Adds steps or minutes, and lifts any limit that would end the run again at once."""
        used = Used(proposals=0, episodes=0, minutes=self.clock.seconds / 60, dollars=0)
        self.budget = extend(self.budget, more.budget, used, target_reached=self.has_reached_target)
        steps_done = max(self.steps, *self.reported_steps)
        has_ended = self.engine.stopped is not None and self.engine.stopped.status == "finished"
        if more.steps:
            if has_ended or self.total_steps == _NO_LIMIT:
                self.total_steps = steps_done
            self.total_steps += more.steps
        elif more.budget.minutes and steps_done >= self.total_steps:
            self.total_steps = _NO_LIMIT


class LabState(StudyState):
    """Holds the state of `rsi-tui lab`, whose candidates only illustrate it: none is the best."""

    has_winner = False

    @property
    def method(self) -> str:
        return "experiment"
