"""Shows a run's status, headline, progress and cost at the top of the run screen."""

from collections import Counter

from rich.text import Text
from textual.widget import Widget

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import estimates, headline, overview, text
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import Palette, one_line

_WIDE = 110


class StatusLine(Widget):
    """Shows what the run is, what a search has gained, and how much of the budget is left."""

    def __init__(self, reader: RunReader) -> None:
        super().__init__()
        self._reader = reader
        self._view = view_of(reader.state)
        self.share_read = 1.0
        self.styles.height = 3 if isinstance(reader.state, SearchState) else 2

    def render(self) -> Text:
        state = self._reader.state
        colours = palette(self.app)
        width = max(self.content_size.width, 20)
        lines: list[Text] = []
        if isinstance(state, SearchState):
            gain = headline.headline(state, colours, is_live=self._reader.is_live)
            lines += gain.wrap(self.app.console, width)
        lines.append(_left_and_right(self._heading(colours), self._scores(colours), width))
        lines.append(_left_and_right(self._progress(colours, width), self._cost(colours), width))
        # On a narrow screen, the pane that has the controller's choice is hidden.
        if isinstance(state, SearchState) and self.screen.has_class("-narrow"):
            lines += filter(None, [headline.controller_choice(state, colours)])
        self.styles.height = len(lines)
        return Text("\n", no_wrap=True).join(lines)

    def _heading(self, colours: Palette) -> Text:
        reader = self._reader
        state = reader.state
        if self.share_read < 1:
            reading = f"… Reading {state.id}: this is its first {self.share_read:.0%}."
            return Text(reading, colours.warn)
        status = "paused" if reader.is_live and state.clock.paused else reader.status
        name = one_line(state.task.name, "bold", 40)
        setting = one_line(self._view.setting(), colours.muted)
        return Text("  ").join([colours.status(status), name, setting])

    def _scores(self, colours: Palette) -> Text:
        """Gives a search's held-out score, of the latest leader that has one, or a study's mean."""
        state = self._reader.state
        if not isinstance(state, SearchState):
            return overview.best_scores(state, colours)
        measured = state.best_heldout or next(reversed(state.leaders.heldout.values()), None)
        if measured is None or state.verdict:  # The result has it, beside what to compare it with.
            return Text()
        whose = "" if measured is state.best_heldout else f" ({measured.candidate})"
        score = estimates.mean_text(measured, state)
        return Text.assemble(("held-out ", colours.muted), (score, "bold"), (whose, colours.muted))

    def _cost(self, colours: Palette) -> Text:
        state = self._reader.state
        used = state.usage.total
        if used.calls and self.content_size.width >= _WIDE:
            return Text(self._view.cost(), colours.muted)
        if used.calls and not state.budget.dollars:  # Under a cap, the progress has it.
            return Text(text.dollars(used.known_dollars), colours.muted)
        return Text()

    def _progress(self, colours: Palette, width: int) -> Text:
        reader = self._reader
        state = self._reader.state
        if reader.is_live and state.engine.trouble:
            return one_line(f"! {state.engine.trouble}", f"bold {colours.warn}")
        share, words = overview.progress(state, is_live=reader.is_live)
        bar = overview.progress_bar(share, 20 if width >= _WIDE else 8, colours)
        work = self._work_in_flight() if reader.is_live else self._resume_hint()
        return Text.assemble(bar, words, "  ", (work, colours.accent))

    def _resume_hint(self) -> str:
        return "w shows the result" if self._reader.status == "finished" else "r resumes"

    def _work_in_flight(self) -> str:
        state = self._reader.state
        if isinstance(state, SearchState) and (stage := headline.stage(state)):
            return stage
        stages = Counter(map(_stage_of, state.candidates.pending.values()))
        return " ".join(f"{name}×{count}" for name, count in sorted(stages.items()))


def _stage_of(candidate: Candidate) -> str:
    if candidate.problem:
        return "repair"
    return "scoring" if candidate.code else candidate.order.operator


def _left_and_right(left: Text, right: Text, width: int) -> Text:
    """Puts two texts at the ends of a line. The right one gives way if both do not fit."""
    if left.cell_len + 1 + right.cell_len > width:
        left.truncate(width, overflow="ellipsis")
        return left
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)
