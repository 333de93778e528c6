"""Splits a reply into prose, fenced blocks, edits and diffs.

It walks the lines once, so that nothing inside one part is taken for the markup of another.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rsi_engine.proposing.replies import diffs, edit_blocks
from rsi_engine.proposing.replies.diffs import Diff
from rsi_engine.proposing.replies.edit_blocks import FENCE_LINE, SEARCH_LINE, EditBlock
from rsi_engine.proposing.replies.edits import InvalidReply
from rsi_engine.proposing.replies.fences import Fence, Fences
from rsi_engine.proposing.replies.languages import DIFF, LITERALS, family
from rsi_engine.proposing.replies.paths import DIRECTIVE

_OPENING = re.compile(
    r"(?P<indent>[ \t]*(?:(?:\d+[.)]|[-*]) +)?)(?P<intro>[^`]*[.:] *)??"
    r"(?P<mark>`{3,}|~{3,})(?P<info>[^`]*)"
)
_HEADING = re.compile(r"|[*`./]*\w\S*|(#|//|--|File:).*|/\*.*\*/")  # A path or a comment.
_PYTHON_STRING = re.compile(r"""\s*(?:\w+ = |return )?[rfb]{0,2}("{3}|'{3})""")
_MAX_OPENING_CHARS = 400
_MAX_HEADING_LINES = 3
_MAX_BLOCKS = 100


class Prose(NamedTuple):
    """Holds a line that is in no block, edit or diff."""

    text: str
    number: int


class Opening(NamedTuple):
    """Holds the words before and after a fence that opens a block."""

    intro: str
    info: str


class Block(NamedTuple):
    """Holds the text of a fenced block. `tag` is the family of the language that it claims."""

    text: str
    tag: str = ""
    is_closed: bool = True
    is_doubtful: bool = False  # Whether the writer may have meant it to end elsewhere, or as edits.
    is_named: bool = False  # Whether the reply gives it as a file's text, under that file's path.


Part = Prose | Opening | Block | EditBlock | Diff
Subject = Callable[[], tuple[str, str]]
"""Returns the language and the text of the file that the block now opening seems to be for."""


class Splitter:
    """Yields a reply's parts one at a time, so that `subject` can depend on the earlier ones."""

    def __init__(self, text: str, subject: Subject, *, truncated: bool = False) -> None:
        self._fences = Fences(text, truncated)
        self._lines = self._fences.lines
        self._subject = subject
        self._at = 0
        self._blocks = 0
        self._is_wrapped = False  # Whether a fence is open that only wraps edits or directives.

    def __iter__(self) -> Iterator[Part]:
        while self._at < len(self._lines):
            yield from self._next_parts()

    def _next_parts(self) -> Iterator[Part]:
        start = self._at
        line = self._lines[start]
        opening = _OPENING.fullmatch(line) if len(line) < _MAX_OPENING_CHARS else None
        self._at += 1
        if SEARCH_LINE.match(line):
            edit, self._at = edit_blocks.read_edit_block(self._lines, start)
            yield edit
        elif self._is_wrapped and FENCE_LINE.fullmatch(line):
            self._is_wrapped = False
        elif opening:
            yield Opening(opening["intro"] or "", opening["info"].strip())
            yield from self._fenced(opening)
        elif diffs.starts_diff(self._lines, start):
            self._at = diffs.end_of_unfenced_diff(self._lines, start)
            yield from diffs.read_diffs(self._lines[start : self._at])
        else:
            self._pass_over_string(line)
            yield Prose(line, start)

    def _fenced(self, opening: re.Match[str]) -> Iterator[Part]:
        """Reads what follows an opening fence."""
        language, old = self._subject()
        tag = family(re.split(r"[^\w+-]", opening["info"].strip().lstrip("{."))[0])
        fence = Fence(self._at - 1, len(opening["indent"]), opening["mark"], tag or language, old)
        first = self._first_line_of_content()
        has_diff = language != DIFF and self._starts_diff(first, fence.indent)
        if has_diff:
            fence = fence._replace(syntax=DIFF)
        elif self._wraps_edits(fence, first, language):
            self._is_wrapped = True
            return
        lines, is_closed, is_doubtful = self._lines_of_block(fence)
        if has_diff or (tag == DIFF and language != DIFF):
            headings = first - fence.number - 1 if has_diff else 0
            yield from (Prose(line, fence.number) for line in lines[:headings])
            yield from diffs.read_diffs(lines[headings:])
        else:
            is_doubtful = is_doubtful or _may_be_edits(lines, fence)
            yield Block("\n".join(lines).strip("\n") + "\n", tag, is_closed, is_doubtful)

    def _first_line_of_content(self) -> int:
        """Returns the number of the block's first line that is not just a path or a comment."""
        for number in range(self._at, self._at + _MAX_HEADING_LINES):
            line = self._fences.line(number)
            is_markup = line.startswith(("```", "~~~", "--- ", "-------", "@@", "<<<<"))
            if is_markup or not _HEADING.fullmatch(line):
                return number
        return self._at + _MAX_HEADING_LINES

    def _starts_diff(self, number: int, indent: int) -> bool:
        lines = [line.removeprefix(" " * indent) for line in self._lines[number : number + 2]]
        return bool(lines) and diffs.starts_diff(lines, 0)

    def _wraps_edits(self, fence: Fence, first: int, language: str) -> bool:
        """Says whether a block holds edits or directives, and not a file that has such lines."""
        is_own = bool(language) and fence.syntax == language
        if DIRECTIVE.fullmatch(self._fences.line(self._at)):
            return not (is_own and self._lines[fence.number].strip(" `~"))
        edit = self._fences.first_edit(fence)
        return edit is not None and (edit == first or fence.syntax in LITERALS or not is_own)

    def _lines_of_block(self, fence: Fence) -> tuple[list[str], bool, bool]:
        """Returns a block's lines, whether it is closed, and whether its end is in doubt."""
        self._blocks += 1
        if self._blocks > _MAX_BLOCKS:
            raise InvalidReply("the reply holds too many blocks: give each file in just one")
        end, is_doubtful = self._fences.closing(fence)
        lines = self._lines[self._at : end]
        self._at += len(lines) + 1
        indent = re.sub(r"\S", " ", self._lines[fence.number][: fence.indent])
        if all(line.startswith(indent) for line in lines if line.strip()):
            lines = [line.removeprefix(indent) for line in lines]
        return lines, end is not None, is_doubtful

    def _pass_over_string(self, line: str) -> None:
        """Skips a long string of Python that has no fence around it, since it may hold markup."""
        string = _PYTHON_STRING.match(line)
        if string and line.count(string[1]) == 1:
            later = range(self._at, len(self._lines))
            self._at = next((n + 1 for n in later if string[1] in self._lines[n]), self._at)


def _may_be_edits(lines: list[str], fence: Fence) -> bool:
    """Says whether a file's text has a new SEARCH line, with a line of the old text under it."""
    if fence.is_long or fence.syntax in LITERALS:
        return False
    old = {line.strip() for line in fence.old.split("\n")} - {""}
    return any(
        SEARCH_LINE.match(line) and line.strip() not in old and below.strip() in old
        for line, below in itertools.pairwise(lines)
    )
