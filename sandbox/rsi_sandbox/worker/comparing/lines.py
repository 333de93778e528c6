"""Works out which lines a change adds and removes, and which of those it adds have run."""

import difflib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

Changes = dict[str, dict[str, list[int]]]
"""Gives for each file the `lines` that the other version lacks, and those `near` any change."""


class Probe(NamedTuple):
    """Is a `calls.observing.probes.Probe`, as far as a report needs it."""

    path: str
    lines: list[int]
    function: str
    role: str
    fallback: int | None


def probes_in(messages: list[dict[str, Any]]) -> list[Probe]:
    """Returns the probes that a process has listed in its output."""
    listed: list[Any] = next((each["probes"] for each in messages if "probes" in each), [])
    return [Probe(*probe[: len(Probe._fields)]) for probe in listed]


def own_lines(ours: bytes, theirs: bytes) -> dict[str, list[int]]:
    """Returns one file's entry in `Changes`. A line that was only moved or indented is not new."""
    our_lines = ours.splitlines()
    their_lines = theirs.splitlines()
    matcher = difflib.SequenceMatcher(None, our_lines, their_lines)
    edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
    removed = {line.strip() for *_, first, end in edits for line in their_lines[first:end]}
    lines = []
    near: list[int] = []
    for _, first, end, *_ in edits:
        near += range(first + 1, end + 1) if end > first else [first, first + 1]
        lines += [at + 1 for at in range(first, end) if our_lines[at].strip() not in removed]
    return {"lines": lines, "near": near}


def coverage(probes: list[Probe], hits: set[int], excused: set[int]) -> dict[str, Any]:
    """Returns the fields of a `CallsReport` that say which changed lines ran.

    `excused` probes ran only for inputs on which the start crashes.
    """
    changed = {(probe.path, line) for probe in probes for line in probe.lines}
    run = {(probes[at].path, line) for at in hits if at < len(probes) for line in probes[at].lines}
    blocks = list(_unrun_blocks(probes, hits, excused))
    return {"changed_lines": len(changed), "changed_lines_run": len(run), "unrun": blocks}


def _unrun_blocks(
    probes: list[Probe], hits: set[int], excused: set[int]
) -> Iterator[dict[str, Any]]:
    changed = [(number, probe) for number, probe in enumerate(probes) if probe.lines]

    def block_of(each: tuple[int, Probe]) -> tuple[bool, str, str]:
        return each[0] in hits, each[1].path, each[1].function

    for (has_run, path, function), group in itertools.groupby(changed, block_of):
        if has_run:
            continue
        block = dict(group)
        lines = [line for probe in block.values() for line in probe.lines]
        roles = ["fallback" if at in excused else _role(block[at], hits) for at in block]
        kind = "code" if "code" in roles else roles[0]
        place = {"path": path, "function": function}
        yield {**place, "first_line": min(lines), "last_line": max(lines), "kind": kind}


def _role(probe: Probe, hits: set[int]) -> str:
    is_in_unused_fallback = probe.fallback is not None and probe.fallback not in hits
    return "fallback" if is_in_unused_fallback else probe.role
