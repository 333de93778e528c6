"""Has pytest run first the tests that reach a change, so that a wrong one fails early."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rsi_sandbox.worker.commands.python_startup import with_startup
from rsi_sandbox.worker.commands.scripts import Scripts
from rsi_sandbox.worker.commands.workspace import Manifest
from rsi_sandbox.worker.common.errors import MALFORMED

_FOLDER = "rsi-tests"
_PLUGIN = "rsi_order_tests"
_LOADING = f'export PYTEST_PLUGINS="${{PYTEST_PLUGINS:+$PYTEST_PLUGINS,}}{_PLUGIN}"; '


class Variant(NamedTuple):
    """Holds a check that loads `scripts/order_tests.py`, and the files that it needs for that."""

    command: str
    files: Manifest


class OrderOfTests:
    """Knows which files each of the start's test files calls, once it has been told to `learn`."""

    def __init__(self, scripts: Scripts, tree: str) -> None:
        self._scripts = scripts
        self._tree = tree
        self._reached: dict[str, set[str]] = {}  # The quickest test file comes first.

    def learning(self, check: str) -> Variant:
        """Returns the check as it must be run before `learn`."""
        return self._variant(check, {})

    def learn(self) -> None:
        """Reads what the last command has noted."""
        with contextlib.suppress(*MALFORMED):
            for note in sorted(self._notes(), key=lambda each: float(each["seconds"])):
                paths = (str(each).removeprefix(f"{self._tree}/") for each in note["reached"])
                self._reached.setdefault(str(note["test"]), set()).update(paths)

    def forget(self) -> None:
        """Leaves the tests in their own order from now on."""
        self._reached.clear()

    def ordered(self, check: str, changed: Iterable[str], last: str = "") -> Variant | None:
        """Returns a check that stops at a failure, or after `last`. Only pytest's has one."""
        if not self._reached:
            return None
        paths = set(changed)
        first = [test for test, reached in self._reached.items() if reached & paths]
        return self._variant(check, {"first": first, "last": last})

    def failed_file(self) -> str:
        """Returns the test file that failed in the last command, or nothing if none did."""
        with contextlib.suppress(*MALFORMED):
            return next((str(note["failed"]) for note in self._notes()), "")
        return ""

    def _variant(self, check: str, request: dict[str, Any]) -> Variant:
        scripts = self._scripts
        files = {f"{_PLUGIN}.py": scripts.source("order_tests")}
        files["request.json"] = json.dumps(request)
        command = _LOADING + with_startup(check, scripts.path_of(_FOLDER))
        return Variant(command, scripts.manifest(_FOLDER, files))

    def _notes(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self._scripts.read(_FOLDER, "notes.jsonl").splitlines())
