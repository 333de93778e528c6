"""Reads a model's edits, as SEARCH/REPLACE blocks or a unified diff, and applies all or none."""

import re
from typing import NamedTuple

from rsi_engine.programs import parsing
from rsi_engine.programs.parsing import InvalidProgram

_OPENING = re.compile(r"^[ \t]*<{4,} *SEARCH\b.*\n?", re.MULTILINE | re.IGNORECASE)
_REST = re.compile(
    r"(.*?)^[ \t]*={5,}[ \t]*\n(.*?)^[ \t]*>{4,} *REPLACE\b", re.MULTILINE | re.DOTALL | re.I
)
_FENCE_LINE = re.compile(r"^[ \t]*```\w*[ \t]*\n", re.MULTILINE)


class Edit(NamedTuple):
    search: str
    replace: str


class _Match(NamedTuple):
    start: int
    end: int
    replacement: str


def has_edit_blocks(text: str) -> bool:
    return _OPENING.search(text) is not None


def read_edit_blocks(text: str) -> list[Edit]:
    edits = []
    for number, piece in enumerate(_OPENING.split(text)[1:], 1):
        if not (parts := _REST.match(piece)):
            raise InvalidProgram(
                "reply", f"edit {number} lacks its ======= or >>>>>>> REPLACE line"
            )
        edits.append(Edit(_FENCE_LINE.sub("", parts[1]), _FENCE_LINE.sub("", parts[2])))
    return edits


def read_unified_diff(diff: str) -> list[Edit]:
    """Line numbers are ignored, since models get them wrong."""
    edits = []
    for hunk in re.split(
        r"(?m)^@@.*\n", re.sub(r"(?m)^(--- |\+\+\+ |diff |index |\\ ).*\n", "", diff)
    ):
        lines = [line or " " for line in hunk.rstrip("\n").split("\n")]
        before, after = (
            "".join(f"{line[line[0] in ' +-' :]}\n" for line in lines if line[0] != other)
            for other in "+-"
        )
        if before != after:
            edits.append(Edit(before, after))
    return edits


def apply_edits(code: str, edits: list[Edit]) -> str:
    edited = code if code.endswith("\n") else code + "\n"
    frozen, original = parsing.frozen_parts(edited), edited
    for number, edit in enumerate(edits, 1):
        start, end, replacement = _the_match(edited, edit, f"the SEARCH text of edit {number}")
        edited = edited[:start] + replacement + edited[end:]
        if parsing.frozen_parts(edited) != frozen:
            raise InvalidProgram(
                "reply", f"edit {number} changes text outside the EVOLVE-BLOCK markers"
            )
    if edited == original:
        raise InvalidProgram("reply", "the edits change nothing")
    return edited if code.endswith("\n") else edited.removesuffix("\n")


def _the_match(code: str, edit: Edit, subject: str) -> _Match:
    if not edit.search.strip():
        raise InvalidProgram("reply", f"{subject} is empty")
    matches = _line_matches(code, edit) or _text_matches(code, edit)
    spans = parsing.editable_spans(code)
    inside = [m for m in matches if any(low <= m.start and m.end <= high for low, high in spans)]
    if len(matches := inside or matches) == 1:
        return matches[0]
    found = f"matches {len(matches)} places" if matches else "is not in the program"
    raise InvalidProgram("reply", f"{subject} {found}", edit.search[:1000])


def _line_matches(code: str, edit: Edit) -> list[_Match]:
    """Runs of whole lines: exact ones if there are any, else those equal but for white space."""
    exact = re.finditer(f"(?m)^(?=({re.escape(edit.search)}))", code)
    if matches := [_Match(*found.span(1), edit.replace) for found in exact]:
        return matches
    lines = [line.strip() for line in edit.search.split("\n") if line.strip()]
    pattern = r"[ \t]*\n(?:[ \t]*\n)*[ \t]*".join(map(re.escape, lines))
    return [
        _Match(*found.span(1), reindent(edit.replace, indent_of(edit.search), found[2]))
        for found in re.finditer(rf"(?m)^(?=(([ \t]*){pattern}[ \t]*\n))", code)
    ]


def _text_matches(code: str, edit: Edit) -> list[_Match]:
    """Part of a line, but never part of a word or a number."""
    search, replace = edit.search.strip(), edit.replace.strip()
    before = r"(?<!\w)" * bool(re.match(r"\w", search[0]))
    after = r"(?!\w|\.\d)" * bool(re.match(r"\w", search[-1]))
    found = re.finditer(f"{before}(?=({re.escape(search)}){after})", code)
    return [_Match(*each.span(1), replace) for each in found]


def indent_of(text: str) -> str:
    """Of its first line that is not blank."""
    first = re.search(r"(?m)^([ \t]*)\S", text)
    return first[1] if first else ""


def reindent(text: str, old: str, new: str) -> str:
    """Shifts every line as a line indented by `old` must shift to be indented by `new`."""

    def shift(indent: re.Match[str]) -> str:
        if indent[0].startswith(old):
            return new + indent[0].removeprefix(old)
        return new[: max(0, len(new) - len(old) + len(indent[0]))]

    return re.sub(r"(?m)^[ \t]*(?=\S)", shift, text)
