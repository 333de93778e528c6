"""Shows a run's status, headline, progress and cost at the top of the run screen."""

from collections import Counter

from rich.text import Text
from textual.widget import Widget

from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import headline, overview, text
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import Palette, one_line

_WIDE = 110


class StatusLine(Widget):
    """Shows what the run is, what a search has gained, and how much of the budget is left."""

    def __init__(self, reader: RunReader) -> None:
        super().__init__()
        self._reader, self._view = reader, view_of(reader.state)
        self.share_read = 1.0
        self.styles.height = 3 if isinstance(reader.state, SearchState) else 2

    def render(self) -> Text:
        reader, state, colours = self._reader, self._reader.state, palette(self.app)
        width, gain = max(self.content_size.width, 20), []
        status = "paused" if reader.is_live and state.clock.paused else reader.status
        title = Text.assemble(colours.status(status), "  ", one_line(state.task.name, "bold", 40))
        heading = Text.assemble(title, "  ", one_line(self._view.setting(), colours.muted))
        if self.share_read < 1:
            reading = f"… Reading {state.id}: this is its first {self.share_read:.0%}."
            heading = Text(reading, colours.warn)
        scores = overview.best_scores(state, colours)
        if isinstance(state, SearchState):
            line = headline.headline(state, colours, is_live=reader.is_live)
            gain, scores = list(line.wrap(self.app.console, width)), self._heldout(colours)
        used, cost = state.usage.total, Text("", colours.muted)
        if used.calls and width >= _WIDE:
            cost.append(self._view.cost())
        elif used.calls and not state.budget.dollars:  # Under a cap, the progress has it.
            cost.append(text.dollars(used.known_dollars))
        progress = _left_and_right(self._progress(colours, width), cost, width)
        lines = [*gain, _left_and_right(heading, scores, width), progress]
        if isinstance(state, SearchState) and self.screen.has_class(
            "-narrow"
        ):  # No Now pane shows.
            lines += filter(None, [headline.controller_choice(state, colours)])
        self.styles.height = len(lines)
        return Text("\n", no_wrap=True).join(lines)

    def _heldout(self, colours: Palette) -> Text:
        """Gives the held-out score of the latest leader that has one."""
        state = self._reader.state
        latest = reversed(state.leaders.heldout.values())
        if (measured := state.best_heldout or next(latest, None)) is None:
            return Text()
        whose = "" if measured is state.best_heldout else f" ({measured.candidate})"
        score = "fails" if measured.error else text.score(measured.score)
        return Text.assemble(("held-out ", colours.muted), (score, "bold"), (whose, colours.muted))

    def _progress(self, colours: Palette, width: int) -> Text:
        reader, state = self._reader, self._reader.state
        if reader.is_live and state.engine.trouble:
            return one_line(f"! {state.engine.trouble}", f"bold {colours.warn}")
        share, words = overview.progress(state, is_live=reader.is_live)
        bar = overview.progress_bar(share, 20 if width >= _WIDE else 8, colours)
        work = self._work_in_flight() if reader.is_live else self._resume_hint()
        return Text.assemble(bar, words, "  ", (work, colours.accent))

    def _resume_hint(self) -> str:
        if self._reader.status != "finished":
            return "r resumes"
        if self._reader.state.task.change:
            return "w shows the result"
        return "w shows the result, r adds budget" if self._view.has_budget else ""

    def _work_in_flight(self) -> str:
        state = self._reader.state
        if isinstance(state, SearchState) and (stage := headline.stage(state)):
            return stage
        stages = Counter(
            "repair" if each.problem else "scoring" if each.code else each.order.operator
            for each in state.candidates.pending.values()
        )
        return " ".join(f"{name}×{count}" for name, count in sorted(stages.items()))


def _left_and_right(left: Text, right: Text, width: int) -> Text:
    left.truncate(max(width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
    return Text.assemble(left, " ", right)
