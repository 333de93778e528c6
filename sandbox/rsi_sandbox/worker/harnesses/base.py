"""Defines what must be known of a benchmark harness, to recognise it and to read its result."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

Report = dict[str, list[float]]
"""Holds one use of a harness: the seconds that each benchmark took, for each repetition of it."""


class Results(NamedTuple):
    """Holds all that one run of the command left."""

    output: str
    asked_for: dict[str, str]  # The files in the folder that `Harness.wrap` was given, by path.
    written: list[str]  # The other JSON files, as the user's own flags may send a result elsewhere.

    def documents(self) -> Iterator[dict[str, Any]]:
        """Yields each JSON object in the files. A copy of one is left out."""
        for text in dict.fromkeys([*self.asked_for.values(), *self.written]):
            yield from json_objects(text)


class Harness(ABC):
    """Is one tool. To add another, subclass this in a new file and list it in `registry.py`."""

    name: str
    sign: re.Pattern[str]  # It matches only what this tool prints.
    command_sign: re.Pattern[str]  # It matches a command that may run the tool with no output.
    own_text: re.Pattern[str]  # It matches all that the tool prints or exports as text.
    own_file: re.Pattern[str] | None = None  # It is found near the start of its result files.
    advice: str  # What to do if its result cannot be read.
    programs: tuple[tuple[str, str], ...] = ()  # The names and scripts of stand-ins on the PATH.
    python_startup = ""  # The source of a `sitecustomize` for the command's Python.
    names_may_vary = False  # Whether benchmarks are told apart by their order, and not by name.

    def wrap(self, command: str, folder: str) -> str:
        """Returns a command that also leaves the tool's result in an empty folder."""
        return command

    @abstractmethod
    def read(self, results: Results) -> list[Report]:
        """Returns a report for each use of the tool. It may raise one of `errors.MALFORMED`."""

    def without_own_text(self, text: str) -> str:
        """Leaves only what the user's own code has printed."""
        return self.own_text.sub("", text)


def any_of(*patterns: str) -> re.Pattern[str]:
    """Joins patterns in which `^` and `$` are the ends of a line."""
    return re.compile("|".join(patterns), re.MULTILINE)


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yields the objects that follow each other in a text, up to the first thing that is none."""
    decoder = json.JSONDecoder()
    with contextlib.suppress(ValueError, RecursionError):
        while text.lstrip().startswith("{"):
            text = text.lstrip()
            document, end = decoder.raw_decode(text)
            text = text[end:]
            yield document
