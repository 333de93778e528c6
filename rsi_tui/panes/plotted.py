"""A pane that holds a plot. Plots are slow, so one is drawn again only after a short wait."""

from rich.text import Text
from textual.geometry import Size
from textual.timer import Timer
from textual.widget import Widget

_AFTER_NEWS_SECONDS, _AFTER_A_KEY_SECONDS = 2.0, 0.3


class Plotted(Widget, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(id="curve", classes="pane")
        self.border_title = "Learning curve"
        self.selected = ""
        self._drawn: tuple[tuple[Size, str], Text] | None = None
        self._due: Timer | None = None

    def draw(self, width: int, height: int) -> Text:
        raise NotImplementedError

    def render(self) -> Text:
        look = (self.content_size, self.app.theme)
        if self._drawn is None or self._drawn[0] != look:
            self._drawn = look, self.draw(*self.content_size)
        return self._drawn[1]

    def update(self) -> None:
        self._due = self._due or self.set_timer(_AFTER_NEWS_SECONDS, self.redraw)

    def select(self, key: str) -> None:
        self.selected = key
        if self._due:
            self._due.stop()
        self._due = self.set_timer(_AFTER_A_KEY_SECONDS, self.redraw)

    def redraw(self) -> None:
        self._drawn = self._due = None
        self.refresh()
