"""Writes and reads patches: unified diffs of several files, in the form that `git apply` takes.

They have no `diff --git` lines, so that git also applies them in a subfolder of a repository.
No line of context holds a masked key, which the user's own file would not match.
"""

import difflib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.util.keys import has_mask

Files = dict[str, str | None]  # The text of each changed file, or None for a deleted one.
ReadFile = Callable[[str], str | None]  # Returns a file's text, or None if there is no such file.
_CONTEXT_LINES = 3
NO_FILE = "/dev/null"
_NO_NEWLINE = "\\ No newline at end of file\n"
_DEFINITION = re.compile(
    r"\s*(?:[\w()]+ +){0,3}?(?:def|class|fn|func|function|struct|enum|trait) +(?:\(.*?\) *)?(\w+)"
    r"|(?!(?:if|elif|for|while|with|return|assert)\b)\w[\w:<>*&, ]*[ *&](\w+)\([^;]*$"
)
_MAX_SCOPE_LINES = 500
_NOT_A_TEXT_CHANGE = re.compile(r"(rename|copy) from |old mode \d|GIT binary patch|Binary files ")
_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Hunk(NamedTuple):
    """Replaces the lines `old`, from line number `start` (counted from 0), with the lines `new`."""

    path: str
    start: int
    old: tuple[str, ...]
    new: tuple[str, ...]
    deletes_file: bool = False
    scope: str = ""  # The name of the function or class that the lines are in, if any.

    def overlaps(self, other: "Hunk") -> bool:
        """Says whether the two change the same or neighbouring lines of one file."""
        first, second = sorted((self, other))
        return first.path == second.path and second.start <= first.start + len(first.old)


class Difference(NamedTuple):
    """Says where a run of changed lines starts and ends, in the old text and in the new."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(text: str) -> list[str]:
    """Splits at line feeds only, as git does, and keeps them."""
    return io.StringIO(text, newline="\n").readlines()


def make_patch(read: ReadFile, files: Mapping[str, str | None]) -> str:
    """Returns the patch that turns the files that `read` gives into `files`."""
    return "".join(_file_patch(path, read(path), files[path]) for path in sorted(files))


def text_diff(before: str, after: str) -> str:
    """Returns the hunks that turn one text into another, with no file header."""
    return _file_patch("", before, after).split("\n", 2)[-1]


def changed_files(read: ReadFile, patch: str) -> Files:
    """Applies a patch at exactly its line numbers, or raises `InvalidProgram`."""
    hunks = (Hunk(w.path, w.start, *_sides(w.body), w.deletes_file) for w in _read(patch))
    return apply_hunks(read, hunks)


def hunks_of(patch: str) -> list[Hunk]:
    """Returns each unbroken run of changed lines as a hunk of its own."""
    return [hunk for written in _read(patch) for hunk in _runs(written)]


def apply_hunks(read: ReadFile, hunks: Iterable[Hunk]) -> Files:
    """Returns the new text of each file that the hunks change, or raises `InvalidProgram`."""
    lines: dict[str, list[str]] = {}
    deleted = set()
    for hunk in sorted(hunks, reverse=True):
        if hunk.path not in lines:
            text = read(hunk.path)
            if text is None and hunk.old:
                advice = "in a subfolder of a repository, make the patch with `git diff --relative`"
                raise InvalidProgram("invalid", f"there is no {hunk.path} to patch: {advice}")
            lines[hunk.path] = split_lines(text or "")
        _apply_hunk(hunk, lines[hunk.path])
        if hunk.deletes_file:
            deleted.add(hunk.path)
    return {path: None if path in deleted else "".join(lines[path]) for path in sorted(lines)}


def _apply_hunk(hunk: Hunk, lines: list[str]) -> None:
    end = hunk.start + len(hunk.old)
    if end > len(lines) or tuple(lines[hunk.start : end]) != hunk.old:
        message = f"the patch does not fit {hunk.path} at line {hunk.start + 1}"
        raise InvalidProgram("invalid", message)
    lines[hunk.start : end] = hunk.new


def common_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Counts the items at the start of two sequences that are the same."""
    limit = min(len(first), len(second))
    return next((n for n in range(limit) if first[n] != second[n]), limit)


def defined_name(line: str) -> str | None:
    """Returns the name of the function or type that a line begins to define, in most languages."""
    found = _DEFINITION.match(line[:300])
    return found and (found[1] or found[2])


def defined_names(code: str) -> set[str]:
    """Returns the names of the functions and types that code defines, in most languages."""
    heads = (line.partition("{")[0] for line in code.split("\n") if line[:1] not in "#")
    return {name for head in heads if (name := defined_name(head))}


def differences(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    """Finds each run of lines that differs."""
    # difflib is slow on long files, most of which is the same at both ends.
    head = common_length(old, new)
    tail = common_length(old[head:][::-1], new[head:][::-1])
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]
    return [
        Difference(*(head + edge for edge in edges))
        for tag, *edges in difflib.SequenceMatcher(None, old_middle, new_middle).get_opcodes()
        if tag != "equal"
    ]


