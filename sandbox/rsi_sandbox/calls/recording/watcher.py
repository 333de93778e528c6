"""Writes down what calls do in a real run, for those that cannot be made again elsewhere."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Any

from ..common.process import append_line
from ..common.repository import Repository
from ..common.steps import Arguments
from ..observing import showing
from ..observing.describing import Describer
from ..observing.probes import Probes
from .wrapping import Entry, Finish

_FIRST_CALLS = 200  # Of each function. After these, the gaps between watched calls keep growing.


class Watcher:
    """Implements `Listener`. It watches the same calls in every run, and runs none of its own."""

    def __init__(
        self, repository: Repository, probes: Probes, names: list[str], output: str
    ) -> None:
        self._repository = repository
        self._probes = probes
        self._names = set(names)
        self._output = output
        self._counts: Counter[str] = Counter()

    def begin(self, entry: Entry, arguments: Arguments) -> Finish | None:
        if entry.name not in self._names:
            return None
        self._counts[entry.name] += 1
        count = self._counts[entry.name]
        if count % (1 + count // _FIRST_CALLS) ** 2:
            return None
        given = [*arguments.args, *arguments.kwargs.values()]
        digest = hashlib.sha256(repr(self._describe(given)).encode()).hexdigest()[:16]
        function = entry.name.partition(":")[2].removesuffix(".__init__")
        text = showing.call_text(function, arguments, showing.show_passively)
        self._probes.reset()

        def finish(result: Any, error: BaseException | None) -> None:
            step = {
                "call": text,
                "raised": None if error is None else type(error).__name__,
                "result": self._describe(result),
                "shown": showing.show_passively(result),
                "arguments": self._describe([arguments.subject, *given]),
            }
            seen = {"steps": [step], "hits": self._probes.changed_hits()}
            append_line(self._output, {"key": f"{entry.name} {count} {digest}", "seen": seen})

        return finish

    def _describe(self, value: Any) -> Any:
        return Describer(self._repository, is_passive=True).describe(value)
