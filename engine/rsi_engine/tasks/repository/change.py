"""Defines the kind of task that `rsi-tui verify` judges: a repository, and one change to it."""

import functools

from rsi_engine.config.change import Change
from rsi_engine.files import parsing, patches
from rsi_engine.files.line_endings import plain
from rsi_engine.files.repository.snapshot import Snapshot
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.repository.task import RepositoryTask, text_digest
from rsi_engine.util.words import some
from rsi_sandbox.jobs import ChangedFile, ChangedFiles, ChangeJob

CHANGED_FILES = "change.zip"  # It holds the new version of each file that the change touches.


class ChangeTask(RepositoryTask):
    """Scores the base, whose code is empty, and the change, whose code is `patch`."""

    start_name = "the base"

    @property
    def change(self) -> Change:
        """Returns the record of which files the change touches."""
        assert self.spec.change
        return self.spec.change

    @functools.cached_property
    def patch(self) -> str:
        """Returns the measured part of the change, to be read. The sandbox gets whole files."""
        texts: patches.Files = {}
        comments = [f"# The change is {' '.join(self.change.title.split())}.\n"]
        for path in self.change.measured:
            if self._is_text(path):
                texts[path] = self._new_versions.read(path)
            else:
                comments.append(f"# It also changes {path}, which is not shown.\n")
        return "".join(comments) + patches.make_patch(self.snapshot.read, texts)

    def notes(self, state: SearchState) -> list[str]:
        change = self.change
        notes = [f"Judging {change.title}."]
        if change.measured:
            notes.append(f"It changes {some(change.measured)}.")
        if change.held_back:
            notes.append(
                f"Protected, so measured as the base has them: {some(list(change.held_back))}. "
                "To measure one as part of the change, give its path to --edit."
            )
        if change.shared:
            notes.append(f"New, and given to the base too: {some(change.shared)}.")
        return notes

    def changed_files(self, code: str) -> ChangedFiles:
        return {path: self._new_version(path) for path in self.change.measured if code}

    def whole_check(self, seed: int) -> ChangeJob:
        """Returns the job that builds and checks all of the change, protected files included."""
        paths = [*self.change.measured, *self.change.held_back]
        files = {path: self._new_version(path) for path in paths}
        return ChangeJob(files=files, seeds=(seed,), clean=True, only="check", brings_tests=True)

    def fingerprint(self, code: str) -> str:
        """Gives the change the base's hash if it only touches Python's comments and layout."""
        paths = self.change.measured if code else ()
        differing = [path for path in paths if not self._means_the_same(path)]
        return parsing.digest("\n".join(differing))

    @functools.cached_property
    def _new_versions(self) -> Snapshot:
        return Snapshot(self._read_file(CHANGED_FILES))

    def _new_version(self, path: str) -> ChangedFile | None:
        file = self._new_versions.file(path)
        return ChangedFile(self._with_keys(path, file.content), file.mode) if file else None

    def _is_text(self, path: str) -> bool:
        """Says whether a file is text in each of the two versions that has it."""
        sides = (self.snapshot, self._new_versions)
        return all(side.read(path) is not None for side in sides if path in side.sizes)

    def _means_the_same(self, path: str) -> bool:
        before = self.snapshot.read(path)
        after = self._new_versions.read(path)
        # A compiler such as Cython takes directives from comments.
        if before is None or after is None or self.repository.setup:
            return False
        return text_digest(path, plain(before)) == text_digest(path, plain(after))
