"""Every run that this user has, to watch, resume, stop, compare or delete."""

import itertools
import time

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Input, Static

from rsi_engine.runner import launch
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.storage.run_index import Listed, RunList
from rsi_tui import text
from rsi_tui.panes import cell
from rsi_tui.panes.rows import Rows
from rsi_tui.screens.base import BaseScreen, Chosen
from rsi_tui.screens.compare import CompareScreen
from rsi_tui.screens.dialogs import Confirm
from rsi_tui.text import Palette, one_line

_REFRESH_SECONDS, _TICKS_A_FULL_LOOK = 1.0, 5


class RunRows(Rows):
    def __init__(self) -> None:
        super().__init__("Runs", id="runs")
        self.runs: list[Listed] = []
        self.marked: set[RunFolder] = set()

    def count(self) -> int:
        return len(self.runs)

    def key_at(self, index: int) -> str:
        return str(self.runs[index].folder.path)

    def index_of(self, key: str) -> int | None:
        return next((n for n in range(self.count()) if self.key_at(n) == key), None)

    def heading(self, width: int) -> Text:
        return _row(width, "status", "run", "search", "best", "held-out", "progress", "cost", "age")

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        run = self.runs[index].summary
        status, name = colours.status(run.status), one_line(run.id)
        if self.runs[index].folder in self.marked:
            name = Text.assemble("◆ ", name, style=f"bold {colours.accent}")
        if not run.created:
            return _row(width, status, name, *[""] * 6)
        return _row(
            width,
            status,
            name,
            one_line(run.search, colours.muted),
            Text(text.score(run.score), "bold"),
            text.score(run.heldout),
            Text(text.sparkline(run.trend), colours.good),
            "?" if run.dollars is None else text.dollars(run.dollars),
            Text(text.duration(time.time() - run.created).split()[0], colours.muted),
        )


def _row(width: int, *cells: Text | str) -> Text:
    status, name, search, best, heldout, trend, cost, age = cells
    is_wide = width >= 110
    return Text.assemble(
        cell(status, 13),
        cell(name, min(max(width - (82 if is_wide else 57), 10), 36)),
        cell(search, 11) if is_wide else "",
        cell(best, 9, right=True),
        cell(heldout, 9, right=True) if is_wide else "",
        " ",
        cell(trend, 16),
        cell(cost, 7, right=True),
        cell(age, 4, right=True),
    )


class PickerScreen(BaseScreen):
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
        Binding("question_mark", "help", "Help", tooltip="Show the keys"),
        Binding("q", "app.quit", "Quit", tooltip="Leave. Live runs go on without you"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = RunRows()
        self._about, self._wanted = Static(id="about"), ""
        self._list, self._ticks = RunList(), itertools.count(1)
        self._runs: list[Listed] = []
        self._status: str | None = None

    def compose(self) -> ComposeResult:
        yield Static(
            Text.assemble(("rsi-tui", "bold"), ("  improves programs by evolution", "dim")),
            id="heading",
        )
        yield self._rows
        yield self._about
        yield Input(
            placeholder="Filter by id, task, search, model or status", id="filter", compact=True
        )
        yield Footer(compact=True, show_command_palette=False)

    async def on_mount(self) -> None:
        await self._reload()
        self.set_interval(_REFRESH_SECONDS, self._tick)

    async def _tick(self) -> None:
        await self._reload(live_only=next(self._ticks) % _TICKS_A_FULL_LOOK > 0)

    async def _reload(self, *, live_only: bool = False) -> None:
        before, self._runs = self._runs, await self._list.read(live_only=live_only)
        # The screen may have closed meanwhile.
        if self._rows.is_attached and (not live_only or self._runs != before):
            self._show()

    def _show(self) -> None:
        wanted = self._wanted
        self._rows.runs = [
            Listed(folder, run)
            for folder, run in self._runs
            if wanted
            in " ".join((run.id, run.task, run.search, run.status, *run.models)).casefold()
        ]
        self._rows.empty = (
            "No run matches. Esc drops the filter."
            if self._runs
            else "There are no runs yet. Press n, then Enter, to watch a first one. It is free."
        )
        self._rows.border_subtitle = text.counted(len(self._rows.runs), "run")
        self._rows.rows_changed()
        self.on_rows_highlighted()

    @property
    def _current(self) -> Listed | None:
        index = self._rows.index_of(self._rows.current or "")
        return None if index is None else self._rows.runs[index]

    def on_rows_highlighted(self) -> None:
        about = Text()
        if current := self._current:
            folder, run = current
            self._rows.cursor_key = self._rows.current
            size = text.counted(run.proposals, "proposal") if run.proposals else ""
            facts = filter(None, (run.task, *run.models, size, run.reason))
            lines = (" · ".join(facts), text.short_path(folder.path))
            about = Text("\n").join(one_line(line, limit=600) for line in lines)
        self._about.update(about)
        if (status := current.summary.status if current else None) != self._status:
            self._status = status
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_live, can_open = (
            self._status == "running",
            self._status not in (None, "damaged", "newer"),
        )
        return {
            "resume": can_open and not is_live,
            "budget": can_open,
            "mark": can_open,
            "compare": can_open,
            "stop": is_live,
            "delete": self._status is not None and not is_live,
        }.get(action, True)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._wanted = changed.value.strip().casefold()
        self._show()

    def on_input_submitted(self) -> None:
        self._rows.focus()

    def action_back(self) -> None:
        self.drop_filter()
        self._rows.focus()

    @work
    async def on_rows_opened(self) -> None:
        current = self._current
        assert current
        if current.summary.status == "stopped":
            question = f"Resume {current.summary.id}? Cancel opens it as it is."
            if await self.app.push_screen_wait(Confirm(question, "Resume")):
                await self.resume(current.folder, with_more=False)
        self.post_message(Chosen(current.folder))

    def action_mark(self) -> None:
        if current := self._current:
            self._rows.marked ^= {current.folder}
            self._rows.rows_changed()
            self._rows.action_move(1)

    def action_compare(self) -> None:
        if self._current is None:
            return
        marked = [folder for folder, _ in self._runs if folder in self._rows.marked]
        task = self._current.summary.task
        alike = [folder for folder, run in self._rows.runs if run.task == task]
        self.app.push_screen(CompareScreen(marked or alike))

    def action_resume(self) -> None:
        self._resume(with_more=self._status == "finished")

    def action_budget(self) -> None:
        self._resume(with_more=True)

    @work
    async def _resume(self, *, with_more: bool) -> None:
        if (current := self._current) and await self.resume(current.folder, with_more=with_more):
            self.post_message(Chosen(current.folder))

    @work
    async def action_stop(self) -> None:
        if current := self._current:
            await self.stop(current.folder, current.summary.id)

    @work
    async def action_delete(self) -> None:
        if current := self._current:
            question = f"Delete {current.folder.path} and everything in it? This cannot be undone."
            if await self.app.push_screen_wait(Confirm(question, "Delete", is_final=True)):
                with self.errors_shown():
                    launch.delete(current.folder)
                await self._reload()
