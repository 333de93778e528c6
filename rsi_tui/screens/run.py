"""A run, live: it follows the log, and steers through the inbox."""

import asyncio
import functools
import gc
import itertools
import time
from collections import deque

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.events import DescendantFocus
from textual.widget import Widget
from textual.widgets import Footer, Input, Static, Tab, Tabs

from rsi_engine.core import commands
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.events import Event
from rsi_engine.core.state import RunState
from rsi_engine.storage.reader import RunReader, open_reader
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from rsi_tui import report, text
from rsi_tui.narration import is_told
from rsi_tui.panes import activity, study
from rsi_tui.panes.curve import LearningCurve
from rsi_tui.panes.family import FamilyTree
from rsi_tui.panes.leaderboard import Leaderboard
from rsi_tui.panes.rows import Rows
from rsi_tui.panes.status import StatusLine
from rsi_tui.screens.candidate import CANDIDATE_BINDINGS, CandidateScreen
from rsi_tui.screens.detail import DetailScreen
from rsi_tui.screens.dialogs import Ask, Confirm
from rsi_tui.text import safe

_TICKS_A_SECOND = 2
_LONG_LOG, _SECONDS_A_GLIMPSE = 5000, 1.0
_LULL_SECONDS = 0.03
_PANES = ("leaderboard", "family", "curve", "activity")


