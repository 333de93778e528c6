"""Builds the JSON that `rsi-tui list` and `rsi-tui show` print. Its keys are public."""

from typing import Any

import msgspec

from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_engine.core.study_state import StudyResults, StudyState
from rsi_engine.core.summary import Summary, summarise
from rsi_engine.core.usage import Usage
from rsi_engine.storage.run_folder import RunFolder


def list_row(summary: Summary, folder: RunFolder) -> dict[str, Any]:
    """Returns one row of `list --json`. The summary's status must be the live one."""
    row: dict[str, Any] = msgspec.to_builtins(summary)
    del row["trend"]
    score, heldout = row.pop("score"), row.pop("heldout")
    best = {"score": score, "heldout": heldout, "path": str(folder.best_program(row.pop("suffix")))}
    return row | {
        "pid": folder.engine_pid() if summary.status == "running" else None,
        "path": str(folder.path),
        "best": None if score is None else best,
    }


def describe(state: RunState, folder: RunFolder, status: str) -> dict[str, Any]:
    """Returns the whole of `show --json`, which has the same keys for every kind of run."""
    row = list_row(msgspec.structs.replace(summarise(state), status=status), folder)
    results = state.results if isinstance(state, StudyState) else StudyResults()
    if best := state.best:
        confirmed = best.confirmation.score if best.confirmation else None
        row["best"] = {"id": best.id, **row["best"], "confirmed": confirmed}
    return row | {
        "budget": msgspec.to_builtins(state.budget),
        "warnings": state.warnings(),
        "usage": {
            "operators": {name: _usage(usage) for name, usage in state.usage.by_operator.items()},
            "models": {name: _usage(usage) for name, usage in state.usage.by_model.items()},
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
        "device": state.engine.device,
        "results": [events.content(result) for result in results.conclusions],
        "claims": [events.content(claim) for claim in results.claims],
        "limits": results.limits,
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
