"""Says what a candidate changes and why, for its commit message and its report."""

import re
from collections import Counter
from pathlib import PurePosixPath

from rsi_engine.files.descriptions import describe_hunk, without_diff_description
from rsi_engine.files.patches import Hunk, hunks_of, make_patch
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.util.words import listed
from rsi_sandbox.worker.commands import units

_MAX_SUBJECT_CHARS = 64
_MAX_NAMES = 3
_MAX_STEPS = 12
_NOTABLE_SHARE = 0.05
_ASSIGNED = re.compile(r"""(?:--)?(\w[\w.-]*)["']?(?:\s*:\s*\w+)?\s*[:=,]""")
_IMPORT = re.compile(r"\s*(import|from|use|#include)\b|\s*$")


def patch_of(state: RunState, candidate: Candidate) -> str:
    """Returns the patch that leads from the start to a candidate."""
    code = str(candidate.code)
    if state.task.repository:
        return code
    return make_patch(lambda _: state.candidates[START].code, {state.task.file_name: code})


def subject(state: RunState, candidate: Candidate) -> str:
    """Returns a commit's first line, such as `Speed up parse and render`."""
    names = _changed_names(hunks_of(patch_of(state, candidate))) or [state.task.name]
    wording = _wording(state, candidate)
    for count in range(min(len(names), _MAX_NAMES), 0, -1):
        line = wording.replace("{}", listed([*names[:count], *["more"][: len(names) - count]]), 1)
        if len(line) <= _MAX_SUBJECT_CHARS:
            break
    return line


def steps(state: RunState, candidate: Candidate) -> list[str]:
    """Describes each edit that the patch still has: in its model's words, or else by its lines."""
    hunks = hunks_of(patch_of(state, candidate))
    kept = _lines_of(hunks)
    told = []
    is_cut = False
    for each in _lineage(state, candidate):
        parent = state.candidates.first_parent(each)
        own = _lines_of(hunks_of(patch_of(state, each)))
        own -= _lines_of(hunks_of(patch_of(state, parent)))
        words = without_diff_description(each.description) if each.order.model else ""
        if words and not own.isdisjoint(kept):
            told.append(_sentence(words))
            is_cut = is_cut or (candidate.order.operator == TRIM and not own <= kept)
    if is_cut:
        told.append("What the gain did not need of this is left out.")
    lines = list(dict.fromkeys(told)) or [describe_hunk(hunk) for hunk in hunks]
    if len(lines) > _MAX_STEPS:
        return [*lines[:_MAX_STEPS], f"There are {len(lines) - _MAX_STEPS:,} more edits."]
    return lines


def profile_sentence(state: RunState, candidate: Candidate) -> str:
    """Says how much of the start's time went to the functions that are changed, if it is known."""
    start = state.candidates[START].result
    hunks = hunks_of(patch_of(state, candidate))
    shares = []
    for spot in start.hot_spots if start else ():
        lines = range(spot.first_line - 1, spot.last_line)
        is_changed = any(hunk.path == spot.path and hunk.start in lines for hunk in hunks)
        if is_changed and spot.total >= _NOTABLE_SHARE:
            shares.append(f"{spot.total:.0%} in `{spot.function}`")
    if not shares:
        return ""
    return f"Of the benchmark's time before, a profile finds {listed(shares[:_MAX_NAMES])}."


def _wording(state: RunState, candidate: Candidate) -> str:
    """Returns the subject, with `{}` for the names of what is changed."""
    verdict = state.verdict if candidate is state.best else None
    if not (verdict and verdict.improved):
        return "Change {}"
    quantity = units.quantity(verdict.unit) if verdict.unit else None
    if quantity in ("time", "rate") or (quantity is None and _is_timed(state)):
        return "Speed up {}"
    if not any(each.order.model for each in _lineage(state, candidate)):
        return (
            f"Tune {{}} for a {'higher' if state.task.maximise else 'lower'} {state.task.measure}"
        )
    return f"Change {{}} to {'raise' if state.task.maximise else 'lower'} {state.task.measure}"


def _is_timed(state: RunState) -> bool:
    """Says whether a metric with no unit is a timing: it varies, while the results must not."""
    if not (isinstance(state, SearchState) and state.required and state.evidence.noise):
        return False
    return state.required.results == "same" and state.evidence.noise.by_repeat


def _changed_names(hunks: list[Hunk]) -> list[str]:
    """Names the functions that change most, or else the settings, or else the files."""
    functions = Counter[str]()
    others = []
    for hunk in hunks:
        first_line = (hunk.old or hunk.new or ("",))[0]
        assigned = _ASSIGNED.search(first_line) if len(hunk.old) == len(hunk.new) == 1 else None
        if hunk.scope and hunk.old:
            functions[hunk.scope] += len(hunk.old) + len(hunk.new)
        elif assigned and not _IMPORT.match(first_line):
            others.append(assigned[1])
    files = [PurePosixPath(hunk.path).name for hunk in hunks]
    return [name for name, _ in functions.most_common()] or list(dict.fromkeys(others or files))


def _lineage(state: RunState, candidate: Candidate) -> list[Candidate]:
    """Lists a candidate and its ancestors through every parent, the oldest first."""
    found = {candidate.id: candidate}
    waiting = [candidate]
    while waiting:
        for id in waiting.pop().order.parents:
            if id not in found:
                found[id] = state.candidates[id]
                waiting.append(found[id])
    return sorted(found.values(), key=lambda each: each.number)


def _lines_of(hunks: list[Hunk]) -> set[tuple[str, str, str]]:
    """Returns the lines that are added or removed, but for those that are only punctuation."""
    added = {(hunk.path, "+", line.strip()) for hunk in hunks for line in hunk.new}
    removed = {(hunk.path, "-", line.strip()) for hunk in hunks for line in hunk.old}
    return {each for each in added | removed if re.search(r"\w", each[2])}


def _sentence(description: str) -> str:
    first_word = description.partition(" ")[0]
    if first_word.isalpha() and first_word.islower():
        description = description[0].upper() + description[1:]
    return description if description.endswith((".", "!", "?")) else f"{description}."
