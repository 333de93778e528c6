"""Shows one run. It follows the run's event log, and sends the user's commands to its engine."""

import asyncio
import functools
import gc
import itertools
import time

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.events import DescendantFocus
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Footer, Input, Static, Tab, Tabs

from rsi_engine.runs import commands
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import RunReader, open_reader
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from rsi_tui.app.screens.base import HELP_BINDING
from rsi_tui.app.screens.candidate_actions import CANDIDATE_BINDINGS, CandidateScreen
from rsi_tui.app.screens.detail import DetailScreen
from rsi_tui.app.screens.dialogs import ConfirmDialog, InputDialog
from rsi_tui.app.screens.result import ResultScreen
from rsi_tui.app.screens.run_kinds import Panes, panes_for
from rsi_tui.app.widgets.activity import Activity, RecentEvents
from rsi_tui.app.widgets.change_pane import ChangePane
from rsi_tui.app.widgets.learning_curve import LearningCurve
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.app.widgets.settings_table import SettingsTable
from rsi_tui.app.widgets.status_line import StatusLine
from rsi_tui.app.widgets.work_pane import WorkPane
from rsi_tui.rendering import glossary, text

_TICKS_PER_SECOND = 2
_LONG_LOG_EVENTS = 5000
_PREVIEW_SECONDS = 1.0
_STAGGER_SECONDS = 0.03
_REST_SECONDS = 0.25
_MAX_HOLD_SECONDS = 1.5
_PANE_IDS = ("leaderboard", "family", "curve", "activity", "change", "now")
_EXPORT_HELP = "Export programs, tables and a report"
_AXIS_HELP = "Draw the curve against something else, or the next chart"