def _file_patch(path: str, before: str | None, after: str | None) -> str:
    old = split_lines(before or "")
    new = split_lines(after or "")
    groups: list[list[Difference]] = []
    for change in differences(old, new):
        between = old[groups[-1][-1].old_end : change.old_start] if groups else []
        if groups and len(between) <= 2 * _CONTEXT_LINES and not any(map(has_mask, between)):
            groups[-1].append(change)
        else:
            groups.append([change])
    if not groups:
        return ""
    if " " in path:
        path += "\t"  # The tab tells `patch` where such a name ends.
    old_name = NO_FILE if before is None else f"a/{path}"
    new_name = NO_FILE if after is None else f"b/{path}"
    body = "".join(line for group in groups for line in _hunk_lines(old, new, group))
    return f"--- {old_name}\n+++ {new_name}\n{body}"


def _hunk_lines(old: list[str], new: list[str], group: list[Difference]) -> Iterator[str]:
    lead = _context(old[max(group[0].old_start - _CONTEXT_LINES, 0) : group[0].old_start][::-1])
    trail = _context(old[group[-1].old_end : group[-1].old_end + _CONTEXT_LINES])
    position = group[0].old_start - lead
    end = group[-1].old_end + trail
    new_range = _range(group[0].new_start - lead, group[-1].new_end + trail)
    above = reversed(old[max(position - _MAX_SCOPE_LINES, 0) : position])
    heading = next((line.strip()[:80] for line in above if defined_name(line)), "")
    yield f"@@ -{_range(position, end)} +{new_range} @@ {heading}".rstrip() + "\n"
    for change in group:
        yield from _marked(" ", old[position : change.old_start])
        yield from _marked("-", old[change.old_start : change.old_end])
        yield from _marked("+", new[change.new_start : change.new_end])
        position = change.old_end
    yield from _marked(" ", old[position:end])


def _context(lines: list[str]) -> int:
    return next((number for number, line in enumerate(lines) if has_mask(line)), len(lines))


def _range(start: int, end: int) -> str:
    first = start + 1 if end > start else start  # An empty range names the line above it.
    return f"{first},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line
        if not line.endswith("\n"):
            yield f"\n{_NO_NEWLINE}"


class _WrittenHunk(NamedTuple):
    """Holds a hunk as a patch has it, with its lines of context and their marks."""

    path: str
    start: int
    body: list[str]
    deletes_file: bool
    heading: str


def _read(patch: str) -> Iterator[_WrittenHunk]:
    lines = [*split_lines(patch), ""]  # The last one saves a check before each look ahead.
    number = 0
    path = ""
    deletes_file = False
    while line := lines[number]:
        number += 1
        ranges = _RANGES.match(line)
        if line.startswith("--- ") and lines[number].startswith("+++ "):
            after = _path_in(lines[number])
            number += 1
            deletes_file = after == NO_FILE
            path = _path_in(line).removeprefix("a/") if deletes_file else after.removeprefix("b/")
        elif _NOT_A_TEXT_CHANGE.match(line):
            advice = "make it with `git diff --no-renames`, and change only text"
            raise InvalidProgram("invalid", f"a patch cannot hold {line.strip()[:80]!r}: {advice}")
        elif path and ranges:
            old_count = int(ranges[2] or 1)
            body, number = _read_body(lines, number, old_count, int(ranges[3] or 1))
            start = int(ranges[1]) - 1 if old_count else int(ranges[1])
            yield _WrittenHunk(path, start, body, deletes_file, line[ranges.end() + 1 :])


def _path_in(header: str) -> str:
    """Reads the path after `---` or `+++`, which git writes as a C string if it is not ASCII."""
    path = header[4:].rstrip("\n").split("\t")[0]
    if not path.startswith('"'):
        return path
    return os.fsdecode(path.strip('"').encode().decode("unicode_escape").encode("latin-1"))


def _read_body(lines: list[str], number: int, old: int, new: int) -> tuple[list[str], int]:
    """Returns the marked lines of a hunk with these lengths, and the number of the next line."""
    body: list[str] = []
    while old > 0 or new > 0:
        line = lines[number]
        number += 1
        if not line.startswith((" ", "+", "-")):
            raise InvalidProgram("invalid", f"line {number} of the patch is not part of its hunk")
        if not line.startswith("+"):
            old -= 1
        if not line.startswith("-"):
            new -= 1
        if lines[number].startswith("\\"):
            line = line.removesuffix("\n")
            number += 1
        body.append(line)
    return body, number


def _sides(body: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    old = tuple(line[1:] for line in body if line[0] != "+")
    new = tuple(line[1:] for line in body if line[0] != "-")
    return old, new


def _runs(written: _WrittenHunk) -> Iterator[Hunk]:
    """Yields each run of changed lines, with the function that it is in."""
    start = written.start
    scope = defined_name(written.heading) or ""
    run: list[str] = []
    for line in [*written.body, " "]:
        if line[0] != " ":
            run.append(line)
            continue
        old, new = _sides(run)
        if run:
            is_indented = any(re.match(r".[ \t]+\S", each) for each in run)
            own_scope = scope if is_indented else ""
            yield Hunk(written.path, start, old, new, written.deletes_file, own_scope)
        start += len(old) + 1
        run = []
        scope = defined_name(line[1:]) or scope
