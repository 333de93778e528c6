"""Sums up a run in one small record, so that a list of runs need not read their events."""

from msgspec import Struct

from rsi_engine.runs.state.base import RunState


class Summary(Struct, frozen=True, kw_only=True):
    """Describes a run in brief. Its `status` is `running` until a `Stopped` event is logged."""

    id: str
    status: str
    task: str = ""
    search: str = ""
    models: tuple[str, ...] = ()
    sandbox: str | None = None
    reason: str | None = None
    created: float = 0.0
    seconds: float = 0.0
    proposals: int = 0
    episodes: int = 0
    model_calls: int = 0
    dollars: float | None = 0.0
    suffix: str = ".py"
    score: float | None = None
    heldout: float | None = None
    trend: tuple[float, ...] = ()


def summarise(state: RunState) -> Summary:
    """Returns the summary of a run as it stands."""
    heldout = state.best_heldout
    engine = state.engine
    total = state.usage.total
    return Summary(
        id=state.id,
        status=engine.stopped.status if engine.stopped else "running",
        task=state.task.name,
        search=state.method,
        models=state.spec.models.proposers,
        sandbox=engine.sandbox.backend if engine.sandbox else None,
        reason=engine.stopped.reason if engine.stopped else None,
        created=state.created,
        seconds=round(state.clock.seconds, 3),
        proposals=state.proposals,
        episodes=total.episodes,
        model_calls=total.calls,
        dollars=total.known_dollars,
        suffix=state.task.suffix,
        score=state.best.score if state.best else None,
        heldout=heldout.score if heldout else None,
        trend=state.trend(),
    )


def live_status(logged: str, *, is_live: bool) -> str:
    """Corrects the status in a run's log by whether its engine process is alive."""
    if is_live:
        return "running"
    if logged == "running":
        return "interrupted"
    return logged
