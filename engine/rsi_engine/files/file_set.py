"""Defines a program as a set of files, whether it is one file or a whole repository."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rsi_engine.files import patches
from rsi_engine.files.parsing import InvalidProgram

Edits = Mapping[str, str | None]
"""Maps each path to its new text, with plain line endings, or to None if it is to be deleted."""


class FileSet(ABC):
    """Is one version of a program's files. It never changes: an edit gives a new set."""

    @property
    @abstractmethod
    def code(self) -> str:
        """Returns the text that a run stores for this version: one file's source, or a patch."""

    @property
    @abstractmethod
    def paths(self) -> Collection[str]:
        """Returns the path of every file."""

    @property
    @abstractmethod
    def editable(self) -> list[str]:
        """Returns the paths of the files that may change."""

    @property
    @abstractmethod
    def changed(self) -> Mapping[str, str | None]:
        """Maps each file that may differ from the task's own to its exact text, or None if gone."""

    @abstractmethod
    def read(self, path: str) -> str | None:
        """Returns a file's text with plain line endings, or None if there is no such text file."""

    @abstractmethod
    def read_exactly(self, path: str) -> str | None:
        """Returns a file's text with its own line endings and byte order mark."""

    @abstractmethod
    def read_bytes(self, path: str) -> bytes:
        """Returns the content of one of the `paths`, which need not be text."""

    @abstractmethod
    def permissions(self, path: str) -> int:
        """Returns the mode for a writable copy of a file."""

    @abstractmethod
    def resolve(self, written: str) -> str | None:
        """Returns the path that someone means by a name, or None if there can be no such file."""

    @abstractmethod
    def is_hidden(self, path: str) -> bool:
        """Says whether a file must be kept from models and agents."""

    @abstractmethod
    def is_leftover(self, path: str) -> bool:
        """Says whether a new file in an agent's folder is a log or the like, to be ignored."""

    @abstractmethod
    def check_path(self, path: str) -> None:
        """Raises `InvalidProgram` if the file may not be changed, added or deleted."""

    @abstractmethod
    def edited(self, edits: Edits) -> "FileSet":
        """Returns the files after these edits, or raises `InvalidProgram` if one is not allowed."""

    def language_of(self, path: str) -> str:
        """Names a file's language as a fence's tag might: by its suffix, or else by its name."""
        return path.rpartition("/")[2].rpartition(".")[2]

    def diff(self, later: "FileSet") -> str:
        """Returns the patch that turns these files into the `later` ones."""
        paths = self.changed.keys() | later.changed.keys()
        after = {path: later.read_exactly(path) for path in paths}
        return patches.make_patch(self.read_exactly, after)


@dataclass(frozen=True)
class OneFile(FileSet):
    """Is a program of a single file, which a run stores whole."""

    name: str
    text: str
    language: str = ""  # The task may know it, though the file's name does not show it.

    @property
    def code(self) -> str:
        return self.text

    @property
    def paths(self) -> Collection[str]:
        return (self.name,)

    @property
    def editable(self) -> list[str]:
        return [self.name]

    @property
    def changed(self) -> Mapping[str, str | None]:
        return {self.name: self.text}

    def read(self, path: str) -> str | None:
        return self.read_exactly(path)

    def read_exactly(self, path: str) -> str | None:
        return self.text if path == self.name else None

    def read_bytes(self, path: str) -> bytes:
        return self.text.encode()

    def permissions(self, path: str) -> int:
        return 0o644

    def resolve(self, written: str) -> str | None:
        return self.name if written.rpartition("/")[2] == self.name else None

    def language_of(self, path: str) -> str:
        return self.language or super().language_of(path)

    def is_hidden(self, path: str) -> bool:
        return False

    def is_leftover(self, path: str) -> bool:
        return True

    def check_path(self, path: str) -> None:
        if path != self.name:
            cause = f"the program is the one file {self.name}"
            raise InvalidProgram("reply", f"{path[:200]} may not be changed: {cause}")

    def edited(self, edits: Edits) -> "OneFile":
        for path in edits:
            self.check_path(path)
        text = edits.get(self.name, self.text)
        if text is None:
            raise InvalidProgram("reply", f"{self.name} may not be deleted: it is the program")
        return OneFile(self.name, text, self.language)
