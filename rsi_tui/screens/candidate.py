"""What can be done with a candidate, on the run's screen and on its own: breed, edit, watch."""

import contextlib
import functools
import itertools
import os
import shlex
import subprocess
from pathlib import Path

from textual import work
from textual.app import SuspendNotSupported
from textual.binding import Binding

from rsi_engine.core import commands
from rsi_engine.core.candidates import Candidate
from rsi_engine.programs import parsing
from rsi_engine.storage import inbox
from rsi_engine.storage.reader import RunReader
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.files import read_text, write_file
from rsi_tui import text
from rsi_tui.screens.base import BaseScreen
from rsi_tui.screens.dialogs import Confirm

CANDIDATE_BINDINGS = (
    Binding("v", "view", "Watch", tooltip="Watch this candidate play, or see its picture"),
    Binding("n", "breed", "Breed", tooltip="Have this candidate bred next"),
    Binding("e", "edit", "Edit", tooltip="Edit this candidate in $EDITOR, and have it scored"),
)


class CandidateScreen(BaseScreen):
    reader: RunReader | None

    @property
    def candidate(self) -> Candidate | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action not in ("view", "breed", "edit"):
            return True
        if self.reader is None:
            return False
        return self._can_be_seen if action == "view" else not self.reader.state.study

    @functools.cached_property
    def _can_be_seen(self) -> bool:
        assert self.reader
        files = {}
        with contextlib.suppress(OSError):
            files["evaluate.py"] = (self.reader.folder.task / "evaluate.py").read_bytes()
        return task_of(self.reader.state.task).can_draw(files)

    def _chosen(self) -> tuple[RunReader, Candidate]:
        if self.reader is None or (candidate := self.candidate) is None or candidate.code is None:
            raise UsageError("Choose a candidate that has code.")
        return self.reader, candidate

    def action_view(self) -> None:
        from rsi_tui.screens.play import PlayScreen  # With NumPy, which the rest does without.

        with self.errors_shown():
            self.app.push_screen(PlayScreen(*self._chosen()))

    def action_breed(self) -> None:
        with self.errors_shown():
            reader, candidate = self._chosen()
            self._request(reader, commands.Breed(candidate.id), f"{candidate.id} will be bred")

    @work(exclusive=True, group="edit")
    async def action_edit(self) -> None:
        with self.errors_shown():
            reader, candidate = self._chosen()
            _check(reader, commands.Submit(candidate.id, ""))
            path = _new_draft(reader, candidate)
            while (code := self._edited(path)) != candidate.code:
                if (problem := _problem(reader, code)) is None:
                    self._request(reader, commands.Submit(candidate.id, code), "It will be scored")
                    return
                question = f"{problem}. Your edit is kept as {text.short_path(path)}."
                if not await self.app.push_screen_wait(Confirm(question, "Edit again")):
                    return
            path.unlink()
            self.say("Nothing was changed, so nothing was sent.")

    def _edited(self, path: Path) -> str:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        with contextlib.ExitStack() as terminal:
            with contextlib.suppress(SuspendNotSupported):
                terminal.enter_context(self.app.suspend())
            try:
                status = subprocess.run([*shlex.split(editor), path], check=False).returncode
                fault = f"it ended with status {status}" * bool(status)
            except (OSError, ValueError) as error:
                fault = getattr(error, "strerror", str(error))
        if fault:
            raise RunError(f"The editor, {editor}, failed: {fault}. Set $EDITOR. Nothing was sent.")
        return read_text(path, parsing.MAX_PROGRAM_BYTES)

    def _request(self, reader: RunReader, request: commands.Request, promise: str) -> None:
        _check(reader, request)
        inbox.send(reader.folder, request)
        self.say(f"{promise} {'next' if reader.is_live else 'when the run is resumed'}.")


def _check(reader: RunReader, request: commands.Request) -> None:
    if objection := reader.state.refusal(request):
        raise UsageError(f"{objection.capitalize()}.")


def _new_draft(reader: RunReader, candidate: Candidate) -> Path:
    """In the run's folder, and never over an earlier one, so that no edit is lost."""
    names = (f"c{candidate.number}-{n}{reader.state.task.suffix}" for n in itertools.count(1))
    path = next(path for name in names if not (path := reader.folder.edits / name).exists())
    write_file(path, str(candidate.code).encode())
    return path


def _problem(reader: RunReader, code: str) -> str | None:
    try:
        task_of(reader.state.task).fingerprint(code)
    except parsing.InvalidProgram as problem:
        return problem.message
    return None
