"""Lists all of the user's runs, so that one can be watched, resumed, compared or deleted."""

import itertools

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Input, Static

from rsi_engine.launching import launch
from rsi_engine.runs.state.summary import Summary
from rsi_engine.runs.storage.run_index import Listed, RunList
from rsi_tui.app.screens.base import HELP_BINDING, BaseScreen, RunChosen
from rsi_tui.app.screens.dialogs import ConfirmDialog
from rsi_tui.app.widgets.run_table import RunTable
from rsi_tui.rendering import text
from rsi_tui.rendering.text import one_line

_REFRESH_SECONDS = 1.0
_TICKS_PER_FULL_RELOAD = 5
_NO_MATCH = "No run matches. Esc drops the filter."
_NO_RUNS = "There are no runs yet. Press n, then Enter, to watch a first one. It is free."


class PickerScreen(BaseScreen):
    """Keeps the list of runs up to date. Most refreshes read only the runs that are live."""

    AUTO_FOCUS = "#runs"
    BINDINGS = [
        Binding("n", "app.new_run", "New", tooltip="Start a search, a training run or a lab"),
        Binding("r", "resume", "Resume", tooltip="Resume this run"),
        Binding("b", "budget", "Budget", tooltip="Add to this run's budget, and resume it"),
        Binding("s", "stop", "Stop", tooltip="Stop this run; it can be resumed"),
        Binding("space", "mark", "Mark", show=False, tooltip="Mark this run, to compare it"),
        Binding("c", "compare", "Compare", tooltip="Compare the marked runs, or all of this task"),
        Binding("d", "delete", "Delete", tooltip="Delete this run and its folder"),
        Binding("slash", "filter", "Filter", tooltip="Filter the runs"),
        Binding("escape", "back", show=False),
        HELP_BINDING,
        Binding("q", "app.quit", "Quit", tooltip="Leave. Live runs go on without you"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = RunTable()
        self._about = Static(id="about")
        self._filter = ""
        self._list = RunList()
        self._ticks = itertools.count(1)
        self._runs: list[Listed] = []
        self._status: str | None = None

    def compose(self) -> ComposeResult:
        title = Text.assemble(("rsi-tui", "bold"), ("  improves programs by evolution", "dim"))
        yield from (Static(title, id="heading"), self._table, self._about)
        hint = "Filter by id, task, search, model or status"
        yield Input(placeholder=hint, id="filter", compact=True)
        yield Footer(compact=True, show_command_palette=False)

    async def on_mount(self) -> None:
        await self._reload()
        self.set_interval(_REFRESH_SECONDS, self._tick)

    async def _tick(self) -> None:
        await self._reload(live_only=next(self._ticks) % _TICKS_PER_FULL_RELOAD > 0)

    async def _reload(self, *, live_only: bool = False) -> None:
        before = self._runs
        self._runs = await self._list.read(live_only=live_only)
        # The screen may have closed meanwhile.
        if self._table.is_attached and (not live_only or self._runs != before):
            self._show()

    def _show(self) -> None:
        self._table.rows = [each for each in self._runs if self._matches(each.summary)]
        self._table.empty_message = _NO_MATCH if self._runs else _NO_RUNS
        self._table.border_subtitle = text.counted(len(self._table.rows), "run")
        self._table.rows_changed()
        self.on_row_list_highlighted()

    def _matches(self, run: Summary) -> bool:
        fields = (run.id, run.task, run.search, run.status, *run.models)
        return self._filter in " ".join(fields).casefold()

    @property
    def _current(self) -> Listed | None:
        index = self._table.index_of(self._table.current or "")
        return None if index is None else self._table.rows[index]

    def on_row_list_highlighted(self) -> None:
        about = Text()
        current = self._current
        if current:
            folder, run = current
            self._table.cursor_key = self._table.current
            size = text.counted(run.proposals, "proposal") if run.proposals else ""
            details = filter(None, (run.task, *run.models, size, run.reason))
            lines = (" · ".join(details), text.short_path(folder.path))
            about = Text("\n").join(one_line(line, limit=600) for line in lines)
        self._about.update(about)
        status = current.summary.status if current else None
        if status != self._status:
            self._status = status
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_live = self._status == "running"
        can_open = self._status not in (None, "damaged", "newer")
        can_delete = self._status is not None and not is_live
        allowed = {"resume": can_open and not is_live, "stop": is_live, "delete": can_delete}
        return can_open if action in ("budget", "mark", "compare") else allowed.get(action, True)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._filter = changed.value.strip().casefold()
        self._show()

    def on_input_submitted(self) -> None:
        self._table.focus()

    def action_back(self) -> None:
        self.close_filter()
        self._table.focus()

    @work
    async def on_row_list_opened(self) -> None:
        current = self._current
        assert current
        if current.summary.status == "stopped":
            question = f"Resume {current.summary.id}? Cancel opens it as it is."
            if await self.app.push_screen_wait(ConfirmDialog(question, "Resume")):
                await self.resume(current.folder, ask_budget=False)
        self.post_message(RunChosen(current.folder))

    def action_mark(self) -> None:
        current = self._current
        if current:
            self._table.marked ^= {current.folder}
            self._table.rows_changed()
            self._table.action_move(1)

    def action_compare(self) -> None:
        from rsi_tui.app.screens.compare import CompareScreen  # Imported late: it is slow to load.

        current = self._current
        if current:
            marked = [folder for folder, _ in self._runs if folder in self._table.marked]
            task = current.summary.task
            same_task = [folder for folder, run in self._table.rows if run.task == task]
            self.app.push_screen(CompareScreen(marked or same_task))

    def action_budget(self) -> None:
        self.action_resume(ask_budget=True)

    @work
    async def action_resume(self, *, ask_budget: bool = False) -> None:
        ask_budget = ask_budget or self._status == "finished"
        current = self._current
        if current and await self.resume(current.folder, ask_budget=ask_budget):
            self.post_message(RunChosen(current.folder))

    @work
    async def action_stop(self) -> None:
        current = self._current
        if current:
            await self.stop(current.folder, current.summary.id)

    @work
    async def action_delete(self) -> None:
        current = self._current
        if current:
            question = f"Delete {current.folder.path} and everything in it? This cannot be undone."
            dialog = ConfirmDialog(question, "Delete", irreversible=True)
            if await self.app.push_screen_wait(dialog):
                with self.showing_errors():
                    launch.delete(current.folder)
                await self._reload()
