"""Finds where a reply's fenced blocks end, though the text in them may have fences of its own."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.proposing.replies import languages
from rsi_engine.proposing.replies.edit_blocks import FENCE_LINE, SEARCH_LINE
from rsi_engine.proposing.replies.languages import DIFF, LITERALS, PROSE
from rsi_engine.proposing.replies.paths import written_path

_MARKUP = r"(?P<markup>^[ \t]*+(?:```|~~~|(?:<{4,}+|-{7}) *(?i:SEARCH)\b)[^\n]*)"


class Fence(NamedTuple):
    """Describes the line that opens a block, and what is known of the text in the block."""

    number: int
    indent: int
    mark: str  # Its backticks or tildes.
    syntax: str  # The family of the text's language, if that is known.
    old: str  # The file that the block may be a new version of.

    @property
    def is_long(self) -> bool:
        """Says whether the writer chose a fence that nothing in the text can be taken for."""
        return len(self.mark) > 3 and self.mark not in self.old


class Fences:
    """Pairs up the fences of one reply."""

    def __init__(self, text: str, truncated: bool) -> None:
        self.lines = text.split("\n")
        self._text = text + "\n"
        self._truncated = truncated
        self._offsets = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self._fences = [n for n, line in enumerate(self.lines) if FENCE_LINE.fullmatch(line)]

    def line(self, number: int) -> str:
        """Returns a line without the white space around it, or nothing if there is no such line."""
        return self.lines[number].strip() if number < len(self.lines) else ""

    def first_edit(self, opening: Fence) -> int | None:
        """Returns the number of the SEARCH line that comes before any other fence, if one does."""
        first = next(self._markup(opening), None)
        if first is not None and SEARCH_LINE.match(self.lines[first]):
            return first
        return None

    def closing(self, opening: Fence) -> tuple[int | None, bool]:
        """Returns the number of the line that closes a block, and whether that is in doubt."""
        if opening.syntax in LITERALS:  # Outside its strings, code has no line of backticks.
            opening = opening._replace(mark=opening.mark[:3])
        end = self._partner(opening)
        if end is None and not self._truncated:
            opening = opening._replace(mark=opening.mark[:3])  # Models close four with three.
            end = self._partner(opening) or self._misshapen_partner(opening)
        return end, end is not None and self._may_go_on(opening, end)

    def _partner(self, opening: Fence) -> int | None:
        """Finds the closing fence. It passes over inner blocks that are tagged, indented or old."""
        inner_indent = opening.indent + (4 if opening.syntax in LITERALS else 1)
        old_blocks = set() if opening.is_long else _first_lines_of_blocks(opening.old)
        depth = 0
        for number in self._markup(opening):
            fence = FENCE_LINE.fullmatch(self.lines[number])
            if not fence or not fence["mark"].startswith(opening.mark):
                continue
            if len(fence["indent"]) >= inner_indent:
                continue
            if fence["info"].strip() or (depth == 0 and self.line(number + 1) in old_blocks):
                depth += 1
            elif depth == 0:
                return number
            else:
                depth -= 1
        return None

    def _misshapen_partner(self, opening: Fence) -> int | None:
        """Takes the next fence, however it is written, unless it could be part of the text."""
        later = self._fences_after(opening.number)
        if later and opening.syntax in LITERALS:
            return later[0]
        if len(later) == 1 and opening.syntax != DIFF:
            return later[0]
        return None

    def _may_go_on(self, opening: Fence, end: int) -> bool:
        """Says whether the fence on the line `end` could as well open a block inside this one."""
        if opening.is_long or opening.syntax in (*LITERALS, DIFF):
            return False
        text = "\n".join(self.lines[opening.number + 1 : end])
        if opening.syntax not in (PROSE, "") and not languages.looks_unfinished(text):
            return False
        depth = 0
        for number in self._fences_after(end):
            if not self.line(number).startswith(opening.mark):
                continue
            if depth == 0 and self._begins_next_file(opening, number):
                return False
            depth += 1 if self.line(number).strip(opening.mark) else -1
            if depth < 0:
                return True
        return self._truncated

    def _begins_next_file(self, opening: Fence, number: int) -> bool:
        above = [self.line(number - 1), self.line(number - 2)]
        # A path alone between bare fences may be a quotation, if the writer tags its own fences.
        is_apart = "" in above or self.line(number) == self.line(opening.number)
        is_tagged = bool(self.line(number).strip(opening.mark))
        return (is_apart or is_tagged) and bool(written_path(above[0] or above[1]))

    def _fences_after(self, number: int) -> list[int]:
        return self._fences[bisect.bisect_right(self._fences, number) :]

    def _markup(self, opening: Fence) -> Iterator[int]:
        """Yields the numbers of the fences and SEARCH lines that are in no string or comment."""
        start = self._offsets[opening.number + 1]
        for found in _markup_pattern(opening.syntax).finditer(self._text, start):
            if found["markup"]:
                yield bisect.bisect_right(self._offsets, found.start()) - 1


@functools.lru_cache(maxsize=32)
def _markup_pattern(syntax: str) -> re.Pattern[str]:
    pattern = f"{_MARKUP}|{LITERALS[syntax]}" if syntax in LITERALS else _MARKUP
    return re.compile(pattern, re.MULTILINE | re.DOTALL)


@functools.lru_cache(maxsize=2)
def _first_lines_of_blocks(text: str) -> set[str]:
    """Returns the first line of each block that a text has between fences with no tag."""
    lines = text.split("\n")
    fences = [n for n, line in enumerate(lines[:-1]) if FENCE_LINE.fullmatch(line)]
    firsts = {lines[n + 1].strip() for n in fences[::2] if not lines[n].strip(" \t`~")}
    return {line for line in firsts if line and not FENCE_LINE.fullmatch(line)}
