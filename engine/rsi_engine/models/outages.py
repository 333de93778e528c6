"""Follows whether each model is answering, and stops the run when one has stopped for good."""

import collections

from rsi_engine.models.messages import CallRefused, ContentRefused
from rsi_engine.models.transport.errors import Unavailable, Unreachable
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.util.errors import RunError

_MAX_FIRST_CONTACT_TRIES = 3
_MAX_REFUSALS_IN_A_ROW = 5


class Outages:
    """Is told how each call ends. Its methods raise `RunError` when more tries are of no use."""

    def __init__(self, writer: EventWriter[SearchState]) -> None:
        self._writer = writer
        self._reached: set[str] = set()
        self._down_since: dict[str, float] = {}
        self._recovered_at: dict[str, float] = {}
        self._refusals = collections.Counter[str]()

    def now(self) -> float:
        """Returns the run's time in seconds, leaving out any time for which it was frozen."""
        return self._writer.now() - self._writer.state.clock.frozen_seconds

    def answered(self, model: str) -> None:
        """Records a reply, and tells the user if it ends an outage."""
        self._reached.add(model)
        self._refusals[model] = 0
        if self._down_since.pop(model, None):
            self._recovered_at[model] = self.now()
            self._writer.notice(f"{model} is answering again.")

    def refused(self, model: str, refusal: CallRefused) -> None:
        """Records a refusal, and stops the run unless this one prompt may be its cause."""
        self._refusals[model] += 1
        usage = self._writer.state.usage.by_model.get(model)
        has_answered_before = usage is not None and usage.calls > 0
        if not (isinstance(refusal, ContentRefused) or has_answered_before):
            raise RunError(f"No call can be made: {refusal}.") from refusal
        count = self._refusals[model]
        if count >= _MAX_REFUSALS_IN_A_ROW:
            raise RunError(f"{count} calls in a row were refused: {refusal}.") from refusal

    def failed(self, model: str, url: str, outage: Unavailable, sent: float, tries: int) -> None:
        """Reports an outage once. `url` is the server's, and is empty for an agent."""
        if sent < self._recovered_at.get(model, 0):  # It belongs to an outage that has ended.
            return
        if not isinstance(outage, Unreachable):
            self._reached.add(model)
        if url and model not in self._reached:
            if tries < _MAX_FIRST_CONTACT_TRIES:
                return
            raise RunError(f"Cannot reach {model} at {url}: {outage}. Is the server running?")
        if model not in self._down_since:
            self._down_since[model] = self.now()
            text = f"{model} is not answering ({outage}). Trying again."
            self._writer.log(events.Noticed(text=text, level="trouble"))
        timeout = self._writer.state.spec.models.outage_timeout
        seconds_down = self.now() - self._down_since[model]
        if seconds_down + (outage.wait or 0) > timeout:
            raise RunError(f"{model} is unavailable for over {timeout:g} s ({outage}).")
