"""Shows several runs side by side, as `rsi-tui compare` prints them."""

import asyncio

from rich.console import Group
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Footer, Static

from rsi_engine.analysis.comparison import HELDOUT, Comparison
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError
from rsi_tui.app.screens.base import HELP_BINDING, BaseScreen
from rsi_tui.rendering import text
from rsi_tui.rendering.comparison import describe_comparison


class CompareScreen(BaseScreen):
    """Reads the given runs once, and compares them on one kind of budget at a time."""

    AUTO_FOCUS = ".page"
    BINDINGS = [
        Binding("escape,q", "dismiss", "Back", key_display="esc", tooltip="Back to the runs"),
        Binding("x", "axis", "Axis", tooltip="Compare at another kind of equal budget"),
        HELP_BINDING,
    ]

    def __init__(self, folders: list[RunFolder]) -> None:
        super().__init__()
        self._folders = folders
        self._axis_number = 0
        self._comparison: Comparison | None = None
        self._content = Static("Reading the runs…")

    def compose(self) -> ComposeResult:
        count = text.counted(len(self._folders), "run")
        yield Static(Text.assemble(("Compare", "bold"), (f"  {count}", "dim")), id="heading")
        yield VerticalScroll(self._content, classes="page")
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        self._draw()

    def action_axis(self) -> None:
        self._axis_number += 1
        self._draw()

    @work(exclusive=True)
    async def _draw(self) -> None:
        try:
            if self._comparison is None:
                self._comparison = Comparison([await read_state(each) for each in self._folders])
        except RunError as error:
            self._content.update(text.safe(f"✗ {error}"))
            return
        comparison = self._comparison
        axes = [*comparison.budgets(), HELDOUT]
        axis = axes[self._axis_number % len(axes)]
        await asyncio.to_thread(comparison.tests, axis)  # Loading SciPy takes seconds.
        self._content.update(Group(*describe_comparison(comparison, axis, self.size.width - 4)))
