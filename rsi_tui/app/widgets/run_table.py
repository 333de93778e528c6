"""Shows the picker's table of runs, with fewer columns in a narrow terminal."""

import time

from rich.text import Text

from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.storage.run_index import Listed
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import text
from rsi_tui.rendering.text import Palette, cell, one_line


class RunTable(RowList):
    """Lists the runs that the picker puts in `runs`, and highlights those in `marked`."""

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
