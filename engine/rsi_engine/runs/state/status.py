"""Tracks how long a run has been running, and what its engine process last reported."""

from rsi_engine.runs import commands, events
from rsi_sandbox.protocol import Report


class Clock:
    """Adds up running time over all resumes, leaving out pauses."""

    def __init__(self, created: float) -> None:
        self.updated = created
        self.seconds = 0.0  # The running time up to the moment `updated`.
        self.frozen_seconds = 0.0
        self.paused = False
        self.is_running = False

    def seconds_at(self, now: float) -> float:
        """Returns the running time up to `now`, which may be later than the last event."""
        if self.paused or not self.is_running:
            return self.seconds
        return self.seconds + max(0.0, now - self.updated)

    def apply(self, event: events.Event) -> None:
        """Moves the clock on to an event's time, and starts, pauses or stops it."""
        match event:
            case events.Opened():
                self.updated = event.time
                self.is_running = True
                self.paused = False
            case events.Steered(command=commands.Pause() | commands.Continue()):
                self.seconds = self.seconds_at(event.time)
                self.updated = event.time
                self.paused = isinstance(event.command, commands.Pause)
            case events.Froze():
                self.seconds = self.seconds_at(event.time - event.seconds)
                self.updated = event.time
                self.frozen_seconds += event.seconds
            case events.Noticed() | events.Steered():
                pass  # A new engine may log these before `Opened`, long after the last one died.
            case _:
                self.seconds = self.seconds_at(event.time)
                self.updated = event.time
                if isinstance(event, events.Stopped):
                    self.is_running = False


class EngineStatus:
    """Holds where the latest engine process did its work, what it warned of, and how it ended."""

    def __init__(self) -> None:
        self.format = 1
        self.scorer = ""
        self.machine = ""
        self.sandbox: Report | None = None
        self.device: str | None = None
        self.stopped: events.Stopped | None = None
        self.trouble = ""  # Describes a model's outage for as long as it lasts.
        self.warnings: dict[str, None] = {}
        self.notices: set[str] = set()
        self.handled_commands: set[str] = set()

    def apply(self, event: events.Event) -> None:
        """Records what an event says about the engine."""
        match event:
            case events.Opened():
                self.format = event.format
                self.sandbox = event.sandbox
                self.device = event.device
                self.stopped = None
                self.scorer = event.scorer
                self.machine = event.machine
            case events.Stopped():
                self.stopped = event
                self.trouble = ""
            case events.Replied():
                self.trouble = ""
            case events.Noticed(level="trouble"):
                self.trouble = event.text
            case events.Noticed(level="warning"):
                self.warnings[event.text] = None
            case events.Noticed():
                self.notices.add(event.text)
            case events.Steered():
                self.handled_commands.add(event.id)
