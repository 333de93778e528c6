"""Shows a lab's two tables: each arm's results, and its value on each seed."""

from collections.abc import Iterator

from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import StudyState
from rsi_tui.app.widgets.study_rows import StudyRow, StudyRows, arms_of, colour_of
from rsi_tui.rendering import text
from rsi_tui.rendering.candidates import caption, score_or_status
from rsi_tui.rendering.study_results import interval, mean_of_seeds, published
from rsi_tui.rendering.text import Palette, cell, one_line

_NUMBER_COLUMNS = 32  # The width taken by the mean, its interval and the published value.


class ArmTable(StudyRows):
    """Lists each arm's results, or the latest point of each curve until there are results."""

    def __init__(self, state: StudyState) -> None:
        super().__init__(state, "Leaderboard", "leaderboard")

    def build_rows(self) -> Iterator[StudyRow]:
        results = self._state.results
        for each in results.conclusions:
            cells = (each.arm, each.metric, mean_of_seeds(each), interval(each), published(each))
            yield StudyRow(f"{each.arm}@{each.metric}", cells)
        if not results.conclusions:
            for chart, arms in results.curves.items():
                for arm, points in arms.items():
                    latest = text.rough_score(points[-1].mean)
                    yield StudyRow(f"{arm}@{chart}", (arm, chart, latest, "so far", ""))

    def heading(self, width: int) -> Text:
        return self._format(("arm", "metric", "mean", "95%", "published"), width, "")

    def draw(self, row: StudyRow, width: int, colours: Palette) -> Text:
        return self._format(row.cells, width, colour_of(self._state, row.cells[0]))

    def _format(self, cells: tuple[str, ...], width: int, colour: str) -> Text:
        arm, metric, mean, margin, from_paper = cells
        arm_width = min(max(map(len, arms_of(self._state))), (width - _NUMBER_COLUMNS) // 2)
        metric_width = max(min(width - _NUMBER_COLUMNS - arm_width, 26), 1)
        labels = (cell(arm, max(arm_width, 3), colour), cell(metric, metric_width))
        estimate = (cell(mean, 9, "bold", right=True), cell(margin, 9, "dim", right=True))
        return Text.assemble(*labels, *estimate, cell(from_paper, 9, right=True))


class SeedTree(StudyRows):
    """Lists a lab's example programs, if any, and then each arm with its value on each seed."""

    has_heading = False

    def __init__(self, state: StudyState) -> None:
        super().__init__(state, "Seeds", "family")

    def build_rows(self) -> Iterator[StudyRow]:
        groups = self._state.candidates.groups
        if groups:
            self.border_title = "Edits and seeds"
        for name, members in groups.items():
            yield StudyRow(f"@{name}", (name,))
            yield from (StudyRow(each.id, ()) for each in members)
        for arm in arms_of(self._state):
            yield from self._arm_rows(arm)

    def _arm_rows(self, arm: str) -> Iterator[StudyRow]:
        results = self._state.results
        seeds = self._state.study.seeds
        result = next((each for each in results.conclusions if each.arm == arm), None)
        latest = result or next(arms[arm][-1] for arms in results.curves.values() if arm in arms)
        metric = latest.metric if isinstance(latest, events.Concluded) else latest.chart
        yield StudyRow(f"{arm}@", (arm, f"{metric} {text.rough_score(latest.mean)}"))
        if len(latest.values) != len(seeds):
            return
        for seed, value in zip(seeds, latest.values, strict=True):
            prefix = "└─" if seed == seeds[-1] else "├─"
            yield StudyRow(f"{arm}@seed {seed}", (prefix, f"seed {seed}", text.rough_score(value)))

    def draw(self, row: StudyRow, width: int, colours: Palette) -> Text:
        match row.cells:
            case (name,):
                return one_line(name, "bold")
            case (arm, words):
                return Text.assemble((f"● {arm}  ", f"bold {colour_of(self._state, arm)}"), words)
            case (prefix, seed, value):
                columns = (cell(seed, 9), cell(value, 10, right=True))
                return Text.assemble((f"{prefix} ", colours.muted), *columns)
        edit = self._state.candidates[row.key]  # A row with no cells is one of CodeLab's edits.
        prefix = "● " if edit.result else "├─ "
        if not edit.order.parents:
            prefix = "○ "
        speedup = score_or_status(edit, self._state, colours)
        if edit.score:
            speedup = Text(f"{edit.score:.3g}×")
        label = cell(prefix + edit.order.operator, 20 if width < 80 else 30, colours.accent)
        return Text.assemble(label, cell(speedup, 9, right=True), caption(edit, colours))
