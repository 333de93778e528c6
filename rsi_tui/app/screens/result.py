"""Shows how a search ended: the verdict, the cost, the winner's change, and what to do next."""

import asyncio

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Footer, Static

from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.verify_state import CHANGE
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.screens.candidate_actions import CandidateScreen
from rsi_tui.app.screens.dialogs import ConfirmDialog
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import headline, overview, text
from rsi_tui.rendering.candidates import diff_lines
from rsi_tui.rendering.diffs import coloured_diff
from rsi_tui.rendering.run_kinds import view_of


class ResultScreen(CandidateScreen):
    """Opens by itself when a search that is being watched finishes."""

    reader: RunReader
    BINDINGS = [
        Binding("a", "apply", "Apply", tooltip="Apply the winner's change to your files"),
        Binding("o", "export", "Export", tooltip="Export programs, tables and a report"),
        Binding("v", "view", "Watch", tooltip="Watch the winner play, or see its picture"),
        Binding("r", "resume", "Go on", tooltip="Add budget, and go on searching"),
        Binding("escape", "dismiss", "Back", key_display="esc", tooltip="Back to the run"),
        Binding("q", "app.quit", "Quit", tooltip="Leave, and print this result"),
        Binding("question_mark", "help", "Help", tooltip="Show the keys"),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, reader: RunReader, state: SearchState) -> None:
        super().__init__()
        self.reader, self._state = reader, state

    @property
    def candidate(self) -> Candidate | None:
        return self._state.best

    def compose(self) -> ComposeResult:
        state, colours = self._state, palette(self.app)
        yield Static(headline.headline(state, colours, is_live=False), id="heading")
        summary = Static(
            Text("\n").join(overview.summary_lines(self.reader, colours)), id="summary"
        )
        change = Static(Text("The starting program is still the best.", colours.muted), id="winner")
        change.border_title = "The winner against the start"
        shown = state.best
        if state.task.change:
            change.border_title = "The change, as it was measured"
            shown = state.candidates.get(CHANGE)
        if shown and shown.id != START:
            with self.showing_errors():
                lines = diff_lines(self.task_kind, state.candidates[START], shown)
                diff = coloured_diff(lines, colours, names_files=bool(state.task.repository))
                change.update(Text("\n").join(diff))
        tables = [Static(each, classes="page") for each in view_of(state).results()]
        yield VerticalScroll(summary, *tables, *self._short_programs(), change, classes="page")
        yield Footer(compact=True, show_command_palette=False)

    def _short_programs(self) -> list[Static]:
        panes = []
        for offer in self._state.offers:
            pane = Static(text.safe(offer.code.rstrip()), classes="short")
            pane.border_title = f"{offer.name}.py"
            panes.append(pane)
        return panes

    def on_mount(self) -> None:
        self.redraw_with_theme(self.recompose)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "apply":
            return overview.can_apply(self._state)
        return super().check_action(action, parameters)

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)

    @work(exclusive=True, group="apply")
    async def action_apply(self) -> None:
        from rsi_engine.launching.applying import apply_best

        task = self._state.task
        place = task.repository.root if task.repository else task.program_path
        question = f"Apply the winner's change to {place}? If it conflicts, nothing is changed."
        if await self.app.push_screen_wait(ConfirmDialog(question, "Apply", irreversible=True)):
            with self.showing_errors():
                arguments = self.reader.folder, self._state, None
                applied = await asyncio.to_thread(apply_best, *arguments, force=False)
                is_untested = bool(applied.merged) and not applied.is_checked
                merged = " It was merged with your own edits, so test it." * is_untested
                self.show_message(f"Changed {', '.join(applied.files)}.{merged}")

    @work
    async def action_resume(self) -> None:
        if await self.resume(self.reader.folder, ask_budget=self.reader.status == "finished"):
            self.dismiss()
