"""Cuts a file down for a prompt, and works out what a prompt must add to the start's files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from rsi_engine.config.task import language_of
from rsi_engine.files import patches
from rsi_engine.files.excerpts import excerpt
from rsi_engine.files.line_endings import plain
from rsi_engine.files.repository.patched import PatchedSnapshot

_LINES_AROUND_A_CHANGE = 12
_SHORT_FILE_CHARS = 2000  # So much is shown whole.
_MOST_CHANGED_CHARS = 30_000
_MOST_POINTED_AT_CHARS = 8000


class ShownFile(NamedTuple):
    """Holds a file's text for a prompt. `note` says if it is protected, or shown only in part."""

    path: str
    language: str
    text: str
    note: str


def shown_file(
    path: str, text: str, wanted: list[range], limit: int, *, is_editable: bool = True
) -> ShownFile:
    """Returns a file whole, or as much as `limit` allows, the `wanted` lines first."""
    notes = [] if is_editable else ["protected"]
    if len(text) > limit:
        lines = patches.split_lines(text)
        text = excerpt(lines, wanted, limit)
        notes.append(f"{len(lines):,} lines, shown in part")
    return ShownFile(path, language_of(PurePosixPath(path).suffix), text, ", ".join(notes))


def updates(
    originals: Sequence[ShownFile],
    chosen: Sequence[ShownFile],
    files: PatchedSnapshot,
    requested: Collection[str],
    pointed_at: Mapping[str, list[range]],
) -> Iterator[ShownFile]:
    """Yields each changed place as it is now, and the `chosen` files that the originals lack."""
    asked_for = {each.path: each for each in chosen if each.path in requested}
    yield from (each for each in asked_for.values() if each not in originals)
    room = _MOST_CHANGED_CHARS
    for path in files.changed:
        if path not in asked_for and files.read(path) and room > 0:
            shown = _changed_places(files, path, room)
            room -= len(shown.text)
            yield shown
    room = _MOST_POINTED_AT_CHARS
    texts = {each.path: each.text for each in originals}
    for path in (each.path for each in chosen if each.path in pointed_at):
        text = files.read(path) or ""
        lines = patches.split_lines(text)
        wanted = [
            each for each in pointed_at[path] if _text(lines, each) not in texts.get(path, "")
        ]
        is_shown = path in asked_for or path in files.changed
        if wanted and not is_shown and room > _SHORT_FILE_CHARS:
            shown = shown_file(path, text, wanted, room, is_editable=path in files.editable)
            room -= len(shown.text)
            yield shown


def _changed_places(files: PatchedSnapshot, path: str, room: int) -> ShownFile:
    text = files.read(path) or ""
    new = patches.split_lines(text)
    old = patches.split_lines(plain(files.snapshot.read(path) or ""))
    wanted = [
        range(
            max(each.new_start - _LINES_AROUND_A_CHANGE, 0), each.new_end + _LINES_AROUND_A_CHANGE
        )
        for each in patches.differences(old, new)
    ]
    needed = sum(len(_text(new, each)) for each in wanted)
    return shown_file(path, text, wanted, min(needed, room) + _SHORT_FILE_CHARS)


def _text(lines: list[str], wanted: range) -> str:
    return "".join(lines[wanted.start : wanted.stop])
