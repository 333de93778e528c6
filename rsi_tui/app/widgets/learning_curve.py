"""Shows a search's learning curve, and lets the user choose what it is drawn against."""

from rich.text import Text

from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.app.widgets.plot_pane import PlotPane
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.search_curve import SearchCurve

_AXES = ("proposals", "episodes", "minutes", "dollars")


class LearningCurve(PlotPane):
    """Marks the selected candidate on the curve of the whole search, or of one island or family."""

    def __init__(self, state: SearchState) -> None:
        super().__init__()
        self._state, self._curve = state, SearchCurve(state)
        self.border_subtitle = self._curve.caption()

    def next_view(self) -> None:
        names = [name for name in _AXES if name != "dollars" or self._state.usage.total.dollars]
        self._curve.axis = names[(names.index(self._curve.axis) + 1) % len(names)]
        self.border_subtitle = self._curve.caption()
        self.redraw()

    def next_group(self) -> None:
        names = [None, *self._state.candidates.groups]
        self._curve.group = names[(names.index(self._curve.group) + 1) % len(names)]
        self.border_subtitle = self._curve.caption()
        self.redraw()

    def draw(self, width: int, height: int) -> Text:
        selected = self._state.candidates.get(self.selected.partition("@")[0])
        return self._curve.draw(width, height, palette(self.app), selected)
