"""A run in brief: one row for a list of runs, or the whole of `show --json`."""

import bisect
from typing import Any

import msgspec
from msgspec import Struct

from rsi_engine.core import events
from rsi_engine.core.candidates import START, Usage
from rsi_engine.core.state import State
from rsi_engine.storage.run_folder import RunFolder

_TREND_POINTS = 16
_NOTABLE_DROP = 0.1
"""Of what the search gained over the starting program."""


class Summary(Struct, frozen=True, kw_only=True):
    """Stored beside the events. Its `status` is `running` until the log says otherwise."""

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
    """The best fitness so far, at even steps through the proposals."""


def summarise(state: State) -> Summary:
    heldout = state.best_heldout
    return Summary(
        id=state.id,
        status=state.stopped.status if state.stopped else "running",
        task=state.task.name,
        search=state.method,
        models=state.spec.models.names,
        sandbox=state.sandbox.backend if state.sandbox else None,
        reason=state.stopped.reason if state.stopped else None,
        created=state.created,
        seconds=round(state.seconds, 3),
        proposals=state.proposals,
        episodes=state.total.episodes,
        model_calls=state.total.calls,
        dollars=state.total.known_dollars,
        suffix=state.task.suffix,
        score=state.best.score if state.best else None,
        heldout=heldout.score if heldout else None,
        trend=_trend(state),
    )


def _trend(state: State) -> tuple[float, ...]:
    for arms in state.findings.curves.values():
        points = next(iter(arms.values()))
        return tuple(points[n * len(points) // _TREND_POINTS].mean for n in range(_TREND_POINTS))
    if not state.milestones:
        return ()
    marks = (state.proposals * n / (_TREND_POINTS - 1) for n in range(_TREND_POINTS))
    places = (
        bisect.bisect(state.milestones, m, key=lambda each: each.spent.proposals) for m in marks
    )
    return tuple(state.task.sign * state.milestones[max(0, n - 1)].score for n in places)


def cautions(state: State) -> list[str]:
    """The run's warnings, and a score that did not hold on held-out seeds."""
    found = list(state.warnings)
    best, heldout = state.best, state.best_heldout
    if best and heldout and heldout.score is not None and not state.study:
        drop = best.fitness - state.task.sign * heldout.score
        gain = best.fitness - state.candidates[START].fitness
        if drop > _NOTABLE_DROP * (gain or abs(best.fitness)) > 0:
            found.append(
                f"The held-out score, {heldout.score:.6g}, is well short of the search score, "
                f"{best.score:.6g}: the winner fits what it was chosen on. Trust the first."
            )
    return found


def live_status(logged: str, *, is_live: bool) -> str:
    if is_live:
        return "running"
    return "interrupted" if logged == "running" else logged


def as_json(summary: Summary, folder: RunFolder) -> dict[str, Any]:
    """A row of `list --json`. The summary's status must be the live one."""
    row: dict[str, Any] = msgspec.to_builtins(summary)
    del row["trend"]
    score, heldout = row.pop("score"), row.pop("heldout")
    best = {"score": score, "heldout": heldout, "path": str(folder.best_program(row.pop("suffix")))}
    return row | {
        "pid": folder.engine_pid() if summary.status == "running" else None,
        "path": str(folder.path),
        "best": None if score is None else best,
    }


def describe(state: State, folder: RunFolder, status: str) -> dict[str, Any]:
    """The whole of `show --json`."""
    described = as_json(msgspec.structs.replace(summarise(state), status=status), folder)
    if best := state.best:
        confirmed = best.confirmation.score if best.confirmation else None
        described["best"] = {"id": best.id, **described["best"], "confirmed": confirmed}
    return described | {
        "budget": msgspec.to_builtins(state.budget),
        "warnings": cautions(state),
        "usage": {
            "operators": {name: _usage(usage) for name, usage in state.by_operator.items()},
            "models": {name: _usage(usage) for name, usage in state.by_model.items()},
        },
        "candidates": [
            {
                "id": candidate.id,
                "name": candidate.name,
                "parents": list(candidate.order.parents),
                "operator": candidate.order.operator,
                "model": candidate.order.model,
                "group": candidate.order.group,
                "status": candidate.status,
                "score": candidate.score,
                "error": candidate.error,
                "repairs": candidate.repairs,
            }
            for candidate in state.candidates.values()
        ],
        "device": state.device,
        "results": [events.content(result) for result in state.findings.results],
        "claims": [events.content(claim) for claim in state.findings.claims],
        "limits": state.findings.limits,
    }


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "proposals": usage.asked,
        "failed": usage.failed,
        "episodes": usage.episodes,
        "model_calls": usage.calls,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "dollars": usage.known_dollars,
    }
