"""Defines what `init` must know of one kind of project."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from rsi_engine.files.repository.snapshot import Snapshot

Ask = Callable[[str], Awaitable[str]]
"""Runs a command in the sandbox, and returns what it printed."""


class Benchmark(NamedTuple):
    """Holds a command that may be a benchmark, and the file or target that it runs."""

    name: str
    command: str


class Recipe(NamedTuple):
    """Says where a new benchmark goes, and how it is built and run."""

    path: str
    setup: str | None
    command: str
    kind: str  # What the file is, in words, for a model and for the user.


class Project(ABC):
    """Is one kind of project. To add another, subclass this and list it in `registry.py`."""

    name: str
    preparation: str  # What a user does, so that its commands work with no network.

    def __init__(self, root: Path, snapshot: Snapshot, goal: str) -> None:
        self.root = root
        self.snapshot = snapshot
        self.goal = goal

    @abstractmethod
    def is_recognised(self) -> bool:
        """Says whether the repository is of this kind."""

    @abstractmethod
    def checks(self) -> list[str]:
        """Lists the commands that may run its tests, the likeliest first."""

    @abstractmethod
    async def benchmarks(self, ask: Ask) -> list[Benchmark]:
        """Lists its benchmarks, each cut down to a few seconds where its harness allows."""

    def setup(self) -> str | None:
        """Returns the command that builds its benchmarks, if they need one."""
        return None

    def recipe(self) -> Recipe | None:
        """Says how to add a benchmark, if that is the same in every such project."""
        return None

    def without_failures(self, check: str, output: str) -> str | None:
        """Returns a check that leaves out the few tests that failed, if the runner can do that."""
        return None

    def text(self, path: str) -> str:
        """Returns a file's text, or nothing if there is no such text file."""
        return (self.snapshot.read(path) if path in self.snapshot.sizes else None) or ""
