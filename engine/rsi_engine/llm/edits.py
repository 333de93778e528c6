"""Reads a model's edits, as SEARCH/REPLACE blocks or a unified diff, and applies them."""

import re
from typing import NamedTuple

from rsi_engine.programs import parsing

_SEARCH_LINE = re.compile(r"^[ \t]*<{4,} *SEARCH\b.*\n?", re.MULTILINE | re.IGNORECASE)
_EDIT_BODY = re.compile(r"(?ims)(.*?)^[ \t]*={5,}[ \t]*\n(.*?)^[ \t]*>{4,} *REPLACE\b")
_FENCE_LINE = re.compile(r"^[ \t]*```\w*[ \t]*\n", re.MULTILINE)


class InvalidReply(parsing.InvalidProgram):
    """No program can be made from what the model wrote."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__("reply", message, detail)


class Edit(NamedTuple):
    """Replaces the one place where a program holds the text `search` with `replace`."""

    search: str
    replace: str


class _Match(NamedTuple):
    start: int
    end: int
    replacement: str


def has_edit_blocks(text: str) -> bool:
    return _SEARCH_LINE.search(text) is not None


def read_edit_blocks(text: str) -> list[Edit]:
    edits = []
    for number, block in enumerate(_SEARCH_LINE.split(text)[1:], 1):
        if not (parts := _EDIT_BODY.match(block)):
            raise InvalidReply(f"edit {number} lacks its ======= or >>>>>>> REPLACE line")
        edits.append(Edit(_FENCE_LINE.sub("", parts[1]), _FENCE_LINE.sub("", parts[2])))
    return edits


def read_unified_diff(diff: str) -> list[Edit]:
    """Makes an edit of each hunk. Line numbers are ignored, since models get them wrong."""
    edits = []
    without_headers = re.sub(r"(?m)^(--- |\+\+\+ |diff |index |\\ ).*\n", "", diff)
    for hunk in re.split(r"(?m)^@@.*\n", without_headers):
        lines = [line or " " for line in hunk.rstrip("\n").split("\n")]
        marked = [(line[0], line[1:] if line[0] in " +-" else line) for line in lines]
        before = "".join(f"{text}\n" for mark, text in marked if mark != "+")
        after = "".join(f"{text}\n" for mark, text in marked if mark != "-")
        if before != after:
            edits.append(Edit(before, after))
    return edits


def apply_edits(code: str, edits: list[Edit]) -> str:
    """Applies all of the edits in order, or raises `InvalidProgram` with the reason."""
    edited = code if code.endswith("\n") else code + "\n"
    frozen, original = parsing.frozen_parts(edited), edited
    for number, edit in enumerate(edits, 1):
        start, end, replacement = _find_match(edited, edit, f"the SEARCH text of edit {number}")
        edited = edited[:start] + replacement + edited[end:]
        if parsing.frozen_parts(edited) != frozen:
            raise InvalidReply(f"edit {number} changes text outside the EVOLVE-BLOCK markers")
    if edited == original:
        raise InvalidReply("the edits change nothing")
    return edited if code.endswith("\n") else edited.removesuffix("\n")


def _find_match(code: str, edit: Edit, subject: str) -> _Match:
    """Finds the one place that an edit applies to, preferring places inside evolve blocks."""
    if not edit.search.strip():
        raise InvalidReply(f"{subject} is empty")
    matches = _match_lines(code, edit) or _match_within_line(code, edit)
    spans = parsing.editable_spans(code)
    inside = [m for m in matches if any(low <= m.start and m.end <= high for low, high in spans)]
    if len(matches := inside or matches) == 1:
        return matches[0]
    found = f"matches {len(matches)} places" if matches else "is not in the program"
    raise InvalidReply(f"{subject} {found}", edit.search[:1000])


def _match_lines(code: str, edit: Edit) -> list[_Match]:
    """Matches whole lines: exactly if it can, and otherwise ignoring white space."""
    exact = re.finditer(f"(?m)^(?=({re.escape(edit.search)}))", code)
    if matches := [_Match(*found.span(1), edit.replace) for found in exact]:
        return matches
    lines = [line.strip() for line in edit.search.split("\n") if line.strip()]
    pattern = r"[ \t]*\n(?:[ \t]*\n)*[ \t]*".join(map(re.escape, lines))
    return [
        _Match(*found.span(1), reindent(edit.replace, indent_of(edit.search), found[2]))
        for found in re.finditer(rf"(?m)^(?=(([ \t]*){pattern}[ \t]*\n))", code)
    ]


def _match_within_line(code: str, edit: Edit) -> list[_Match]:
    """Matches part of a line, but never part of a word or a number."""
    search, replace = edit.search.strip(), edit.replace.strip()
    before = r"(?<!\w)" if re.match(r"\w", search[0]) else ""
    after = r"(?!\w|\.\d)" if re.match(r"\w", search[-1]) else ""
    found = re.finditer(f"{before}(?=({re.escape(search)}){after})", code)
    return [_Match(*each.span(1), replace) for each in found]


def indent_of(text: str) -> str:
    """Returns the indentation of the first line that is not blank."""
    first = re.search(r"(?m)^([ \t]*)\S", text)
    return first[1] if first else ""


def reindent(text: str, old: str, new: str) -> str:
    """Shifts every line by the amount that turns the indentation `old` into `new`."""

    def shift(indent: re.Match[str]) -> str:
        if indent[0].startswith(old):
            return new + indent[0].removeprefix(old)
        return new[: max(0, len(new) - len(old) + len(indent[0]))]

    return re.sub(r"(?m)^[ \t]*(?=\S)", shift, text)
