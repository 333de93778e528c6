"""Writes `report.md`, which gives the verdict on a change and suits a pull request's body."""

import shlex
from collections import Counter
from collections.abc import Sequence

from rsi_engine.config.change import Change
from rsi_engine.config.seeds import format_seeds
from rsi_engine.files.patches import hunks_of
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.verdict import Verdict
from rsi_engine.runs.storage import explanation
from rsi_engine.util.markdown import fenced, plain_text
from rsi_engine.util.words import listed

REPORT = "report.md"
_MARKS = {"passed": "passed", "failed": "**failed**", "not-checked": "not checked"}
_MAX_FILES_LISTED = 200
_MEASURING = ("seeds", "heldout_seeds", "timeout", "memory", "image", "base_image")


def has_report(state: RunState) -> bool:
    """Says whether a run is on a repository, and has its verdict."""
    return bool(state.task.repository and state.verdict)


def markdown_report(state: RunState) -> str:
    """Returns the report. Whatever a model, a program or a user wrote stays plain text."""
    verdict = state.verdict
    change = state.task.change
    assert verdict and state.best
    opening, _, grounds = verdict.text.partition(": ")
    sections = [
        f"# {opening}",
        plain_text(grounds[:1].upper() + grounds[1:]),
        *(_about_change(change) if change else _about_winner(state, state.best)),
        "## Findings",
        _findings(verdict),
        *_warnings(state),
        "## To repeat this",
        *_machine(state),
        *_how_to_repeat(state, state.best),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _about_change(change: Change) -> list[str]:
    return [
        "## What changed",
        f"The change is {plain_text(change.title)}.",
        _bullets(change.commits),
        *_files(change),
    ]


def _about_winner(state: RunState, winner: Candidate) -> list[str]:
    if not winner.code:
        return []
    added = Counter[str]()
    removed = Counter[str]()
    for hunk in hunks_of(winner.code):
        added[hunk.path] += len(hunk.new)
        removed[hunk.path] += len(hunk.old)
    files = [f"`{path}` (+{added[path]} −{removed[path]})" for path in added]
    authors = listed(state.spec.models.proposers) or "its free operators"
    return [
        "## What changed, and why",
        _bullets(explanation.steps(state, winner)),
        plain_text(explanation.profile_sentence(state, winner)),
        plain_text(f"It changes {listed(files)}. It was found by rsi-tui, with {authors}."),
    ]


def _machine(state: RunState) -> list[str]:
    sandbox = state.engine.sandbox
    if state.spec.evaluation.cluster:
        return ["It was measured on the workers of a cluster."]
    if not (state.engine.machine and sandbox):
        return []
    return [
        plain_text(f"It was measured on {state.engine.machine}, in the {sandbox.backend} sandbox.")
    ]


def _how_to_repeat(state: RunState, winner: Candidate) -> list[str]:
    if state.task.change:
        return [fenced(_command_line(state, state.task.change.flags), "sh")]
    if not winner.code:
        return ["There is no patch to measure."]
    command = _command_line(state, ("--base", "HEAD~1"))
    return ["With the patch as the last commit:", fenced(command, "sh")]


def _command_line(state: RunState, sides: Sequence[str]) -> str:
    """Returns the command that judges the same change in the same way, in its repository."""
    task = state.task
    assert task.repository
    words = ["rsi-tui", "verify", *sides]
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
        rows.append(f"| {_cell(each.criterion)} | {_MARKS[each.status]} | {_cell(each.detail)} |")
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


def _bullets(items: Sequence[str]) -> str:
    lines = [f"- {plain_text(item)}" for item in items[:_MAX_FILES_LISTED]]
    if len(items) > _MAX_FILES_LISTED:
        lines.append(f"- and {len(items) - _MAX_FILES_LISTED:,} more")
    return "\n".join(lines)


def _cell(text: str) -> str:
    return plain_text(text, in_table=True)
