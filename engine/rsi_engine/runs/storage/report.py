"""Writes `report.md`, which gives the verdict on a change and how to get it again."""

import re
import shlex

from rsi_engine.config.change import Change
from rsi_engine.config.seeds import format_seeds
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.verdict import Verdict

REPORT = "report.md"
_MARKS = {"passed": "passed", "failed": "**failed**", "not-checked": "not checked"}
_MAX_FILES_LISTED = 200
_MEASURING = ("seeds", "heldout_seeds", "timeout", "memory", "image", "base_image")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$#@!]|(?<=:)/|(?<=www)\.")


def markdown_report(state: RunState, change: Change, verdict: Verdict) -> str:
    """Returns the report as Markdown. Whatever a program or a user wrote stays plain text."""
    opening, _, grounds = verdict.text.partition(": ")
    sections = [
        f"# {opening}",
        _text(grounds[:1].upper() + grounds[1:]),
        f"The change is {_text(change.title)}.",
        "## Findings",
        _findings(verdict),
        "## Files",
        *_files(change),
        *_warnings(state),
        "## To repeat this",
        _fenced(command_line(state, change)),
    ]
    return "\n\n".join(sections) + "\n"


def command_line(state: RunState, change: Change) -> str:
    """Returns the command that judges the same change in the same way, in its repository."""
    task = state.task
    assert task.repository
    words = ["rsi-tui", "verify", *change.flags]
    for name, command in task.repository.commands.items():
        words += [f"--{name}", command]
    if task.metric:
        words += ["--metric", task.metric, "--direction", task.direction]
    for pattern in task.repository.edit:
        words += ["--edit", pattern]
    requirements = task.requirements
    for guard in requirements.guards:
        words += ["--guard", str(guard)]
    settings = state.spec.evaluation
    given: dict[str, object] = {
        "--results": requirements.results,
        "--tolerance": requirements.tolerance,
        "--confirm": state.spec.confirm,
        "--seed": state.spec.seed or None,
    }
    for name in _MEASURING:
        value = getattr(settings, name) if name in state.spec.chosen else None
        given[f"--{name.replace('_', '-')}"] = (
            format_seeds(value) if isinstance(value, tuple) else value
        )
    for flag, value in given.items():
        if value is not None:
            words += [flag, str(value)]
    return shlex.join(words)


def _findings(verdict: Verdict) -> str:
    rows = ["| Criterion | Result | Detail |", "|---|---|---|"]
    for each in verdict.findings:
        rows.append(f"| {_text(each.criterion)} | {_MARKS[each.status]} | {_text(each.detail)} |")
    return "\n".join(rows)


def _files(change: Change) -> list[str]:
    protected = [f"{path}: {reason}" for path, reason in change.held_back.items()]
    groups = {
        "Measured as the change has them:": list(change.measured),
        "Protected, so measured as the base has them:": protected,
        "New benchmarks and data, which the base was given too:": list(change.shared),
    }
    return [f"{heading}\n\n{_bullets(items)}" for heading, items in groups.items() if items]


def _warnings(state: RunState) -> list[str]:
    warnings = state.warnings()
    return ["## Warnings", _bullets(warnings)] if warnings else []


def _bullets(items: list[str]) -> str:
    lines = [f"- {_text(item)}" for item in items[:_MAX_FILES_LISTED]]
    if len(items) > _MAX_FILES_LISTED:
        lines.append(f"- and {len(items) - _MAX_FILES_LISTED:,} more")
    return "\n".join(lines)


def _text(text: str) -> str:
    """Puts text on one line, and escapes whatever Markdown or GitHub would act on."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return _MARKDOWN.sub(r"\\\g<0>", printable)


def _fenced(command: str) -> str:
    longest = max(map(len, re.findall("`+", command)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}sh\n{command}\n{fence}"
