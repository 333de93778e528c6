"""Applies a model's reply to a program's files, or says exactly why it cannot be used."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.patches import Files, defined_names
from rsi_engine.proposing.replies import edit_blocks, languages
from rsi_engine.proposing.replies.changes import Change, Changes, only_file
from rsi_engine.proposing.replies.edits import InvalidReply, apply_edits, is_part_of
from rsi_engine.proposing.replies.parts import Block
from rsi_engine.proposing.replies.thinking import without_thinking
from rsi_engine.proposing.replies.whole_files import Target

_MAX_FILES_WANTED = 10
_SHORT_FILE_CHARS = 600
_MIN_SHARE_KEPT = 0.3


class ParsedReply(NamedTuple):
    """Holds the files as a reply leaves them, with the name and description that it gives."""

    files: FileSet
    name: str
    description: str


class FilesWanted(InvalidProgram):
    """The reply changes nothing, and asks to read these paths first."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__("read", f"asked to read {', '.join(paths)}"[:300], "\n".join(paths))


def read_reply(
    text: str, files: FileSet, start: FileSet, *, truncated: bool = False
) -> ParsedReply:
    """Applies the edits, diffs and whole files in a reply to `files`, or raises `InvalidProgram`.

    `start` is the starting program, whose text outside the evolve blocks never changes.
    """
    answer = without_thinking(text, languages.family(files.language_of(only_file(files) or "")))
    try:
        texts = _Reading(answer, files, start, truncated).new_texts()
    except InvalidProgram:
        if truncated:
            raise InvalidProgram("truncated", "the reply was cut off (see --max-tokens)") from None
        raise
    for new in filter(None, texts.values()):  # Code with no fence may have a line `name: ...`.
        answer = answer.partition(new.strip() or new)[0]
    return ParsedReply(files.edited(texts), *read_labels(answer))


def read_labels(answer: str, *, anywhere: bool = False) -> tuple[str, str]:
    """Returns the name and description before a reply's code or, if `anywhere`, its last ones."""
    if anywhere:
        prose = "\n".join(reversed(answer.split("\n")))
    else:
        prose = re.split(r"(?m)```|<{4}|^\s{0,8}~~~|^@@", answer, maxsplit=1)[0]
    return _read_label(prose, "name")[:60], _read_label(prose, "description")[:400]


def _read_label(prose: str, label: str) -> str:
    pattern = rf"<{label}>\s*([^<\n]*)|^[ \t#*_-]*{label}[ \t*_]*:[ \t*_]*(.*)$"
    found = re.search(pattern, prose, re.IGNORECASE | re.MULTILINE)
    if not found:
        return ""
    return " ".join((found[1] or found[2] or "").strip(" *`\"'").split())


