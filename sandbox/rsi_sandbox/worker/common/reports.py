"""Reads the result that a SkyDiscover script prints, or that a Harbor task's tests write."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from rsi_sandbox.worker.common.errors import ProgramFailure, clean_text

MEAN_OF = "The score is the mean of "  # It begins the feedback if there is no `combined_score`.
_LINES_TRIED = 50


class Reported(NamedTuple):
    """Holds what another tool's scorer said of one program."""

    score: float
    metrics: dict[str, float]
    feedback: str = ""


def read_skydiscover(status: int, stdout: str, stderr: str, metric: str | None) -> Reported:
    """Reads the JSON object that `evaluate.sh` prints, given its exit status and both streams."""
    if status:
        raise ProgramFailure("error", f"evaluate.sh exited with status {status}{_cause(stderr)}")
    report = _last_object(stdout)
    if report is None:
        raise ProgramFailure("invalid", "evaluate.sh printed no JSON object", stdout)
    metrics = _numbers({"combined_score": report.get("combined_score")})
    metrics |= _numbers(report.get("metrics"))
    artifacts = report.get("artifacts")
    notes = artifacts if isinstance(artifacts, dict) else {}
    verdict = report.get("status", "success")
    # A crash is reported as a score of 0, which would beat every negative score.
    if (verdict != "success" or notes.get("error")) and not metrics.get("combined_score"):
        message = clean_text(notes.get("error") or f"the status is {verdict}")
        raise ProgramFailure(
            "timeout" if verdict == "timeout" else "error", message, format_notes(notes)
        )
    return Reported(pick(metrics, metric or "combined_score"), metrics, format_notes(notes))


def read_harbor(reward: str, output: str, metric: str | None) -> Reported:
    """Reads the text of `reward.json` or `reward.txt`. `output` is what the tests printed."""
    if not reward.strip():
        raise ProgramFailure("error", f"test.sh wrote no reward{_cause(output)}")
    try:
        value = json.loads(reward) if reward.lstrip().startswith("{") else {"reward": float(reward)}
    except (ValueError, RecursionError):
        raise ProgramFailure("invalid", f"the reward is {reward[:100]!r}, not a number") from None
    metrics = _numbers(value)
    named = [name for name in ("reward", "score") if name in value]
    name = metric or next(iter(named or (metrics if len(metrics) == 1 else ["reward"])))
    return Reported(pick(metrics, name), metrics)


def pick(metrics: Mapping[str, float], name: str) -> float:
    """Returns the metric that is the score."""
    if name not in metrics:
        others = f", only {', '.join(metrics)} (see --metric)" if metrics else ""
        raise ProgramFailure("invalid", f"the evaluator gave no number for {name}{others}")
    return metrics[name]


def format_notes(notes: Mapping[str, Any]) -> str:
    texts = {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in notes.items()}
    return clean_text("\n".join(f"{name}: {str(text)[:2000]}" for name, text in texts.items()))


def _last_object(text: str) -> dict[str, Any] | None:
    """Finds the object that ends the text, since a library or a program may have printed first."""
    text = f"\n{text}"
    start = len(text)
    for _ in range(_LINES_TRIED):
        start = text.rfind("\n{", 0, start)
        if start < 0:
            break
        try:
            return dict(json.loads(text[start:]))
        except (ValueError, RecursionError):
            continue
    return None


def _numbers(values: object) -> dict[str, float]:
    items = values.items() if isinstance(values, dict) else ()
    numbers = {name: value for name, value in items if isinstance(value, int | float)}
    return {
        clean_text(k): float(v) for k, v in numbers.items() if abs(v) < 1e308 and math.isfinite(v)
    }


def _cause(output: str) -> str:
    line = output.strip().rpartition("\n")[2]
    return f": {line[:300]}" if line else ""
