"""Writes the files that repeat parts of a run's log for people to open, such as `best.py`."""

from typing import get_args

import msgspec

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.best_patch import best_patch
from rsi_engine.runs.storage.report import REPORT, has_report, markdown_report
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.files import write_atomically


class DerivedFiles:
    """Keeps `programs/`, the best program and the lineage search's plan in step with the state."""

    def __init__(self, folder: RunFolder, state: RunState) -> None:
        self._folder = folder
        self._state = state
        self._programs_written = 0
        self._best_written: Candidate | None = None
        self._offers_written: list[events.Offered] | None = None

    def update(self, new_events: list[events.Event]) -> None:
        """Writes whichever files these events have put out of date."""
        state = self._state
        has_result = any(isinstance(event, events.Tested | events.Stopped) for event in new_events)
        self._write_programs()
        if state.task.change is None:
            self._write_best(has_result=has_result)
        if state.task.kind == "policy":
            self._write_offers()
        if has_result and has_report(state):
            write_atomically(self._folder.path / REPORT, markdown_report(state).encode())
        elif state.task.repository and not state.verdict:
            (self._folder.path / REPORT).unlink(missing_ok=True)  # The search has gone on.
        if isinstance(state, SearchState) and any(map(_is_plan, new_events)):
            self._write_plan(state)

    def _write_programs(self) -> None:
        for candidate in self._state.candidates.scored[self._programs_written :]:
            path = self._folder.programs / f"{candidate.id}{self._state.task.suffix}"
            code = str(candidate.code).encode()
            if not path.exists() or path.read_bytes() != code:
                path.write_bytes(code)
            self._programs_written += 1

    def _write_best(self, *, has_result: bool) -> None:
        state = self._state
        best = state.best
        if best is None:
            return
        is_new = best is not self._best_written
        is_patch = state.task.repository is not None
        if is_new and not is_patch:
            write_atomically(self._folder.best_program(state.task.suffix), str(best.code).encode())
        if isinstance(state, SearchState) and (has_result or (is_new and is_patch)):
            write_atomically(self._folder.best_program(".patch"), best_patch(state).encode())
        self._best_written = best

    def _write_offers(self) -> None:
        """Writes the short programs, and removes those of an earlier winner."""
        offers = self._state.offers
        if offers == self._offers_written:
            return
        codes = {offer.name: offer.code for offer in offers}
        for name in get_args(events.ShortName):
            if name in codes:
                write_atomically(self._folder.short_program(name), codes[name].encode())
            else:
                self._folder.short_program(name).unlink(missing_ok=True)
        self._offers_written = list(offers)

    def _write_plan(self, state: SearchState) -> None:
        first, *rest = filter(_is_plan, state.decisions)
        approaches = {each.group: each.data for each in rest}
        families = [each | approaches.get(each["name"], {}) for each in first.data["families"]]
        plan = msgspec.json.format(msgspec.json.encode({"families": families}))
        write_atomically(self._folder.path / "decomposition.json", plan)


def _is_plan(event: events.Event) -> bool:
    return isinstance(event, events.Decided) and event.kind == "plan"
