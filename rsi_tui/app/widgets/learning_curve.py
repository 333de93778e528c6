"""Shows a search's learning curve, and lets the user choose what it is drawn against."""

from rich.text import Text

from rsi_engine.config.space import Setting
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import has_only_trials, tuned_settings
from rsi_tui.app.widgets.plot_pane import PlotPane
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.search_curve import SearchCurve
from rsi_tui.rendering.settings import setting_plot
from rsi_tui.rendering.text import one_line

_AXES = ("proposals", "episodes", "minutes", "dollars")


class LearningCurve(PlotPane):
    """Marks the selected candidate on the curve of the whole search, or of one island or family."""

    def __init__(self, state: SearchState) -> None:
        super().__init__()
        self._state = state
        # Free operators make many proposals at no cost, and a few that take most of the work.
        counts_proposals = state.spec.models.proposers or has_only_trials(state)
        self._curve = SearchCurve(state, "proposals" if counts_proposals else "episodes")
        self._setting: Setting | None = None  # If set, the score is drawn against this.
        self.border_subtitle = self._curve.caption()

    def redraw(self) -> None:
        if self._setting is None:  # The score's unit is known only once the start has been scored.
            self.border_subtitle = self._curve.caption()
        super().redraw()

    def next_view(self) -> None:
        names = [name for name in _AXES if name != "dollars" or self._state.usage.total.dollars]
        views: list[str | Setting] = [*names, *tuned_settings(self._state)]
        following = views.index(self._setting or self._curve.axis) + 1
        self._show(views[following % len(views)])

    def show_setting(self, name: str) -> None:
        self._show(next(each for each in tuned_settings(self._state) if each.name == name))

    def _show(self, view: str | Setting) -> None:
        if isinstance(view, Setting):
            self._setting = view
            self.border_title = "Trials"
            better = "higher" if self._state.task.maximise else "lower"
            self.border_subtitle = one_line(f"by {view.name} · {better} is better")
        else:
            self._setting = None
            self.border_title = "Learning curve"
            self._curve.axis = view
        self.redraw()

    def next_group(self) -> None:
        names = [None, *self._state.candidates.groups]
        self._curve.group = names[(names.index(self._curve.group) + 1) % len(names)]
        self._show(self._curve.axis)

    def draw(self, width: int, height: int) -> Text:
        selected = self._state.candidates.get(self.selected.partition("@")[0])
        if self._setting:
            size = width, height
            return setting_plot(self._state, self._setting, size, palette(self.app), selected)
        return self._curve.draw(width, height, palette(self.app), selected)