class RunScreen(CandidateScreen):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("q", "app.quit", "Detach", tooltip="Leave. A live run goes on without you"),
        Binding("question_mark", "help", "Help", tooltip="Show the keys; Tab or 1-4 picks a pane"),
        Binding("s", "stop", "Stop", tooltip="Stop the run; it can be resumed"),
        Binding("p", "pause", "Pause", tooltip="Pause the run, or let it go on"),
        Binding("r", "resume", "Resume", tooltip="Resume the run"),
        Binding("b", "budget", "Budget", tooltip="Add to the budget"),
        Binding("t", "hint", "Hint", tooltip="Give the model a hint"),
        *CANDIDATE_BINDINGS,
        Binding(
            "o", "export", "Export", show=False, tooltip="Export programs, tables and a report"
        ),
        Binding("slash", "filter", "Filter", show=False, tooltip="Filter the leaderboard"),
        Binding(
            "x", "axis", "Axis", tooltip="Draw the curve against something else, or the next chart"
        ),
        Binding("i", "group", "Island", tooltip="Draw the next island's or family's curve"),
        Binding("z", "zoom", "Zoom", tooltip="Maximise this pane, or restore it"),
        Binding("escape", "back", "Back", show=False, tooltip="Back to the list of runs"),
        *(Binding(str(n), f"pane('{id}')", show=False) for n, id in enumerate(_PANES, 1)),
        Binding("tab", "next_pane(1)", show=False),
        Binding("shift+tab", "next_pane(-1)", show=False),
    ]

    _board: Leaderboard | study.Arms
    _family: FamilyTree | study.Seeds
    _curve: LearningCurve | study.Charts

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder = folder
        self.reader: RunReader | None = None
        self._recent = deque[Event](maxlen=activity.KEPT)
        self._waiting = Static("Reading the run…", id="waiting")
        self._pane = _PANES[0]
        self._has_chosen = False
        """Until the user picks a candidate, the cursors follow the best."""

    def compose(self) -> ComposeResult:
        yield self._waiting
        yield Input(
            placeholder="Filter by id, name, operator, model or island", id="filter", compact=True
        )
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._follow()

    @work
    async def _follow(self) -> None:
        try:
            async with open_reader(self.folder) as reader:
                await self._read_so_far(reader)
                status, has_news, ticks = "", True, itertools.count()
                # The panes go before this worker is cancelled.
                while self._waiting.is_attached:
                    if has_news or reader.status != status:
                        await self._update(reader)
                    if reader.status != status and self.is_attached:
                        status = reader.status
                        self._on_status(reader)
                    if reader.is_live and next(ticks) % _TICKS_A_SECOND == 0:
                        self._status.refresh()
                    await asyncio.sleep(1 / _TICKS_A_SECOND)
                    has_news = await reader.catch_up(self._note)
        except RunError as error:
            self.reader = None
            await self.remove_children("StatusLine, Tabs, #panes")
            self._waiting.update(safe(f"✗ {error}"))
            self._waiting.display = True
            self.refresh_bindings()

    async def _read_so_far(self, reader: RunReader) -> None:
        """A long log is shown while it is read."""
        length, due = await reader.database.length(), 0.0
        async for _ in reader.catching_up(self._note):
            gc.freeze()  # A state only grows, and each look through it would stall a key.
            if length > _LONG_LOG and time.monotonic() > due and self._waiting.is_attached:
                await self._lay_out(reader)
                self._status.share_read = reader.state.seq / length
                await self._update(reader)
                await self.wait_for_refresh()
                due = time.monotonic() + _SECONDS_A_GLIMPSE
        if self._waiting.is_attached:
            await self._lay_out(reader)
            self._status.share_read = 1.0

    def on_unmount(self) -> None:
        gc.unfreeze()

    @property
    def candidate(self) -> Candidate | None:
        """The one under the cursor of the pane in use."""
        if self.reader is None:
            return None
        pane = self.focused if isinstance(self.focused, Rows) else self._board
        return self.reader.state.candidates.get((pane.current or "").partition("@")[0])

    def _note(self, event: Event, state: RunState) -> None:
        if is_told(event, state):
            self._recent.append(event)

    async def _lay_out(self, reader: RunReader) -> None:
        if self.reader:
            return
        state = reader.state
        self._board = study.Arms(state) if state.study else Leaderboard(state)
        self._family = study.Seeds(state) if state.study else FamilyTree(state)
        self._curve = study.Charts(state) if state.study else LearningCurve(state)
        self._activity = activity.Activity(state, self._recent)
        panes = (self._board, self._family, self._curve, self._activity)
        tabs = Tabs(*(Tab(str(pane.border_title), id=f"tab-{pane.id}") for pane in panes))
        tabs.can_focus = False
        waiting = self._waiting
        waiting.display = False
        self._status = StatusLine(reader)
        await self.mount(self._status, tabs, Container(*panes, id="panes"), after=waiting)
        self.reader = reader
        self.call_later(self.action_pane, self._pane)

    async def _update(self, reader: RunReader) -> None:
        """A pane at a time, so that a key never waits for all of them to be drawn."""
        self._status.refresh()
        for pane in (self._board, self._family, self._activity, self._curve):
            if not pane.is_attached:
                return
            pane.update()
            best = None if self._has_chosen or reader.state.study else reader.state.best
            if best and pane in (self._board, self._family):
                pane.select(best.id)
            await asyncio.sleep(_LULL_SECONDS)

    def _on_status(self, reader: RunReader) -> None:
        self.refresh_bindings()
        if reader.status == "interrupted":
            self._offer_to_resume()
        elif reader.status == "failed" and (stopped := reader.state.engine.stopped):
            with self.errors_shown():
                raise RunError(stopped.reason)

    @work
    async def _offer_to_resume(self) -> None:
        question = "This run's engine died. Nothing that it had stored is lost. Resume it?"
        if await self.app.push_screen_wait(Confirm(question, "Resume")):
            await self.resume(self.folder, with_more=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if (reader := self.reader) is None:
            return action in ("app.quit", "back", "help")
        return {
            "stop": reader.is_live,
            "pause": reader.is_live,
            "budget": reader.is_live and not reader.state.study,
            "hint": reader.is_live and bool(reader.state.spec.models.names),
            "resume": not (reader.is_live or (reader.state.study and reader.status == "finished")),
            "group": not reader.state.study and reader.state.spec.search != "elite",
        }.get(action) is not False and super().check_action(action, parameters)

    def on_rows_highlighted(self, message: Rows.Highlighted) -> None:
        id = message.key.partition("@")[0]
        if self.reader and id and (self.reader.state.study or id in self.reader.state.candidates):
            self._has_chosen = True
            # The pane that has the key is drawn first.
            self.set_timer(_LULL_SECONDS, functools.partial(self._select_elsewhere, id))

    def _select_elsewhere(self, id: str) -> None:
        for pane in (self._board, self._family, self._curve):
            if not pane.has_focus:
                pane.select(id)

    def on_rows_opened(self, message: Rows.Opened) -> None:
        id = message.key.partition("@")[0]
        if self.reader and id in self.reader.state.candidates:
            self.app.push_screen(DetailScreen(self.reader, self.reader.state.candidates[id]))

    def on_input_changed(self, changed: Input.Changed) -> None:
        if self.reader:
            self._board.set_filter(changed.value)

    def on_input_submitted(self) -> None:
        self.action_pane("leaderboard")

    def on_tabs_tab_activated(self, activated: Tabs.TabActivated) -> None:
        if (id := str(activated.tabs.active).removeprefix("tab-")) != self._pane:
            self.action_pane(id)

    def on_descendant_focus(self, focus: DescendantFocus) -> None:
        if focus.widget.has_focus and focus.widget.id in _PANES and focus.widget.id != self._pane:
            self.action_pane(focus.widget.id)

    def action_pane(self, id: str) -> None:
        self._pane = id
        for pane in self.query(".pane"):
            pane.set_class(pane.id == id, "-current")
        self.query_one(Tabs).active = f"tab-{id}"
        self.set_focus(self.query_one(f"#{id}", Widget))

    def action_next_pane(self, step: int) -> None:
        self.action_pane(_PANES[(_PANES.index(self._pane) + step) % len(_PANES)])

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def action_axis(self) -> None:
        self._curve.next_axis()

    def action_group(self) -> None:
        self.query_one(LearningCurve).next_group()

    async def action_back(self) -> None:
        if self.drop_filter():
            self.action_pane(self._pane)
        elif self.has_class("-zoomed"):
            self.action_zoom()
        else:
            await self.app.run_action("pick")

    def action_pause(self) -> None:
        assert self.reader
        self.steer(
            self.folder, commands.Continue() if self.reader.state.clock.paused else commands.Pause()
        )

    @work(exclusive=True, group="export")
    async def action_export(self) -> None:
        with self.errors_shown():
            page, *_ = await report.export(self.folder)
            self.say(f"Wrote {text.short_path(page)}, with tables and programs beside it.")

    @work
    async def action_stop(self) -> None:
        await self.stop(self.folder, "this run")

    @work
    async def action_resume(self) -> None:
        assert self.reader
        await self.resume(self.folder, with_more=self.reader.status == "finished")

    @work
    async def action_budget(self) -> None:
        await self.resume(self.folder, with_more=True)

    @work
    async def action_hint(self) -> None:
        assert self.reader
        question = "A hint for every later prompt. Empty text withdraws it."
        ask = Ask(question, commands.Hint, self.reader.state.hint)
        if hint := await self.app.push_screen_wait(ask):
            self.steer(self.folder, hint)
