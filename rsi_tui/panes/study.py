"""The three panes for a training run or a lab: arms, their seeds, and curves with a spread."""

from typing import NamedTuple

from rich.text import Text

from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_tui import text
from rsi_tui.findings import interval
from rsi_tui.panes import caption, cell, palette, verdict
from rsi_tui.panes.plotted import Plotted
from rsi_tui.panes.rows import Rows
from rsi_tui.plot import GREY, SERIES_COLOURS, Series, plot
from rsi_tui.text import Palette, one_line

_MOST_SPREADS = 2
"""With more arms on a chart, only the selected one shows its spread."""


class _Line(NamedTuple):
    key: str
    """An arm's name, or an agent's id; then `@` and whatever tells it from its like."""
    cells: tuple[str, ...]


def _arms(state: RunState) -> list[str]:
    findings = state.results
    drawn = (arm for arms in findings.curves.values() for arm in arms)
    return list(dict.fromkeys([*drawn, *(result.arm for result in findings.conclusions)]))


def _colour(state: RunState, arm: str) -> str:
    return SERIES_COLOURS[_arms(state).index(arm) % len(SERIES_COLOURS)]


class _StudyRows(Rows):
    empty = "The first measurements will appear here."

    def __init__(self, state: RunState, title: str, id: str) -> None:
        super().__init__(title, id=id)
        self._state, self._filter = state, ""
        self._lines: list[_Line] = []

    def lines(self) -> list[_Line]:
        raise NotImplementedError

    def update(self) -> None:
        self._lines = [
            line for line in self.lines() if self._filter in " ".join(line.cells).casefold()
        ]
        self.rows_changed()

    def set_filter(self, words: str) -> None:
        self._filter = words.strip().casefold()
        self.update()

    def count(self) -> int:
        return len(self._lines)

    def key_at(self, index: int) -> str:
        return self._lines[index].key

    def index_of(self, key: str) -> int | None:
        return next(
            (
                n
                for n, line in enumerate(self._lines)
                if key in (line.key, line.key.partition("@")[0])
            ),
            None,
        )


class Arms(_StudyRows):
    def __init__(self, state: RunState) -> None:
        super().__init__(state, "Leaderboard", "leaderboard")

    def lines(self) -> list[_Line]:
        findings = self._state.results
        if findings.conclusions:
            return [
                _Line(
                    f"{r.arm}@{r.metric}",
                    (
                        r.arm,
                        r.metric,
                        text.score(r.mean),
                        interval(r),
                        "" if r.published is None else text.score(r.published),
                    ),
                )
                for r in findings.conclusions
            ]
        return [
            _Line(f"{arm}@{chart}", (arm, chart, text.score(points[-1].mean), "so far", ""))
            for chart, arms in findings.curves.items()
            for arm, points in arms.items()
        ]

    def heading(self, width: int) -> Text:
        return self._row(("arm", "metric", "mean", "95%", "published"), width, "")

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        cells = self._lines[index].cells
        return self._row(cells, width, _colour(self._state, cells[0]))

    def _row(self, cells: tuple[str, ...], width: int, colour: str) -> Text:
        arm, metric, mean, spread, published = cells
        names = min(max(map(len, _arms(self._state))), (width - 32) // 2)
        return Text.assemble(
            cell(arm, max(names, 3), colour),
            cell(metric, max(min(width - 32 - names, 26), 1)),
            cell(mean, 9, "bold", right=True),
            cell(spread, 9, "dim", right=True),
            cell(published, 9, right=True),
        )


class Seeds(_StudyRows):
    has_heading = False

    def __init__(self, state: RunState) -> None:
        super().__init__(state, "Family tree", "family")

    def lines(self) -> list[_Line]:
        state, findings = self._state, self._state.results
        assert state.study
        lines = []
        for name, members in state.candidates.groups.items():
            lines.append(_Line(f"@{name}", (name,)))
            lines += (_Line(each.id, ()) for each in members)
        for arm in _arms(state):
            result = next((each for each in findings.conclusions if each.arm == arm), None)
            latest = result or next(
                arms[arm][-1] for arms in findings.curves.values() if arm in arms
            )
            metric = latest.metric if isinstance(latest, events.Concluded) else latest.chart
            lines.append(_Line(f"{arm}@", (arm, f"{metric} {text.score(latest.mean)}")))
            if len(latest.values) == len(state.study.seeds):
                for n, (seed, value) in enumerate(
                    zip(state.study.seeds, latest.values, strict=True)
                ):
                    stem = "└─" if n == len(latest.values) - 1 else "├─"
                    owner = f"c{n}" if state.best else arm
                    lines.append(
                        _Line(f"{owner}@{seed}", (stem, f"seed {seed}", text.score(value)))
                    )
        return lines

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        match self._lines[index].cells:
            case (name,):
                return one_line(name, "bold")
            case (arm, words):
                return Text.assemble((f"● {arm}  ", f"bold {_colour(self._state, arm)}"), words)
            case (stem, seed, value):
                return Text.assemble(
                    (f"{stem} ", colours.muted), cell(seed, 9), cell(value, 10, right=True)
                )
        edit = self._state.candidates[self._lines[index].key]
        stem = "○ " if not edit.order.parents else "● " if edit.result else "├─ "
        return Text.assemble(
            cell(stem + edit.order.operator, 20 if width < 80 else 30, colours.accent),
            cell(f"{edit.score:.3g}×" if edit.score else verdict(edit, colours), 9, right=True),
            caption(edit, colours),
        )


class Charts(Plotted):
    def __init__(self, state: RunState) -> None:
        super().__init__()
        self._state, self._page = state, 0

    def next_axis(self) -> None:
        self._page += 1
        self.redraw()

    def draw(self, width: int, height: int) -> Text:
        findings = self._state.results
        if not findings.curves:
            return Text("The first measurements will appear here.", "dim")
        chart, arms = list(findings.curves.items())[self._page % len(findings.curves)]
        every = [point for points in arms.values() for point in points]
        ends = (min(point.x for point in every), max(point.x for point in every))
        references = findings.references.get(chart, {})
        series = [Series([(x, value) for x in ends], GREY) for value in references.values()]
        for arm in sorted(arms, key=lambda arm: arm == self.selected):
            points, colour = arms[arm], _colour(self._state, arm)
            if len(arms) <= _MOST_SPREADS or arm == (
                self.selected if self.selected in arms else next(iter(arms))
            ):
                series.append(
                    Series([(p.x, y) for p in points for y in (p.low, p.high)], colour, "·")
                )
            series.append(Series([(p.x, p.mean) for p in points], colour))
        lines = ", ".join(f"{name} {value:.4g}" for name, value in references.items())
        legend = Text.assemble(
            one_line(f"{chart} by {every[0].axis}  ", "bold"),
            ("· quartiles  " + f"── {lines}" * bool(lines), palette(self.app).muted),
        )
        legend.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join([legend, plot(series, width, height - 1)])
