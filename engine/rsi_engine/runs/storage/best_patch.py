"""Builds `best.patch`, which leads from the start to the best program, and its commit message."""

import re
import shlex
import textwrap

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.storage import explanation

_WIDTH = 72
_HUNK_WITHOUT_CONTEXT = re.compile(r"(?m)^(?!\+\+\+ )[-+].*\n(@@ |--- a/|\Z)")
# In a commit's message, these would close an issue, notify a person or skip the tests.
_ACTION = re.compile(r"(?i)#(?=\d)|(?<!\w)@(?=\w)|\[(?=(skip|no|ci|actions) )|/(?=issues/\d)")
_BESIDE_A_KEY = "A key's line is never context here, so apply this with `git apply --unidiff-zero`."


def best_patch(state: RunState) -> str:
    """Returns the patch, below its commit message as comments, which `git apply` passes over."""
    assert state.best
    diff = explanation.patch_of(state, state.best)
    message = commit_message(state, state.best)
    if state.task.with_keys and _HUNK_WITHOUT_CONTEXT.search(diff):
        message += f"\n{_BESIDE_A_KEY}"
    comments = "".join(f"# {line}".rstrip() + "\n" for line in message.splitlines())
    return f"{comments}\n{diff}"


def commit_message(state: RunState, candidate: Candidate) -> str:
    """Returns a message that says what a candidate changes, its gain, and how it was measured."""
    task = state.task
    verdict = state.verdict if candidate is state.best else None
    steps = explanation.steps(state, candidate)
    paragraphs = [explanation.profile_sentence(state, candidate)]
    paragraphs.append(verdict.text if verdict else "Not confirmed: the gain has not been tested.")
    if candidate.error:
        paragraphs.append(f"It was not accepted: {candidate.error.rstrip('.')}.")
    start = state.leaders.heldout.get(START)
    best = state.leaders.heldout.get(candidate.id)
    if start and best:
        before, after = ("fails" if m.score is None else f"{m.score:.6g}" for m in (start, best))
        paragraphs.append(f"Held out: {before} → {after}.")
    blocks = [_without_actions(explanation.subject(state, candidate))]
    if steps:
        blocks.append("\n".join(_wrapped(step, is_item=len(steps) > 1) for step in steps))
    blocks += [_wrapped(paragraph) for paragraph in paragraphs if paragraph]
    if task.repository:
        flags = [f"--{name} {shlex.quote(text)}" for name, text in task.repository.commands.items()]
        flags += [f"--metric {shlex.quote(task.metric)}"] if task.metric else []
        blocks.append("\n    ".join([f"Measured by rsi-tui run {state.id}, with:", *flags]))
    else:
        blocks.append(f"Measured by rsi-tui run {state.id}.")
    text = "\n\n".join(blocks) + "\n"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


def _wrapped(text: str, *, is_item: bool = False) -> str:
    return textwrap.fill(
        _without_actions(text),
        _WIDTH,
        initial_indent="- " if is_item else "",
        subsequent_indent="  " if is_item else "",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _without_actions(text: str) -> str:
    return _ACTION.sub(r"\g<0> ", text)
