"""Applies a model's edits to a text, even if they are indented differently."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rsi_engine.files import parsing
from rsi_engine.proposing.replies import languages
from rsi_engine.proposing.replies.elisions import find_elision

_INDENT = re.compile(r"(?m)^[ \t]*(?=[^ \t\r\n])")
_SET_BY_INDENTS = (languages.PYTHON, "yaml")


class InvalidReply(parsing.InvalidProgram):
    """No program can be made from what the model wrote."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__("reply", message, detail)


@dataclass(frozen=True)
class Edit:
    """Replaces the one place where a program holds the text `search` with `replace`."""

    search: str
    replace: str

    def resolved(self, text: str, language: str) -> "Edit":
        """Returns what the edit means for a text. An edit that is in doubt overrides this."""
        return self


class _Match(NamedTuple):
    start: int
    end: int
    replacement: str
    is_doubtful: bool = False  # Whether the replacement's indentation is a guess.


def apply_edits(code: str, edits: Sequence[Edit], language: str = languages.PYTHON) -> str:
    """Applies all of the edits in order, or raises `InvalidProgram` with the reason."""
    edited = code.removesuffix("\n") + "\n"
    frozen = parsing.frozen_parts(edited)
    for number, written in enumerate(edits, 1):
        if written in edits[: number - 1] and is_part_of(written.replace, edited):
            continue  # Models repeat their edits in a summary.
        edit = written.resolved(edited, language)
        if edit.search == edit.replace:
            continue
        if edit.replace.count("\n") < edit.search.count("\n"):
            check_no_elision(edit.replace, code)
        subject = f"the SEARCH text of edit {number}"
        match = _find_match(edited, edit, subject)
        if match.is_doubtful and language in _SET_BY_INDENTS:
            raise InvalidReply(f"{subject} is not indented as the program is", edit.search[:1000])
        edited = edited[: match.start] + match.replacement + edited[match.end :]
        if parsing.frozen_parts(edited) != frozen:
            raise InvalidReply(f"edit {number} changes text outside the EVOLVE-BLOCK markers")
    return edited if code.endswith("\n") else edited.removesuffix("\n")


def check_no_elision(new: str, old: str) -> None:
    """Raises `InvalidReply` if new text has a note such as "rest unchanged" in place of code."""
    note = find_elision(new, old)
    if note:
        raise InvalidReply("the new text must leave nothing out", note)


def is_part_of(part: str, text: str) -> bool:
    """Says whether a text holds these lines, however they are indented."""
    return " ".join(part.split()) in " ".join(text.split())


def _find_match(code: str, edit: Edit, subject: str) -> _Match:
    """Finds the one place that an edit applies to, preferring places inside evolve blocks."""
    if not edit.search.strip():
        raise InvalidReply(f"{subject} is empty")
    matches = _match_lines(code, edit) or _match_within_line(code, edit)
    spans = parsing.editable_spans(code)
    inside = [m for m in matches if any(low <= m.start and m.end <= high for low, high in spans)]
    matches = inside or matches
    if len(matches) == 1:
        return matches[0]
    found = f"matches {len(matches)} places" if matches else "is not in the program"
    raise InvalidReply(f"{subject} {found}", edit.search[:1000])


def _match_lines(code: str, edit: Edit) -> list[_Match]:
    """Matches whole lines: exactly if it can, and otherwise ignoring white space."""
    exact = re.finditer(f"(?m)^(?=({re.escape(edit.search)}))", code)
    matches = [_Match(*found.span(1), edit.replace) for found in exact]
    if matches:
        return matches
    lines = [line.strip(" \t\r") for line in edit.search.split("\n") if line.strip(" \t\r")]
    pattern = r"[ \t]*\n(?:[ \t]*\n)*[ \t]*".join(map(re.escape, lines))
    return [
        _Match(*found.span(1), *_aligned(edit, found[1]))
        for found in re.finditer(rf"(?m)^(?=([ \t]*{pattern}[ \t]*\n))", code)
    ]


def _aligned(edit: Edit, found: str) -> tuple[str, bool]:
    """Indents an edit's new text to suit the lines that it matched, and says if that is a guess."""
    written = _indents(edit.search)
    actual = _indents(found)
    new = _indents(edit.replace)
    if not new or new[0] == actual[0] != written[0]:  # Only the SEARCH half is out of place.
        return edit.replace, False
    if _only_first_line_moved(edit, actual):
        return actual[0] + edit.replace.lstrip(), False
    shifted = reindent(edit.replace, written[0], actual[0])
    if _indents(reindent(edit.search, written[0], actual[0])) == actual:
        return shifted, False
    depths = dict(zip(written, actual, strict=True))  # Such as spaces written for tabs.
    if [depths[each] for each in written] == actual and set(new) <= depths.keys():
        return _INDENT.sub(lambda indent: depths[indent[0]], edit.replace), False
    return shifted, True


def _only_first_line_moved(edit: Edit, actual: list[str]) -> bool:
    """Says whether the model dropped the indentation of an edit's first line, and kept the rest."""
    written = _indents(edit.search)
    first, *rest = _indents(edit.replace)
    if len(written) > 1:
        return written[1:] == actual[1:] and first == written[0]
    if first or not rest:
        return False
    first_line = edit.replace.lstrip().partition("\n")[0].rstrip()
    opens_block = first_line.endswith(tuple(":{([,\\")) and rest[0] == min(rest)
    return min(rest).startswith(actual[0]) and not opens_block


def _indents(text: str) -> list[str]:
    return _INDENT.findall(text)


def _match_within_line(code: str, edit: Edit) -> list[_Match]:
    """Matches part of a line, but never part of a word or a number."""
    search = edit.search.strip()
    before = r"(?<!\w)" if re.match(r"\w", search[0]) else ""
    after = r"(?!\w|\.\d)" if re.match(r"\w", search[-1]) else ""
    found = re.finditer(f"{before}(?=({re.escape(search)}){after})", code)
    return [_Match(*each.span(1), edit.replace.strip()) for each in found]


def indent_of(text: str) -> str:
    """Returns the indentation of the first line that is not blank."""
    first = _INDENT.search(text)
    return first[0] if first else ""


def reindent(text: str, old: str, new: str) -> str:
    """Shifts every line by the amount that turns the indentation `old` into `new`."""

    def shift(indent: re.Match[str]) -> str:
        if indent[0].startswith(old):
            return new + indent[0].removeprefix(old)
        return new[: max(0, len(new) - len(old) + len(indent[0]))]

    return _INDENT.sub(shift, text)


def joined(lines: list[str]) -> str:
    """Ends each line with a line feed, and joins them."""
    return "".join(f"{line}\n" for line in lines)
