"""Notices when a run can make no progress, and says why and what would help."""

from rsi_engine.proposing.operators.registry import calls_models
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import UNREPAIRABLE
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.errors import RunError

_MAX_IDLE_PROPOSALS = 150
_IDLE_BEFORE_TRYING_OTHERS = 50
_MAX_FAILURES = 25
_MAX_WITHOUT_A_PROGRAM = 8


class FailureStreak:
    """Counts the models' latest proposals in a row that have failed, since the engine started."""

    def __init__(self) -> None:
        self._failures = self._without_a_program = 0
        self._last_error = ""

    def tell(self, event: events.Event, state: SearchState) -> None:
        """Counts an event, if it is about a candidate that a model was asked for."""
        id = getattr(event, "candidate", None)
        if isinstance(event, events.Opened):
            self._failures = self._without_a_program = 0
        elif id and state.candidates[id].order.model:
            self._count(event)

    def error(self) -> RunError | None:
        """Returns the error that should end the run, once too many proposals have failed."""
        if self._failures < _MAX_FAILURES and self._without_a_program < _MAX_WITHOUT_A_PROGRAM:
            return None
        return RunError(
            f"The model's last {self._failures} proposals all failed, so no more is being spent. "
            f"The last error: {self._last_error.rstrip('.')}. A resume can take other settings, "
            "such as --model or --max-tokens."
        )

    def _count(self, event: events.Event) -> None:
        match event:
            case events.Failed():
                self._failures += 1
                self._last_error = event.error
            case events.Rejected() if event.kind in UNREPAIRABLE:
                self._without_a_program += 1
            case events.Written():
                self._without_a_program = 0
            case events.Scored():
                self._failures = 0


def untried(shares: dict[str, float], state: SearchState) -> dict[str, float]:
    """Keeps a controller from ending the run by choosing only operators that change nothing."""
    if len(state.idle_proposals) < _IDLE_BEFORE_TRYING_OTHERS:
        return shares
    idle = {each.order.operator for each in state.idle_proposals}
    return {name: share for name, share in shares.items() if name not in idle} or shares


def advice(state: SearchState) -> str | None:
    """Returns a warning if so many proposals in a row gave nothing to score that no more will."""
    idle = state.idle_proposals
    if len(idle) < _MAX_IDLE_PROPOSALS or state.requests or calls_models(state.spec):
        return None
    causes = {each.order.operator: each.error for each in idle[:_MAX_IDLE_PROPOSALS]}
    listed = "; ".join(f"{name}: {cause}" for name, cause in sorted(causes.items()))
    named = "drop --operators, " if state.spec.operators else ""
    return (
        f"{_MAX_IDLE_PROPOSALS} proposals in a row gave no new program ({listed}). To go further, "
        f"{named}add --model or --agent, or give the program constants or formulas to change."
    )
