"""The lines at the top of the run screen."""

from collections import Counter

from rich.text import Text
from textual.widget import Widget

from rsi_engine.core.state import RunState
from rsi_engine.storage.reader import RunReader
from rsi_tui import overview
from rsi_tui.narration import setting
from rsi_tui.panes import palette
from rsi_tui.text import Palette, one_line


class StatusLine(Widget):
    def __init__(self, reader: RunReader) -> None:
        super().__init__()
        self._reader = reader
        self.share_read = 1.0
        self.styles.height = 2 if reader.state.spec.controller == "mix" else 3

    def render(self) -> Text:
        reader, state, colours = self._reader, self._reader.state, palette(self.app)
        status = "paused" if reader.is_live and state.clock.paused else reader.status
        what = one_line(" · ".join(setting(state)), colours.muted)
        title = Text.assemble(colours.status(status), "  ", one_line(state.task.name, "bold", 40))
        share, words = overview.progress(state, is_live=reader.is_live)
        width = self.content_size.width
        meter = overview.bar(share, 20 if width >= 100 else 8, colours)
        cost = Text(overview.cost(state), colours.muted) if state.spec.models.names else Text()
        doing = Text.assemble(meter, words, "  ", (self._work(), colours.accent))
        if reader.is_live and state.engine.trouble:
            doing = one_line(f"! {state.engine.trouble}", f"bold {colours.warn}")
        heading = Text.assemble(title, "  ", what)
        if self.share_read < 1:
            heading = Text(
                f"… Reading {state.id}: this is its first {self.share_read:.0%}.", colours.warn
            )
        lines = (
            _spread(heading, overview.scores(state, colours), width),
            _spread(doing, cost, width),
            _choice(state, colours),
        )
        return Text("\n", no_wrap=True).join(lines)

    def _work(self) -> str:
        reader = self._reader
        if not reader.is_live:
            return (
                "r resumes"
                if reader.status != "finished"
                else ""
                if reader.state.study
                else "r adds budget"
            )
        doing = Counter(
            "repair" if each.problem else "scoring" if each.code else each.order.operator
            for each in reader.state.candidates.pending.values()
        )
        return " ".join(f"{name}×{count}" for name, count in sorted(doing.items()))


def _choice(state: RunState, colours: Palette) -> Text:
    """The controller's latest, and what it thought each operator worth."""
    if (order := state.last_choice) is None:
        return Text()
    line = Text("Q-values " if state.spec.controller == "dqn" else "UCB values ", colours.muted)
    values = {name: f"{value:.3f}" for name, value in order.values.items()}
    for name, value in (values | {order.operator: values.get(order.operator, "on trial")}).items():
        is_chosen = name == order.operator
        style = f"bold {colours.accent}" if is_chosen else ""
        line.append(f" {'▸' if is_chosen else ' '}{name} {value} ", style)
    return line


def _spread(left: Text, right: Text, width: int) -> Text:
    left.truncate(max(width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
    return Text.assemble(left, " ", right)
