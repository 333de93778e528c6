"""Reads a unified diff from a model. Line numbers are ignored, since they are often wrong."""

import itertools
import re
from typing import NamedTuple

from rsi_engine.proposing.replies.edits import Edit, joined

_HUNK = re.compile(r"@@(( .*)? @@|\s*$)")
_NOTE = re.compile(r"diff --|index \w+\.\.|(new|deleted) file mode |\\ ")
_CHANGED_LINE = re.compile(r"\+|-(?! \S)")  # But not an item of a list.
_MARKS = ("", " ", "+", "-", "@", "\\")


class Diff(NamedTuple):
    """Holds the hunks for one file, and the paths in their header if they have one."""

    before: str
    after: str
    edits: list[Edit]


def starts_diff(lines: list[str], at: int) -> bool:
    """Says whether a line is the first of a diff or of a hunk."""
    return _is_header(lines, at) or lines[at].startswith("diff --git ") or _is_hunk(lines[at])


def end_of_unfenced_diff(lines: list[str], start: int) -> int:
    """Returns the number of the first line of prose after a diff."""
    for number in range(start, len(lines)):
        if lines[number][:1] in _MARKS or _NOTE.match(lines[number]):
            continue
        # Models leave out the space before a line of context, so look for changes below it.
        paragraph = itertools.takewhile(str.strip, lines[number : number + 10])
        if lines[number].startswith("```") or not any(map(_CHANGED_LINE.match, paragraph)):
            return number
    return len(lines)


def read_diffs(lines: list[str]) -> list[Diff]:
    """Divides a diff by file, and makes an edit of each hunk."""
    lines = [line for line in lines if not _NOTE.match(line)]
    headers = [number for number in range(len(lines)) if _is_header(lines, number)]
    edges = [*headers, len(lines)]
    diffs = [Diff("", "", _edits(lines[: edges[0]]))]
    for start, end in itertools.pairwise(edges):
        before, after = (line[4:].split("\t")[0].strip() for line in lines[start : start + 2])
        diffs.append(Diff(before, after, _edits(lines[start + 2 : end])))
    return [diff for diff in diffs if diff.before or diff.edits]


def _is_header(lines: list[str], at: int) -> bool:
    return lines[at].startswith("--- ") and "".join(lines[at + 1 : at + 2]).startswith("+++ ")


def _is_hunk(line: str) -> bool:
    return bool(_HUNK.match(line))


def _edits(lines: list[str]) -> list[Edit]:
    edits = []
    for hunk in re.split(r"(?m)^@@.*\n", joined(lines)):
        marked = hunk.rstrip("\n").split("\n")
        before = joined([_unmarked(line) for line in marked if not line.startswith("+")])
        after = joined([_unmarked(line) for line in marked if not line.startswith("-")])
        if before != after:
            edits.append(Edit(before, after))
    return edits


def _unmarked(line: str) -> str:
    return line[1:] if line.startswith((" ", "+", "-")) else line
