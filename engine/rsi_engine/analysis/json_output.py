"""Builds the JSON that `rsi-tui list` and `rsi-tui show` print. Its keys are public."""

import dataclasses
from typing import Any

import msgspec

from rsi_engine.analysis.parameters import SettingResult, setting_results
from rsi_engine.analysis.standing import baselines_of, late_rise
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import BANDS, StudyResults, StudyState
from rsi_engine.runs.state.summary import Summary, summarise
from rsi_engine.runs.state.tuned import params_of
from rsi_engine.runs.state.usage import Usage
from rsi_engine.runs.state.verdict import Verdict
from rsi_engine.runs.storage.run_folder import RunFolder

_VERDICT_KEYS = (
    "improved",
    "start",
    "best",
    "low",
    "high",
    "n",
    "outcome",
    "ratio",
    "unit",
    "ratio_low",
    "ratio_high",
)


def list_row(summary: Summary, folder: RunFolder) -> dict[str, Any]:
    """Returns one row of `list --json`. The summary's status must be the live one."""
    row: dict[str, Any] = msgspec.to_builtins(summary)
    del row["trend"]
    score = row.pop("score")
    heldout = row.pop("heldout")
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
    best = state.best
    if best:
        row["best"] = {"id": best.id, **row["best"], "confirmed": confirmed_score(state, best)}
        row["best"]["numbers"] = state.shortening and state.shortening.plan.numbers
    leader = state.leader
    baselines = baselines_of(state)
    return row | {
        "leader": leader and {"id": leader.id, "score": leader.score},
        "verdict": state.verdict and _verdict(state.verdict),
        "baselines": baselines and dataclasses.asdict(baselines),
        "still_rising": late_rise(state) is not None,
        "short": [_offer(offer, folder) for offer in state.offers],
        "budget": msgspec.to_builtins(state.budget),
        "warnings": state.warnings(),
        "origin": state.origin and {"id": state.origin.run, "path": state.origin.path},
        "changes": [{"proposals": count, "text": text} for count, text in state.changes],
        "usage": {
            "operators": {name: _usage(usage) for name, usage in state.usage.by_operator.items()},
            "models": {name: _usage(usage) for name, usage in state.usage.by_model.items()},
        },
        "parameters": [_parameter(result) for result in setting_results(state)],
        "candidates": [
            {
                "id": candidate.id,
                "name": candidate.name,
                "description": candidate.description,
                "parents": list(candidate.order.parents),
                "operator": candidate.order.operator,
                "model": candidate.order.model,
                "group": candidate.order.group,
                "status": candidate.status,
                "score": candidate.score,
                "error": candidate.error,
                "repairs": candidate.repairs,
                "params": params_of(state, candidate),
                "metrics": candidate.metrics,
            }
            for candidate in state.candidates.values()
        ],
        "device": state.engine.device,
        "results": [
            events.content(each) | {"band": BANDS[type(each)]} for each in results.conclusions
        ],
        "settings": state.study.settings if isinstance(state, StudyState) else {},
        "claims": [events.content(claim) for claim in results.claims],
        "limits": results.limits,
    }


def confirmed_score(state: RunState, candidate: Candidate) -> float | None:
    """Returns a candidate's mean on data that did not choose it: in the test, or on fresh seeds."""
    test = isinstance(state, SearchState) and state.confirmation and state.confirmation.verdict
    if (
        test
        and test.basis not in ("exact", "search data", "same program")
        and candidate.id in (START, test.candidate)
    ):
        return test.best if candidate.id == test.candidate else test.start
    return candidate.confirmation.score if candidate.confirmation else None


def _offer(offer: events.Offered, folder: RunFolder) -> dict[str, Any]:
    return {
        "name": offer.name,
        "path": str(folder.short_program(offer.name)),
        "numbers": offer.numbers,
        "heldout": offer.heldout,
        "max_loss": offer.max_loss,
        "error": offer.error,
    }


def _parameter(result: SettingResult) -> dict[str, Any]:
    setting = result.setting
    return {
        "name": setting.name,
        "file": setting.path,
        "domain": str(setting.domain),
        "start": setting.start,
        "best": result.best,
        "importance": None if result.importance is None else round(result.importance, 4),
    }


def _verdict(verdict: Verdict) -> dict[str, Any]:
    fields = {key: getattr(verdict, key) for key in _VERDICT_KEYS}
    return fields | {"findings": [msgspec.structs.asdict(each) for each in verdict.findings]}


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
