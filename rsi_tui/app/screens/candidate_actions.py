"""Lets the user watch, breed or edit a candidate, or export its run, from any screen of a run."""

import contextlib
import functools
import os
import shlex
import subprocess

from textual import work
from textual.app import SuspendNotSupported
from textual.binding import Binding

from rsi_engine.files import parsing
from rsi_engine.runs import commands
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError, UsageError
from rsi_tui.app.screens.base import BaseScreen
from rsi_tui.app.screens.dialogs import ConfirmDialog
from rsi_tui.app.screens.drafts import Draft, new_draft
from rsi_tui.app.screens.run_kinds import unavailable_actions
from rsi_tui.rendering import text

CANDIDATE_BINDINGS = (
    Binding("v", "view", "Watch", tooltip="Watch this candidate play, or see its picture"),
    Binding("n", "breed", "Breed", show=False, tooltip="Have this candidate bred next"),
    Binding("e", "edit", "Edit", show=False, tooltip="Edit this in $EDITOR, and have it scored"),
)


class CandidateScreen(BaseScreen):
    """Offers these actions for the `candidate` that a subclass names, once its run is read."""

    reader: RunReader | None

    @property
    def candidate(self) -> Candidate | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.reader is None or action in unavailable_actions(self.reader):
            return False
        return action != "view" or self._task_can_draw

    @functools.cached_property
    def _task_can_draw(self) -> bool:
        assert self.reader
        files = {}
        with contextlib.suppress(OSError):
            files["evaluate.py"] = (self.reader.folder.task / "evaluate.py").read_bytes()
        return self.task_kind.can_draw(files)

    @functools.cached_property
    def task_kind(self) -> Task:
        assert self.reader
        return task_of(self.reader.state.task, self.reader.folder.read_task_file)

    def _candidate_with_code(self) -> tuple[RunReader, Candidate]:
        candidate = self.candidate
        if self.reader is None or candidate is None or candidate.code is None:
            raise UsageError("Choose a candidate that has code.")
        return self.reader, candidate

    def action_view(self) -> None:
        from rsi_tui.app.screens.play import PlayScreen  # Imported late: it loads NumPy.

        with self.showing_errors():
            self.app.push_screen(PlayScreen(*self._candidate_with_code()))

    @work(exclusive=True, group="export")
    async def action_export(self) -> None:
        from rsi_tui.export.exporter import export

        assert self.reader
        with self.showing_errors():
            page, *_ = await export(self.reader.folder)
            self.show_message(f"Wrote {text.short_path(page)}, with tables and programs beside it.")

    def action_breed(self) -> None:
        with self.showing_errors():
            reader, candidate = self._candidate_with_code()
            self._send_request(reader, commands.Breed(candidate.id), f"{candidate.id} will be bred")

    @work(exclusive=True, group="edit")
    async def action_edit(self) -> None:
        with self.showing_errors():
            reader, candidate = self._candidate_with_code()
            _check_request(reader, commands.Submit(candidate.id, ""))
            draft = new_draft(reader, candidate, self.task_kind)
            while (code := self._run_editor(draft)) != candidate.code:
                problem = _syntax_problem(self.task_kind, code)
                if problem is None:
                    request = commands.Submit(candidate.id, code)
                    self._send_request(reader, request, "It will be scored")
                    return
                question = f"{problem}. Your edit is kept as {text.short_path(draft.place)}."
                if not await self.app.push_screen_wait(ConfirmDialog(question, "Edit again")):
                    return
            draft.discard()
            self.show_message("Nothing was changed, so nothing was sent.")

    def _run_editor(self, draft: Draft) -> str:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        with contextlib.ExitStack() as terminal:
            with contextlib.suppress(SuspendNotSupported):
                terminal.enter_context(self.app.suspend())
            try:
                status = subprocess.run(
                    [*shlex.split(editor), *draft.paths], check=False
                ).returncode
                cause = f"it ended with status {status}" if status else ""
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", str(error))
        if cause:
            raise RunError(f"The editor, {editor}, failed: {cause}. Set $EDITOR. Nothing was sent.")
        return draft.read()

    def _send_request(self, reader: RunReader, request: commands.Request, message: str) -> None:
        _check_request(reader, request)
        inbox.send(reader.folder, request)
        self.show_message(f"{message} {'next' if reader.is_live else 'when the run is resumed'}.")


def _check_request(reader: RunReader, request: commands.Request) -> None:
    refusal = reader.state.refusal(request)
    if refusal:
        raise UsageError(f"{refusal.capitalize()}.")


def _syntax_problem(task: Task, code: str) -> str | None:
    try:
        task.fingerprint(code)
    except parsing.InvalidProgram as problem:
        return problem.message
    return None
