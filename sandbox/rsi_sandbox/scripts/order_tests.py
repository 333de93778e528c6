"""Is a pytest plugin that runs first the test files that reach a change.

It does what `request.json`, beside it, asks. With no `first`, it learns: it notes which of the
repository's files each test file calls, and how long it takes. Otherwise it moves the files in
`first` to the front, and stops at the first failure, or after the file `last`. It adds what it
finds to `notes.jsonl`.
"""

from __future__ import annotations

import collections
import json
import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any

_FOLDER = Path(__file__).parent
_IS_RUN_BY_A_TEST = "PYTEST_CURRENT_TEST" in os.environ
# Only the beginning of each test is watched, which slows the tests by a few percent.
_EVENTS_PER_FILE = 20_000
_EVENTS_PER_SECOND = 100_000


def pytest_configure(config: Any) -> None:
    """Installs the part that is asked for."""
    if not _IS_RUN_BY_A_TEST:
        request = json.loads((_FOLDER / "request.json").read_bytes())
        is_learning = "first" not in request
        config.pluginmanager.register(Learner() if is_learning else Orderer(request))


def _note(fields: dict[str, Any]) -> None:
    with (_FOLDER / "notes.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(fields).encode() + b"\n")


def _file_of(test: Any) -> str:
    return str(test.nodeid).partition("::")[0]


class Learner:
    """Notes the files whose functions each test file calls."""

    def __init__(self) -> None:
        self._reached: dict[str, set[str]] = collections.defaultdict(set)
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._current: set[str] = set()
        self._events_left = 0.0

    def pytest_runtest_call(self, item: Any) -> None:
        """Starts to watch, since pytest calls this before it runs the test."""
        if _file_of(item) not in self._reached:
            self._events_left = _EVENTS_PER_FILE
        self._current = self._reached[_file_of(item)]
        if self._events_left > 0 and sys.getprofile() is None:
            sys.setprofile(self._see)

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        """Stops watching, and earns more events for the time that has passed."""
        if sys.getprofile() == self._see:
            sys.setprofile(None)
        self._seconds[_file_of(item)] += call.duration
        earned = self._events_left + _EVENTS_PER_SECOND * call.duration
        self._events_left = min(earned, _EVENTS_PER_FILE)

    def pytest_sessionfinish(self) -> None:
        """Writes a line for each test file."""
        for test, reached in self._reached.items():
            files = [os.path.abspath(each) for each in reached]  # noqa: PTH100
            _note({"test": test, "seconds": self._seconds[test], "reached": files})

    def _see(self, frame: FrameType, *_: object) -> None:
        self._current.add(frame.f_code.co_filename)
        self._events_left -= 1
        if self._events_left <= 0:
            sys.setprofile(None)


class Orderer:
    """Moves whole files, so that the tests in each keep their order and their fixtures."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._places = {test: place for place, test in enumerate(request["first"])}
        self._last = request["last"]

    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        """Sorts the tests."""
        config.option.maxfail = 1
        items.sort(key=lambda item: self._places.get(_file_of(item), len(self._places)))
        of_last = [place for place, item in enumerate(items) if _file_of(item) == self._last]
        if of_last:
            del items[of_last[-1] + 1 :]

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Notes the file of a test that has failed."""
        if report.failed:
            _note({"failed": _file_of(report)})
