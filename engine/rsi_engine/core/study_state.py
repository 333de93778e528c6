"""Defines the state of a study: a training run or a lab, which has a fixed length and no search."""

from collections import defaultdict

from rsi_engine.config.study import Study
from rsi_engine.core import events
from rsi_engine.core.state import TREND_POINTS, RunState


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
        self.study, self.results = study, StudyResults()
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
        return {f"{self.study.name}.{key}": str(v) for key, v in self.study.settings.items()}

    def final_heldout(self) -> list[events.Measured]:
        return list(self.leaders.heldout.values())

    def trend(self) -> tuple[float, ...]:
        for arms in self.results.curves.values():
            points = next(iter(arms.values()))
            return tuple(points[n * len(points) // TREND_POINTS].mean for n in range(TREND_POINTS))
        return ()

    def apply(self, event: events.Event) -> None:
        super().apply(event)
        self._events.append(event)
        self.results.apply(event)
        if isinstance(event, events.Checkpointed):
            self.checkpoint, self._checkpointed_events = event.file, len(self._events)
        elif isinstance(event, events.Opened):
            del self._events[self._checkpointed_events :]
            self.results = StudyResults()
            for kept in self._events:
                self.results.apply(kept)


class TrainingState(StudyState):
    """Holds the state of `rsi-tui train`, whose candidates are the trained agents."""

    @property
    def method(self) -> str:
        return f"train {self.study.name}"


class LabState(StudyState):
    """Holds the state of `rsi-tui lab`, whose candidates only illustrate it: none is the best."""

    has_winner = False

    @property
    def method(self) -> str:
        return "experiment"
