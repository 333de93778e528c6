"""Builds `best.patch`, which leads from the start to the best program, and its commit message."""

import re
import shlex
import textwrap

from rsi_engine.files.patches import make_patch
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.util.amounts import amount

_WIDTH = 72
_HUNK_WITHOUT_CONTEXT = re.compile(r"(?m)^(?!\+\+\+ )[-+].*\n(@@ |--- a/|\Z)")
_BESIDE_A_KEY = "A key's line is never context here, so apply this with `git apply --unidiff-zero`."


def best_patch(state: RunState) -> str:
    """Returns the patch, below its commit message as comments, which `git apply` passes over."""
    assert state.best
    diff = str(state.best.code)
    if not state.task.repository:
        diff = make_patch(lambda _: state.candidates[START].code, {state.task.file_name: diff})
    message = commit_message(state, state.best)
    if state.task.with_keys and _HUNK_WITHOUT_CONTEXT.search(diff):
        message += f"\n{_BESIDE_A_KEY}"
    comments = "".join(f"# {line}".rstrip() + "\n" for line in message.splitlines())
    return f"{comments}\n{diff}"


def commit_message(state: RunState, candidate: Candidate) -> str:
    """Returns a message that gives a candidate's gain, and how it was measured."""
    task = state.task
    verdict = state.verdict if candidate is state.best else None
    measure = task.measure
    if state.candidates[START].harness and not task.metric:
        measure = "benchmark time"
    subject = f"Change {task.name}, with no gain shown in its {measure}"
    if verdict and verdict.improved:
        assert verdict.best is not None
        verb = "Raise" if task.maximise else "Cut"
        before = amount(verdict.start, verdict.unit)
        subject = f"{verb} {measure} from {before} to {amount(verdict.best, verdict.unit)}"
    paragraphs = [verdict.text if verdict else "Not confirmed: the gain has not been tested."]
    if candidate.error:
        paragraphs.append(f"It was not accepted: {candidate.error.rstrip('.')}.")
    start = state.leaders.heldout.get(START)
    best = state.leaders.heldout.get(candidate.id)
    if start and best:
        before, after = ("fails" if m.score is None else f"{m.score:.6g}" for m in (start, best))
        paragraphs.append(f"Held out: {before} → {after}.")
    blocks = [subject, *(textwrap.fill(paragraph, _WIDTH) for paragraph in paragraphs)]
    if task.repository:
        flags = [f"--{name} {shlex.quote(text)}" for name, text in task.repository.commands.items()]
        flags += [f"--metric {shlex.quote(task.metric)}"] if task.metric else []
        blocks.append("\n    ".join([f"Measured by rsi-tui run {state.id}, with:", *flags]))
    else:
        blocks.append(f"Measured by rsi-tui run {state.id}.")
    text = "\n\n".join(blocks) + "\n"
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)
