"""Copies a candidate's files into the run's folder for the user to edit, and reads them back."""

import itertools
import shutil
from pathlib import Path

from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.files.line_endings import plain
from rsi_engine.files.parsing import MAX_PROGRAM_BYTES
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.files import read_text, read_verbatim, write_file

_MAX_FILES = 8


class Draft:
    """Is a new copy of some of a program's files, so that no earlier edit is lost.

    `place` is the one file or the folder that holds them, and `paths` are the files to edit.
    """

    def __init__(self, files: FileSet, place: Path, copies: dict[str, Path]) -> None:
        self.place = place
        self.paths = list(copies.values())
        self._files = files
        self._copies = copies

    def write(self) -> None:
        """Makes the copies."""
        for name, path in self._copies.items():
            write_file(path, (self._files.read(name) or "").encode())

    def read(self) -> str:
        """Returns the program as the user has left it."""
        read = read_text if isinstance(self._files, OneFile) else read_verbatim
        texts = {name: plain(read(path, MAX_PROGRAM_BYTES)) for name, path in self._copies.items()}
        return self._files.edited(texts).code

    def discard(self) -> None:
        """Deletes the copies."""
        if self.place.is_dir():
            shutil.rmtree(self.place, ignore_errors=True)
        else:
            self.place.unlink(missing_ok=True)


def new_draft(reader: RunReader, candidate: Candidate, task: Task) -> Draft:
    """Copies the files of a candidate that the user is most likely to want to edit."""
    files = task.file_set(str(candidate.code))
    if isinstance(task, RepositoryTask):
        place = _unused_place(reader, candidate, "")
        names = _files_to_edit(reader, candidate, task)
        copies = {name: place / name for name in names[:_MAX_FILES]}
    else:
        place = _unused_place(reader, candidate, task.spec.suffix)
        copies = {task.spec.file_name: place}
    draft = Draft(files, place, copies)
    draft.write()
    return draft


def _unused_place(reader: RunReader, candidate: Candidate, suffix: str) -> Path:
    places = (reader.folder.edits / f"c{candidate.number}-{n}{suffix}" for n in itertools.count(1))
    return next(place for place in places if not place.exists())


def _files_to_edit(reader: RunReader, candidate: Candidate, task: RepositoryTask) -> list[str]:
    """Lists the files that a candidate changed, or else those that a model would be shown."""
    changed = task.file_set(str(candidate.code)).changed
    names = [path for path, text in changed.items() if text is not None]
    if names:
        return names
    shown = task.context.view(reader.state.candidates, candidate, None, brief=False).files
    return [file.path for file in shown if not task.protection.refusal(file.path)]