class RunScreen(CandidateScreen):
    """Shows its panes in a grid, or one at a time under tabs when it is narrow or zoomed."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("q", "app.quit", "Detach", tooltip="Leave. A live run goes on without you"),
        HELP_BINDING,
        Binding("w", "result", "Result", tooltip="Show the verdict and its evidence"),
        Binding("s", "stop", "Stop", tooltip="Stop the run; it can be resumed"),
        Binding("p", "pause", "Pause", tooltip="Pause the run, or let it go on"),
        Binding("r", "resume", "Resume", tooltip="Resume the run"),
        Binding("b", "budget", "Budget", tooltip="Add to the budget"),
        Binding("t", "hint", "Hint", tooltip="Give the model a hint"),
        Binding("c", "change", "Settings", tooltip="Change the model, operators or concurrency"),
        *CANDIDATE_BINDINGS,
        Binding("d", "base", "Diff", show=False, tooltip="Diff against the start, or the parent"),
        Binding("o", "export", "Export", show=False, tooltip=_EXPORT_HELP),
        Binding("slash", "filter", "Filter", show=False, tooltip="Filter the leaderboard"),
        Binding("x", "axis", "Axis", show=False, tooltip=_AXIS_HELP),
        Binding("i", "group", "Island", show=False, tooltip="Draw the next island's curve"),
        Binding("z", "zoom", "Zoom", show=False, tooltip="Maximise this pane, or restore it"),
        Binding("escape", "back", "Back", show=False, tooltip="Back to the list of runs"),
        *(Binding(str(n), f"pane('{id}')", show=False) for n, id in enumerate(_PANE_IDS, 1)),
        Binding("tab", "next_pane(1)", "Pane", show=False, tooltip="Next pane; a digit picks one"),
        Binding("shift+tab", "next_pane(-1)", show=False),
    ]

    _panes: Panes

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder = folder
        self.reader: RunReader | None = None
        self._recent = RecentEvents()
        self._placeholder = Static("Reading the run…", id="placeholder")
        self._pane_id = _PANE_IDS[0]
        self._pane_ids = list[str]()
        self._change: ChangePane | None = None
        self._work: WorkPane | None = None
        self._moved_at = 0.0
        self._following: Timer | None = None
        self._has_chosen = False  # Until the user picks a candidate, the cursors follow the best.

    def compose(self) -> ComposeResult:
        yield self._placeholder
        hint = "Filter by id, name, operator, model or island"
        yield Input(placeholder=hint, id="filter", compact=True)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._follow()

    @work
    async def _follow(self) -> None:
        try:
            async with open_reader(self.folder) as reader:
                await self._read_so_far(reader)
                await self._keep_up(reader)
        except RunError as error:
            self.reader = None
            await self.remove_children("StatusLine, Tabs, #panes")
            self._placeholder.update(text.safe(f"✗ {error}"))
            self._placeholder.display = True
            self.refresh_bindings()

    async def _keep_up(self, reader: RunReader) -> None:
        """Reads new events a few times a second, and updates the panes."""
        status = ""
        has_events = True
        ticks = itertools.count()
        # A closing screen removes its widgets before it cancels this worker.
        while self._placeholder.is_attached:
            if has_events or reader.status != status:
                await self._update(reader)
            if reader.status != status and self.is_attached:
                was_live = status == "running"
                status = reader.status
                self._status_changed(reader, was_live=was_live)
            if reader.is_live and next(ticks) % _TICKS_PER_SECOND == 0:
                self._status_line.refresh()
            await asyncio.sleep(1 / _TICKS_PER_SECOND)
            await self._cursor_at_rest()
            has_events = await reader.catch_up(self._recent.add)

    async def _cursor_at_rest(self) -> None:
        """Waits a little while the user is moving, so that rows stay put and keys answer soon."""
        deadline = time.monotonic() + _MAX_HOLD_SECONDS
        while time.monotonic() < min(self._moved_at + _REST_SECONDS, deadline):
            await asyncio.sleep(_STAGGER_SECONDS)

    async def _read_so_far(self, reader: RunReader) -> None:
        """Reads the events logged so far. The panes show a long log while it is being read."""
        length = await reader.database.length()
        due = 0.0
        async for _ in reader.catching_up(self._recent.add):
            gc.freeze()  # The state only grows, and a garbage collection of it would delay keys.
            is_preview_due = length > _LONG_LOG_EVENTS and time.monotonic() > due
            if is_preview_due and self._placeholder.is_attached:
                await self._mount_panes(reader)
                self._status_line.share_read = reader.state.seq / length
                await self._update(reader)
                await self.wait_for_refresh()
                due = time.monotonic() + _PREVIEW_SECONDS
        if self._placeholder.is_attached:
            await self._mount_panes(reader)
            self._status_line.share_read = 1.0

    def on_unmount(self) -> None:
        gc.unfreeze()

    @property
    def candidate(self) -> Candidate | None:
        """Returns the candidate under the cursor of the focused list, or of the leaderboard."""
        if self.reader is None:
            return None
        pane = self.focused if isinstance(self.focused, RowList) else self._panes.leaderboard
        return self.reader.state.candidates.get(pane.subject)

    def terms(self) -> dict[str, str]:
        return glossary.run_terms(self.reader.state) if self.reader else {}

    async def _mount_panes(self, reader: RunReader) -> None:
        if self.reader:
            return
        self.reader = reader
        state = reader.state
        self._panes = panes_for(state)
        self._activity = Activity(state, self._recent)
        leaderboard, tree, curve = self._panes
        panes: list[Widget] = [leaderboard, tree, curve, self._activity]
        if isinstance(state, SearchState):
            self._change = ChangePane(state, self.task_kind)
            self._work = WorkPane(reader, state)
            panes = [leaderboard, self._change, tree, curve, self._work, self._activity]
            self.add_class("-search")
        self._pane_ids = [id for id in _PANE_IDS if any(pane.id == id for pane in panes)]
        in_order = sorted(panes, key=lambda pane: _PANE_IDS.index(str(pane.id)))
        # `TabbedContent` cannot show all of its panes at once, as a wide screen does.
        tabs = Tabs(*(Tab(str(pane.border_title), id=f"tab-{pane.id}") for pane in in_order))
        tabs.can_focus = False
        self._placeholder.display = False
        self._status_line = StatusLine(reader)
        grid = Container(*panes, id="panes")
        await self.mount(self._status_line, tabs, grid, after=self._placeholder)
        self.call_later(self.action_pane, self._pane_id)

    async def _update(self, reader: RunReader) -> None:
        """Updates one pane at a time, so that a key never waits for all of them to be drawn."""
        self._status_line.refresh()
        leaderboard, tree, curve = self._panes
        for pane in (leaderboard, tree, self._activity, curve):
            if not pane.is_attached:
                return
            pane.update()
            if isinstance(pane, RowList) and not self._has_chosen:
                pane.follow_best()
            if self._change and pane is leaderboard:
                self._change.show("" if self._has_chosen else leaderboard.subject)
            await asyncio.sleep(_STAGGER_SECONDS)

    def _status_changed(self, reader: RunReader, *, was_live: bool) -> None:
        self.refresh_bindings()
        if self._work:
            self._work.refresh()
        if reader.status == "finished" and was_live and self.app.screen is self:
            self.action_result()
        elif reader.status == "interrupted":
            self._offer_to_resume()
        elif reader.status == "failed" and (stopped := reader.state.engine.stopped):
            with self.showing_errors():
                raise RunError(stopped.reason)

    @work
    async def _offer_to_resume(self) -> None:
        question = "This run's engine died. Nothing that it had stored is lost. Resume it?"
        if await self.app.push_screen_wait(ConfirmDialog(question, "Resume")):
            await self.resume(self.folder, ask_budget=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in ("app.quit", "back", "help") or super().check_action(action, parameters)

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        if not (self.reader and message.subject):
            return
        self._has_chosen = True
        self._moved_at = time.monotonic()
        self._panes.curve.select(message.key)
        if self._change:
            self._change.show(message.subject)
        # The other lists follow once the cursor rests, so that drawing them delays no key.
        if self._following:
            self._following.stop()
        follow = functools.partial(self._select_elsewhere, message.subject)
        self._following = self.set_timer(_REST_SECONDS, follow)

    def _select_elsewhere(self, subject: str) -> None:
        for pane in (self._panes.leaderboard, self._panes.tree):
            if not pane.has_focus:
                pane.select(subject)

    def on_settings_table_chosen(self, chosen: SettingsTable.Chosen) -> None:
        self.query_one(LearningCurve).show_setting(chosen.name)

    def on_row_list_opened(self, message: RowList.Opened) -> None:
        if self.reader and (candidate := self.reader.state.candidates.get(message.subject)):
            self.app.push_screen(DetailScreen(self.reader, candidate))

    def on_input_changed(self, changed: Input.Changed) -> None:
        if self.reader:
            self._panes.leaderboard.set_filter(changed.value)

    def on_input_submitted(self) -> None:
        self.action_pane("leaderboard")

    def on_tabs_tab_activated(self, activated: Tabs.TabActivated) -> None:
        id = str(activated.tabs.active).removeprefix("tab-")
        if id != self._pane_id:
            self.action_pane(id)

    def on_descendant_focus(self, focus: DescendantFocus) -> None:
        if focus.widget.has_focus and (id := focus.widget.id) in _PANE_IDS and id != self._pane_id:
            self.action_pane(id)

    def action_pane(self, id: str) -> None:
        if id not in self._pane_ids:
            return
        self._pane_id = id
        if not (self.query(f"#tab-{id}") and self.query(f"#{id}")):
            return  # The screen is still opening, or already closing.
        for pane in self.query(".pane"):
            is_beside = pane is self._change and id == "leaderboard"  # Even on a narrow screen.
            pane.set_class(pane.id == id or is_beside, "-current")
        self.query_one(Tabs).active = f"tab-{id}"
        self.set_focus(self.query_one(f"#{id}", Widget))

    def action_next_pane(self, step: int) -> None:
        ids = self._pane_ids
        self.action_pane(ids[(ids.index(self._pane_id) + step) % len(ids)])

    def action_base(self) -> None:
        assert self._change
        self._change.toggle_base()

    def action_result(self) -> None:
        if self.reader:
            self.app.push_screen(ResultScreen(self.reader))

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def action_axis(self) -> None:
        self._panes.curve.next_view()

    def action_group(self) -> None:
        self.query_one(LearningCurve).next_group()

    async def action_back(self) -> None:
        if self.close_filter():
            self.action_pane(self._pane_id)
        elif self.has_class("-zoomed"):
            self.action_zoom()
        else:
            await self.app.run_action("pick")

    def action_pause(self) -> None:
        assert self.reader
        is_paused = self.reader.state.clock.paused
        self.send_command(self.folder, commands.Continue() if is_paused else commands.Pause())

    @work
    async def action_change(self) -> None:
        assert self.reader
        await self.change_settings(self.folder, ask_budget=self.reader.status == "finished")

    @work
    async def action_stop(self) -> None:
        await self.stop(self.folder, "this run")

    @work
    async def action_resume(self) -> None:
        assert self.reader
        await self.resume(self.folder, ask_budget=self.reader.status == "finished")

    @work
    async def action_budget(self) -> None:
        await self.resume(self.folder, ask_budget=True)

    @work
    async def action_hint(self) -> None:
        assert self.reader and isinstance(self.reader.state, SearchState)
        question = "A hint for every later prompt. Empty text withdraws it."
        ask = InputDialog(question, commands.Hint, self.reader.state.hint)
        hint = await self.app.push_screen_wait(ask)
        if hint:
            self.send_command(self.folder, hint)
