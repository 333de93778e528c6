"""Shows the picker's table of runs, with fewer columns in a narrow terminal."""

import time

from rich.text import Text

from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.run_index import Listed
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering import text
from rsi_tui.rendering.text import Palette, cell, one_line


class RunTable(RowList[Listed]):
    """Lists the runs that the picker puts in `rows`, and highlights those in `marked`."""

    def __init__(self) -> None:
        super().__init__("Runs", id="runs")
        self.marked: set[RunFolder] = set()

    def key_of(self, row: Listed) -> str:
        return str(row.folder.path)

    def heading(self, width: int) -> Text:
        return _row(width, "status", "run", "search", "best", "held-out", "progress", "cost", "age")

    def draw(self, row: Listed, width: int, colours: Palette) -> Text:
        folder, run = row
        status = colours.status(run.status)
        name = one_line(run.id)
        if folder in self.marked:
            name = Text.assemble("◆ ", name, style=f"bold {colours.accent}")
        if not run.created:
            return _row(width, status, name, *[""] * 6)
        search = one_line(run.search, colours.muted)
        best = Text(text.rough_score(run.score), "bold")
        trend = Text(text.sparkline(run.trend), colours.good)
        cost = "?" if run.dollars is None else text.dollars(run.dollars)
        age = Text(text.duration(time.time() - run.created).split()[0], colours.muted)
        heldout = text.rough_score(run.heldout)
        return _row(width, status, name, search, best, heldout, trend, cost, age)


def _row(width: int, *cells: Text | str) -> Text:
    status, name, search, best, heldout, trend, cost, age = cells
    is_wide = width >= 110
    name_width = min(max(width - (82 if is_wide else 57), 10), 36)
    labels = (cell(status, 13), cell(name, name_width), cell(search, 11) if is_wide else "")
    scores = (cell(best, 9, right=True), cell(heldout, 9, right=True) if is_wide else "")
    spent = (cell(cost, 7, right=True), cell(age, 4, right=True))
    return Text.assemble(*labels, *scores, " ", cell(trend, 16), *spent)
