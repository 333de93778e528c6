"""Colours a diff for reading: a heading for each file, and the changed words of a line marked."""

import difflib
import itertools
import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from rsi_tui.rendering.text import Palette, one_line, printable

_TOKEN = re.compile(r"\s+|[\w.]+|.")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_MIN_LIKENESS = 0.5  # Lines that share less than this are shown whole, with no words marked.
_MAX_MARKED_LINES = 40
_MAX_MARKED_CHARACTERS = 400


def coloured_diff(
    lines: Sequence[str], colours: Palette, *, names_files: bool, context: int = 3
) -> Iterator[Text]:
    """Yields the diff's lines. Each hunk opens with at most `context` unchanged ones."""
    for path, start, body in _hunks(lines):
        skipped = max(len([*itertools.takewhile(_is_same, body)]) - context, 0)
        place = f"line {start + skipped}"
        yield one_line(f"── {path}, {place}" if names_files else f"── {place}", colours.accent)
        for is_same, group in itertools.groupby(_dedented(body[skipped:]), _is_same):
            if is_same:
                yield from (Text(line, colours.muted) for line in group)
            else:
                yield from _changed([*group], colours)


def _dedented(body: list[str]) -> list[str]:
    """Takes off the indentation that all of a hunk's lines share, since panes are narrow."""
    lines = [line[0] + printable(line[1:]) for line in body]
    codes = [line[1:] for line in lines]
    indents = (len(code) - len(code.lstrip(" ")) for code in codes if code.strip())
    shared = min(indents, default=0)
    return [line[0] + line[1 + shared :] for line in lines]


def _is_same(line: str) -> bool:
    return line[0] not in "+-"


def _hunks(lines: Sequence[str]) -> Iterator[tuple[str, int, list[str]]]:
    """Follows each hunk's line counts, since a line of code may itself look like a header."""
    path = ""
    rest = iter(lines)
    for line in rest:
        if line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
            path = re.sub(r"^[ab]/", "", line[4:].strip('"\t'))
            continue
        found = _HUNK.match(line)
        if found:
            body = _body(rest, old=int(found[1] or 1), new=int(found[3] or 1))
            yield path, max(int(found[2]), 1), body


def _body(lines: Iterator[str], old: int, new: int) -> list[str]:
    """Takes the lines of a hunk that covers so many old lines and so many new ones."""
    body = []
    while old > 0 or new > 0:
        line = next(lines, None)
        if line is None:
            break
        body.append(line or " ")
        old -= line[:1] in " -"
        new -= line[:1] in " +"
    return body


def _changed(lines: list[str], colours: Palette) -> list[Text]:
    old = [Text(line, colours.bad) for line in lines if line[0] == "-"]
    new = [Text(line, colours.good) for line in lines if line[0] == "+"]
    if len(old) == len(new) <= _MAX_MARKED_LINES:
        for pair in zip(old, new, strict=True):
            if max(map(len, pair)) <= _MAX_MARKED_CHARACTERS:
                _mark_words(*pair)
    return old + new


def _mark_words(old: Text, new: Text) -> None:
    before = _TOKEN.findall(old.plain[1:])
    after = _TOKEN.findall(new.plain[1:])
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    if matcher.ratio() <= _MIN_LIKENESS:
        return
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            _mark_tokens(old, before, range(old_start, old_end))
            _mark_tokens(new, after, range(new_start, new_end))


def _mark_tokens(line: Text, tokens: list[str], places: range) -> None:
    for place in places:
        token = tokens[place]
        start = 1 + len("".join(tokens[:place]))
        style = "bold" if token in "+-" else "bold underline"  # An underlined + would read as ±.
        line.stylize(style, start, start + len(token))