class _Reading:
    """Works out the new text of each file that one reply changes."""

    def __init__(self, answer: str, files: FileSet, start: FileSet, truncated: bool) -> None:
        self._answer = answer
        self._files = files
        self._start = start
        self._truncated = truncated
        self._only_file = only_file(files)
        self._changes = Changes(answer, files, truncated)
        self._prose = "\n".join(self._changes.prose)
        self._quoted: str | None = None  # A file of which a block only repeats a part.

    def new_texts(self) -> Files:
        if self._truncated:
            self._check_nothing_is_lost()
        changes = self._changes.by_path.values()
        if self._changes.wanted and not any(change.is_explicit for change in changes):
            raise FilesWanted(self._changes.wanted[:_MAX_FILES_WANTED])
        texts: Files = {}
        for path, change in self._changes.by_path.items():
            try:
                texts |= self._changed(path, change)
            except InvalidReply as error:
                where = "" if path == self._only_file else f"in {path}, "
                raise InvalidReply(where + error.message, error.detail) from None
        if not texts:
            return self._without_a_path()
        is_unchanged = all(text == self._files.read(path) for path, text in texts.items())
        has_edits = any(change.edits for change in changes)
        # The only file, given whole, is a program like any other, and is skipped as a duplicate.
        if is_unchanged and (has_edits or not self._only_file):
            raise InvalidReply("the edits change nothing")
        return texts

    def _check_nothing_is_lost(self) -> None:
        """Lets a reply that was cut off stand only if the whole of the only file has arrived."""
        path = self._only_file or ""
        change = self._changes.by_path.get(path, Change())
        change.blocks = [block for block in change.blocks if block.is_closed]
        is_whole = any(self._target(path).is_whole(block.text) for block in change.blocks)
        if change.edits or not is_whole or len(self._changes.by_path) > 1:
            raise InvalidReply("the reply was cut off")

    def _changed(self, path: str, change: Change) -> Files:
        """Returns the file's new text by its path, or nothing if the blocks only illustrate."""
        target = self._target(path, is_deleted=change.is_deleted)
        blocks = [b for b in change.blocks if b.text.strip() and not target.is_foreign(b)]
        has_text = any(block.is_named or target.resembles(block.text) for block in blocks)
        if not (has_text or change.edits or change.is_deleted):
            return {}
        self._files.check_path(path)
        if change.edits:
            return {path: self._edited(path, target, change, blocks if has_text else [])}
        if has_text:
            return self._whole(path, target, target.chosen_text(blocks, self._prose))
        if self._files.read(path) is None:
            raise InvalidReply("there is nothing to delete, since no such file exists")
        return {path: None}

    def _edited(self, path: str, target: Target, change: Change, blocks: list[Block]) -> str:
        if not target.old.strip():
            return self._new_file(path, target, change, blocks)
        for line in "".join(block.text for block in change.blocks).split("\n"):
            edit_blocks.check_between_edits(line)
        try:
            text = apply_edits(target.old, change.edits, target.language)
            _check_no_other_version(text, target, change, blocks)
        except InvalidReply:
            if not any(_only_sums_up(change, block, target) for block in blocks):
                raise
            return self._checked_whole(target, target.chosen_text(blocks, self._prose))
        return text

    def _new_file(self, path: str, target: Target, change: Change, blocks: list[Block]) -> str:
        if blocks:
            text = target.chosen_text(blocks, self._prose)
            return apply_edits(text, change.edits, target.language)
        edits = [edit.resolved("", target.language) for edit in change.edits]
        if self._files.read(path) is None and any(edit.search.strip() for edit in edits):
            raise InvalidReply("there is nothing to change, since no such file exists")
        return "".join(edit.replace for edit in edits)

    def _whole(self, path: str, target: Target, text: str) -> Files:
        is_quotation = text != target.old and text.strip() in target.old
        if is_quotation and not isinstance(self._files, OneFile):
            self._quoted = path
            return {}
        return {path: self._checked_whole(target, text)}

    def _checked_whole(self, target: Target, text: str) -> str:
        """Lets a rewrite drop much of a one-file program, but not of a file that others use."""
        old = target.old
        is_shrunk = len(old) > _SHORT_FILE_CHARS and len(text) < _MIN_SHARE_KEPT * len(old)
        is_part = is_shrunk or defined_names(text) < defined_names(old)
        if is_part and not isinstance(self._files, OneFile):
            advice = "to change or remove a part, use SEARCH/REPLACE"
            raise InvalidReply(f"the fenced block seems to be only part of the file: {advice}")
        return text

    def _without_a_path(self) -> Files:
        """Looks for a new text that is unlike the only file, or that has no fence around it."""
        if self._only_file and not self._quoted:
            target = self._target(self._only_file)
            blocks = self._changes.by_path[self._only_file].blocks
            blocks = [b for b in blocks if b.text.strip() and not target.is_foreign(b)]
            if blocks and not (
                target.language == languages.PYTHON and target.is_whole(self._prose)
            ):
                text: str | None = target.chosen_text(blocks, self._prose)
            else:
                text = target.unfenced_text(self._answer)
            if text:
                return {self._only_file: self._checked_whole(target, text)}
        raise self._nothing_found()

    def _nothing_found(self) -> InvalidReply:
        if self._quoted:
            advice = "to remove lines, use SEARCH/REPLACE"
            return InvalidReply(f"the block only repeats a part of {self._quoted}: {advice}")
        missing = "program and no edit" if self._only_file else "edit to a named file"
        return InvalidReply(f"the reply holds no {missing}", self._answer.strip()[:500])

    def _target(self, path: str, *, is_deleted: bool = False) -> Target:
        language = self._files.language_of(path)
        if is_deleted:
            return Target(language, "", "")
        return Target(language, self._files.read(path) or "", self._start.read(path) or "")


def _check_no_other_version(
    edited: str, target: Target, change: Change, blocks: list[Block]
) -> None:
    """Raises `InvalidReply` if a block gives the file a text that its edits do not."""
    earlier = change.blocks[: change.blocks_before_edits]
    for block in blocks:
        if is_part_of(block.text, edited) or is_part_of(block.text, target.old):
            continue
        is_version = target.is_whole if block in earlier else target.resembles  # Or a sketch.
        if block.is_named or is_version(block.text):
            raise InvalidReply("the reply holds both edits and other code: give only one")


def _only_sums_up(change: Change, block: Block, target: Target) -> bool:
    """Says whether a block is the whole new file, and the edits only point out its new lines."""
    new_lines = {line.strip() for edit in change.edits for line in edit.replace.split("\n")}
    lines = {line.strip() for line in block.text.split("\n")}
    is_new = not is_part_of(block.text, target.old)
    return is_new and target.is_whole(block.text) and new_lines <= lines
