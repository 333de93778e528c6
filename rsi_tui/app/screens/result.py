"""Shows how a run ended: the verdict, its evidence, the change, and what to do next."""

import asyncio

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.widgets import Footer, Static

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.runs.storage.report import has_report, markdown_report
from rsi_tui.app.screens.base import HELP_BINDING
from rsi_tui.app.screens.candidate_actions import CandidateScreen
from rsi_tui.app.screens.dialogs import ConfirmDialog
from rsi_tui.app.widgets import result_parts
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import glossary
from rsi_tui.rendering.results.building import result_of
from rsi_tui.rendering.results.drawing import listing_lines
from rsi_tui.rendering.results.model import Listing
from rsi_tui.rendering.results.search import can_apply
from rsi_tui.rendering.text import one_line

_MAX_STEPS = 2  # The footer has the rest.


class ResultScreen(CandidateScreen):
    """Opens by itself when a run that is being watched finishes."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]
    AUTO_FOCUS = "#page"
    reader: RunReader
    BINDINGS = [
        Binding("a", "apply", "Apply", tooltip="Apply the winner's change to your files"),
        Binding("c", "copy", "Copy report", tooltip="Copy report.md, for a pull request"),
        Binding("v", "view", "Watch", tooltip="Watch the winner play, or see its picture"),
        Binding("r", "resume", "Go on", tooltip="Go on, with more budget if it has finished"),
        Binding("o", "export", "Export", tooltip="Export programs, tables and a report"),
        Binding("escape", "dismiss", "Back", key_display="esc", tooltip="Back to the run"),
        Binding("q", "app.quit", "Quit", tooltip="Leave, and print this result"),
        HELP_BINDING,
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, reader: RunReader) -> None:
        super().__init__()
        self.reader = reader
        self._state = reader.state
        self._result = result_of(reader.state, self.task_kind, reader.folder, reader.status)

    @property
    def candidate(self) -> Candidate | None:
        return self._state.best

    def terms(self) -> dict[str, str]:
        return glossary.result_terms(self._state)

    def compose(self) -> ComposeResult:
        result = self._result
        colours = palette(self.app)
        with VerticalScroll(id="page"):
            yield Static(result_parts.VerdictView(result, colours), id="outcome")
            with Container(id="columns", classes="-two" if result.listing else ""):
                yield Static(result_parts.evidence(result, colours), id="evidence")
                if result.listing:
                    yield self._listing(result.listing)
            yield Static(result_parts.row_grid(result.files, colours), id="files")
        keys = {binding.action: binding.key for binding in self.listed_bindings()}
        steps = result.steps[:_MAX_STEPS]
        if steps:
            yield Static(result_parts.next_steps(steps, keys, colours), id="next")
        yield Footer(compact=True, show_command_palette=False)

    def _listing(self, listing: Listing) -> Static:
        names_files = bool(self._state.task.repository)
        lines = listing_lines(listing, palette(self.app), names_files=names_files)
        pane = Static(Text("\n").join(lines), id="listing")
        pane.border_title = one_line(listing.title)
        return pane

    def on_mount(self) -> None:
        self.redraw_with_theme(self.recompose)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "apply":
            return isinstance(self._state, SearchState) and can_apply(self._state)
        if action == "copy":
            return has_report(self._state)
        return super().check_action(action, parameters)

    def action_scroll(self, lines: int) -> None:
        self.query_one("#page").scroll_relative(y=lines, animate=False)

    def action_copy(self) -> None:
        self.copy(markdown_report(self._state))

    @work(exclusive=True, group="apply")
    async def action_apply(self) -> None:
        from rsi_engine.launching.applying import apply_best

        task = self._state.task
        place = task.repository.root if task.repository else task.program_path
        question = f"Apply the winner's change to {place}? If it conflicts, nothing is changed."
        if not await self.app.push_screen_wait(ConfirmDialog(question, "Apply", irreversible=True)):
            return
        with self.showing_errors():
            folder = self.reader.folder
            applied = await asyncio.to_thread(apply_best, folder, self._state, None, force=False)
            message = f"Changed {', '.join(applied.files)}."
            if applied.merged and not applied.is_checked:
                message += " It was merged with your own edits, so test it."
            self.show_message(message)

    @work
    async def action_resume(self) -> None:
        if await self.resume(self.reader.folder, ask_budget=self.reader.status == "finished"):
            self.dismiss()
