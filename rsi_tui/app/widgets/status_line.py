"""Shows a run's status, progress, best scores and cost at the top of the run screen."""

from collections import Counter

from rich.text import Text
from textual.widget import Widget

from rsi_engine.storage.reader import RunReader
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import overview
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import one_line


class StatusLine(Widget):
    """Shows two lines about the run, with its verdict above and a controller's values below."""

    def __init__(self, reader: RunReader) -> None:
        super().__init__()
        self._reader, self._view = reader, view_of(reader.state)
        self.share_read = 1.0
        self._own_height = self.styles.height = 2 if reader.state.spec.controller == "mix" else 3

    def render(self) -> Text:
        reader, state, colours = self._reader, self._reader.state, palette(self.app)
        status = "paused" if reader.is_live and state.clock.paused else reader.status
        title = Text.assemble(colours.status(status), "  ", one_line(state.task.name, "bold", 40))
        heading = Text.assemble(title, "  ", one_line(self._view.setting(), colours.muted))
        if self.share_read < 1:
            reading = f"… Reading {state.id}: this is its first {self.share_read:.0%}."
            heading = Text(reading, colours.warn)
        share, words = overview.progress(state, is_live=reader.is_live)
        width = self.content_size.width
        bar = overview.progress_bar(share, 20 if width >= 100 else 8, colours)
        work = self._work_in_flight() if reader.is_live else self._resume_hint()
        progress = Text.assemble(bar, words, "  ", (work, colours.accent))
        if reader.is_live and state.engine.trouble:
            progress = one_line(f"! {state.engine.trouble}", f"bold {colours.warn}")
        cost = Text(self._view.cost() if state.spec.models.names else "", colours.muted)
        lines = (
            _left_and_right(heading, overview.best_scores(state, colours), width),
            _left_and_right(progress, cost, width),
            self._view.controller_values(colours),
        )
        headline = self._view.headline(colours, is_live=reader.is_live)
        wrapped = list(headline.wrap(self.app.console, max(width, 20))) if headline else []
        self.styles.height = self._own_height + len(wrapped)
        return Text("\n", no_wrap=True).join([*wrapped, *lines])

    def _resume_hint(self) -> str:
        if self._reader.status != "finished":
            return "r resumes"
        return "r adds budget" if self._view.has_budget else ""

    def _work_in_flight(self) -> str:
        stages = Counter(
            "repair" if each.problem else "scoring" if each.code else each.order.operator
            for each in self._reader.state.candidates.pending.values()
        )
        return " ".join(f"{name}×{count}" for name, count in sorted(stages.items()))


def _left_and_right(left: Text, right: Text, width: int) -> Text:
    left.truncate(max(width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
    return Text.assemble(left, " ", right)
