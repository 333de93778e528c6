"""Decides which file each part of a reply is for."""

from collections import defaultdict
from dataclasses import dataclass, field

from rsi_engine.files.file_set import FileSet
from rsi_engine.files.patches import NO_FILE
from rsi_engine.proposing.replies import edit_blocks, languages, paths
from rsi_engine.proposing.replies.diffs import Diff
from rsi_engine.proposing.replies.edits import Edit, InvalidReply
from rsi_engine.proposing.replies.parts import Block, Opening, Part, Prose, Splitter

_MAX_FILES_SEARCHED = 500


@dataclass
class Change:
    """Holds all that a reply gives for one file."""

    edits: list[Edit] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    blocks_before_edits: int = 0
    is_deleted: bool = False

    @property
    def is_explicit(self) -> bool:
        """Says whether the reply surely means to change the file."""
        return bool(self.edits) or self.is_deleted or any(block.is_named for block in self.blocks)


def only_file(files: FileSet) -> str | None:
    """Returns the path of the one file that may change, unless there are several."""
    editable = {*files.editable[:2], *files.changed}
    return editable.pop() if len(editable) == 1 else None


class Changes:
    """Sorts a reply's parts by file. A part with no path goes with the last file that had one."""

    def __init__(self, answer: str, files: FileSet, truncated: bool) -> None:
        self.by_path = defaultdict[str, Change](Change)
        self.wanted: list[str] = []  # The paths that the reply asks to read.
        self.prose: list[str] = []
        self._files = files
        self._editable = dict.fromkeys([*files.changed, *files.editable])
        self._only_file = only_file(files)
        self._last_file = self._only_file
        self._heading: str | None = None  # The latest path that had a line to itself.
        self._introduced: str | None = None  # The file that the line above the next part names.
        self._mentioned: list[str] = []  # The files that prose has named since the last part.
        for part in Splitter(answer, self._subject, truncated=truncated):
            self._add(part)

    def _subject(self) -> tuple[str, str]:
        path = self._introduced or self._only_file
        if path is None:
            return "", ""
        return self._language(path), self._text(path)

    def _add(self, part: Part) -> None:
        match part:
            case Prose():
                self._add_prose(part.text)
            case Opening():
                self._add_prose(part.intro)
                self._note_heading(paths.path_after_fence(part.info, self._files.paths))
            case Block():
                self._add_block(part)
            case Diff():
                self._add_diff(part)
            case Edit():
                self._add_edits(self._file_for(part), [part])

    def _add_prose(self, line: str) -> None:
        self.prose.append(line)
        directive = paths.DIRECTIVE.fullmatch(line)
        if directive and directive["verb"] == "READ":
            names = [name.strip(" `") for name in directive["paths"].split(", ")]
            self.wanted += [self._files.resolve(name) or name for name in names]
        elif directive:
            self._delete(self._files.resolve(directive["paths"]))
        elif line.strip() and not self._note_heading(paths.written_path(line, self._files.paths)):
            edit_blocks.check_between_edits(line)
            resolved = map(self._files.resolve, paths.paths_in_sentence(line))
            named = [path for path in dict.fromkeys(resolved) if path and path in self._editable]
            self._mentioned += named
            introduces = len(named) == 1 and line.rstrip(" *").endswith(":")
            self._introduced = named[0] if introduces else None

    def _note_heading(self, written: str | None) -> bool:
        path = written and self._files.resolve(written)
        if path:
            self._heading = self._introduced = path
        return bool(path)

    def _add_block(self, block: Block) -> None:
        block = self._without_heading(block)
        path = self._introduced or self._last_file
        if path is None:
            return
        # A sentence may name a file only to show its use, which its definitions then reveal.
        has_names = languages.key_names(self._text(path), self._language(path))
        is_named = bool(self._introduced) and (path == self._heading or not has_names)
        self.by_path[path].blocks.append(block._replace(is_named=is_named))
        if is_named:
            self._move_past(path)
        self._introduced = None

    def _without_heading(self, block: Block) -> Block:
        """Takes a file's path from the first line of its block, if it is there."""
        first, _, rest = block.text.partition("\n")
        written = paths.written_path(first, self._files.paths)
        path = written and self._files.resolve(written)
        if not path or first.startswith("#!") or self._introduced not in (None, path):
            return block
        if all(paths.written_path(line, self._files.paths) for line in rest.split("\n") if line):
            return block  # It is a list of files.
        self._note_heading(written)
        if self._text(path).startswith(f"{first}\n"):
            return block
        return block._replace(text=rest.lstrip("\n"))

    def _add_diff(self, diff: Diff) -> None:
        before = self._path_in_header(diff.before)
        after = self._path_in_header(diff.after)
        if diff.after == NO_FILE:
            self._delete(before)
        elif diff.before == NO_FILE:
            self._heading = self._introduced = after or self._only_file
            self._add_block(Block("".join(edit.replace for edit in diff.edits)))
        elif after and before in self._files.paths and before != after:
            raise InvalidReply(f"a diff cannot rename {before}: add the new file, and delete it")
        elif diff.edits:
            # With one file to change, a model may make up the names in the header.
            if after and (after in self._files.paths or not self._only_file):
                self._heading = after
            self._add_edits(self._file_for(diff.edits[0]), diff.edits)

    def _path_in_header(self, written: str) -> str | None:
        if written.startswith(("a/", "b/")) and written not in self._files.paths:
            written = written[2:]
        return self._files.resolve(written) if written else None

    def _delete(self, path: str | None) -> None:
        if path:
            self.by_path[path] = Change(is_deleted=True)

    def _add_edits(self, path: str, edits: list[Edit]) -> None:
        change = self.by_path[path]
        change.edits += edits
        change.blocks_before_edits = len(change.blocks)
        self._move_past(path)

    def _move_past(self, path: str) -> None:
        self._last_file = path
        self._heading = self._introduced = None
        self._mentioned = []

    def _file_for(self, edit: Edit) -> str:
        """Takes the path above an edit, or a file that the prose names, or the last one changed."""
        if self._heading:
            return self._heading
        fitting = self._holding(edit, self._mentioned)
        if not fitting and self._last_file:
            return self._last_file
        fitting = fitting or self._holding(edit, list(self._editable)[:_MAX_FILES_SEARCHED])
        if len(fitting) != 1:
            raise InvalidReply("an edit does not say which file it is for: put its path above it")
        return fitting[0]

    def _holding(self, edit: Edit, among: list[str]) -> list[str]:
        return [path for path in dict.fromkeys(among) if edit.search.strip() in self._text(path)]

    def _language(self, path: str) -> str:
        return languages.family(self._files.language_of(path))

    def _text(self, path: str) -> str:
        return self._files.read(path) or ""
