"""Defines the set of files that is a repository's snapshot with a patch applied to it."""

import functools
from collections.abc import Collection, Iterable, Mapping

from rsi_engine.files import patches
from rsi_engine.files.file_set import Edits, FileSet
from rsi_engine.files.line_endings import plain, restyled
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.repository.protection import Protection, is_source
from rsi_engine.files.repository.snapshot import Snapshot


class PatchedSnapshot(FileSet):
    """Is a repository as a patch leaves it. A run stores only the patch."""

    def __init__(self, snapshot: Snapshot, protection: Protection, patch: str, root: str) -> None:
        """`root` is the folder that the snapshot was taken of."""
        self.snapshot = snapshot
        self.protection = protection
        self._patch = patch
        self._root = root

    @property
    def code(self) -> str:
        return self._patch

    @functools.cached_property
    def paths(self) -> Collection[str]:
        deleted = {path for path, text in self.changed.items() if text is None}
        return (self.snapshot.sizes.keys() | self.changed.keys()) - deleted

    @property
    def editable(self) -> list[str]:
        return self.protection.editable

    @functools.cached_property
    def changed(self) -> Mapping[str, str | None]:
        return patches.changed_files(self.snapshot.read, self._patch)

    def read(self, path: str) -> str | None:
        text = self.read_exactly(path)
        return text and plain(text)

    def read_exactly(self, path: str) -> str | None:
        if path in self.changed:
            return self.changed[path]
        return self.snapshot.read(path)

    def read_bytes(self, path: str) -> bytes:
        text = self.changed.get(path)
        return self.snapshot.read_bytes(path) if text is None else text.encode()

    def permissions(self, path: str) -> int:
        return self.snapshot.permissions(path)

    def resolve(self, written: str) -> str:
        path = written.removeprefix(f"{self._root}/").removeprefix("./")
        if path in self.paths or path in self.snapshot.folders:
            return path
        # A path may lack its first folders, if only one file ends in that way.
        longer = {each for each in (*self.changed, *self.editable) if each.endswith(f"/{path}")}
        return longer.pop() if len(longer) == 1 else path

    def is_hidden(self, path: str) -> bool:
        return path in self.protection.hidden and path not in self.changed

    def is_leftover(self, path: str) -> bool:
        return not is_source(path) and bool(self.protection.refusal(path))

    def check_path(self, path: str) -> None:
        refusal = self.protection.refusal(path)
        if refusal:
            raise InvalidProgram("reply", f"{path[:200]} may not be changed: {refusal}")

    def edited(self, edits: Edits) -> "PatchedSnapshot":
        files = dict(self.changed)
        for path, text in edits.items():
            self.check_path(path)
            files[path] = self._in_original_style(path, text)
        return self._with_files(files)

    def with_only(self, hunks: Iterable[patches.Hunk]) -> "PatchedSnapshot":
        """Returns the snapshot with these hunks in place of this set's own."""
        return self._with_files(patches.apply_hunks(self.snapshot.read, hunks))

    def _in_original_style(self, path: str, text: str | None) -> str | None:
        if text is None:
            return None
        original = self.snapshot.read(path)
        if original is None:
            return text or "\n"  # A patch cannot add a file that has no lines.
        return restyled(text, original)

    def _with_files(self, files: patches.Files) -> "PatchedSnapshot":
        patch = patches.make_patch(self.snapshot.read, files)
        return PatchedSnapshot(self.snapshot, self.protection, patch, self._root)
