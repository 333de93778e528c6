"""Defines the base class of the panes that show a plot."""

from rich.text import Text
from textual.geometry import Size
from textual.timer import Timer
from textual.widget import Widget

_UPDATE_DELAY_SECONDS = 2.0
_SELECT_DELAY_SECONDS = 0.3


class PlotPane(Widget, can_focus=True):
    """Caches the plot that a subclass draws. Plotting is slow, so changes wait to be drawn."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(id="curve", classes="pane")
        self.border_title = "Learning curve"
        self.selected = ""
        self._cache: tuple[tuple[Size, str], Text] | None = None
        self._timer: Timer | None = None

    def draw(self, width: int, height: int) -> Text:
        raise NotImplementedError

    def render(self) -> Text:
        cache_key = (self.content_size, self.app.theme)
        if self._cache is None or self._cache[0] != cache_key:
            self._cache = cache_key, self.draw(*self.content_size)
        return self._cache[1]

    def update(self) -> None:
        self._timer = self._timer or self.set_timer(_UPDATE_DELAY_SECONDS, self.redraw)

    def select(self, key: str) -> None:
        self.selected = key
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(_SELECT_DELAY_SECONDS, self.redraw)

    def redraw(self) -> None:
        self._cache = self._timer = None
        self.refresh()
