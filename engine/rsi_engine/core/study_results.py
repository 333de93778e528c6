"""What a training run or a lab has found so far: a part of its `State`."""

from collections import defaultdict

from rsi_engine.core import events
from rsi_engine.core.events import Event


class StudyResults:
    def __init__(self) -> None:
        self.checkpoint: str | None = None
        self._events: list[Event] = []
        self._safe = 0
        self._clear()

    def _clear(self) -> None:
        self.curves = defaultdict[str, dict[str, list[events.Observed]]](dict)
        """By chart, then by arm."""
        self.references = defaultdict[str, dict[str, float]](dict)
        self.results: list[events.Concluded] = []
        self.claims: list[events.Claimed] = []
        self.limits: list[str] = []
        self.done = 0.0

    def apply(self, event: Event) -> None:
        match event:
            case events.Checkpointed():
                self.checkpoint, self._safe = event.file, len(self._events)
                return
            case events.Opened():  # Work after the last checkpoint is done again, and supersedes.
                kept, self._events = self._events[: self._safe], []
                self._clear()
                for each in kept:
                    self.apply(each)
                return
            case events.Observed():
                self.curves[event.chart].setdefault(event.arm, []).append(event)
                self.done = event.done
            case events.Referenced():
                self.references[event.chart][event.name] = event.value
            case events.Concluded():
                self.results.append(event)
            case events.Claimed():
                self.claims.append(event)
            case events.Noticed(level="limit"):
                self.limits.append(event.text)
            case events.Noticed(done=float(done)):
                self.done = done
            case _:
                return
        self._events.append(event)
