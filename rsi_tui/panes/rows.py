"""A list with a cursor that draws only the rows on screen."""

from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rsi_tui.panes import palette
from rsi_tui.text import Palette


class Rows(ScrollView, can_focus=True):
    """The cursor is a row's key, not its place, so it stays on its row when others move."""

    BINDINGS = [
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home,g", "move(-1000000000)", "First", show=False),
        Binding("end,G", "move(1000000000)", "Last", show=False),
        Binding("enter", "open", "Open"),
    ]
    COMPONENT_CLASSES = {"rows--cursor", "rows--heading"}
    ALLOW_SELECT = False
    has_heading = True
    empty = ""
    """What to say when there are no rows."""

    @dataclass
    class Highlighted(Message):
        key: str

    @dataclass
    class Opened(Message):
        key: str

    def __init__(self, title: str, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.border_title = title
        self.cursor_key: str | None = None
        self._cursor = 0
        self._drawn: dict[tuple[int, int, str], Strip] = {}

    def count(self) -> int:
        raise NotImplementedError

    def key_at(self, index: int) -> str:
        raise NotImplementedError

    def index_of(self, key: str) -> int | None:
        raise NotImplementedError

    def draw(self, index: int, width: int, colours: Palette) -> Text:
        raise NotImplementedError

    def heading(self, width: int) -> Text:
        return Text()

    @property
    def current(self) -> str | None:
        return self.key_at(self._cursor) if self.count() else None

    def rows_changed(self) -> None:
        self._drawn.clear()
        was_on_screen = 0 <= self._cursor - self.scroll_offset.y < self._page
        found = self.index_of(self.cursor_key) if self.cursor_key else None
        self._cursor = max(0, min(self._cursor if found is None else found, self.count() - 1))
        self.virtual_size = Size(1, self.count() + self.has_heading)
        if was_on_screen:
            self._keep_cursor_in_view()
        self.refresh()

    def select(self, key: str) -> None:
        self.cursor_key = key
        self.rows_changed()
        self._keep_cursor_in_view()

    def on_resize(self) -> None:
        self._keep_cursor_in_view()

    def watch_show_vertical_scrollbar(self) -> None:
        """Textual moves the bar only while it is shown, so it missed any scroll before."""
        self.call_after_refresh(lambda: setattr(self.vertical_scrollbar, "position", self.scroll_y))

    def action_move(self, step: int) -> None:
        if self.count():
            self._cursor = max(0, min(self._cursor + step, self.count() - 1))
            self.cursor_key = self.key_at(self._cursor)
            self._keep_cursor_in_view()
            self.refresh()
            self.post_message(self.Highlighted(self.cursor_key))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._page)

    def action_open(self) -> None:
        if key := self.current:
            self.post_message(self.Opened(key))

    def on_click(self, click: events.Click) -> None:
        spot = click.get_content_offset(self)
        if spot and 0 <= (row := spot.y - self.has_heading) < self.count() - self.scroll_offset.y:
            self.action_move(self.scroll_offset.y + row - self._cursor)
            if click.chain == 2:
                self.action_open()

    def render_line(self, y: int) -> Strip:
        width, style = self.scrollable_content_region.width, self.rich_style
        index = self.scroll_offset.y + y - self.has_heading
        if not self.count():
            lines = Text(self.empty, "dim").wrap(self.app.console, max(width, 1))
            strip = self._strip(lines[y] if y < len(lines) else Text(), width)
        elif self.has_heading and y == 0:
            strip = self._strip(self.heading(width), width)
            style = self.get_component_rich_style("rows--heading")
        elif index >= self.count():
            strip = Strip.blank(width)
        else:
            if (look := (index, width, self.app.theme)) not in self._drawn:
                self._drawn[look] = self._strip(self.draw(index, width, palette(self.app)), width)
            strip = self._drawn[look]
            if index == self._cursor:
                style = self.get_component_rich_style("rows--cursor")
                style += Style(reverse=True) if self.app.no_color else None
        return strip.apply_style(style)

    def _strip(self, line: Text, width: int) -> Strip:
        line = Text.assemble(line)  # So that its own style becomes a span, and is drawn.
        line.truncate(width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console))

    @property
    def _page(self) -> int:
        return max(1, self.scrollable_content_region.height - self.has_heading)

    def _keep_cursor_in_view(self) -> None:
        top = max(min(self.scroll_offset.y, self._cursor), self._cursor - self._page + 1)
        if top != self.scroll_offset.y and self.size.height:
            self.scroll_to(y=top, animate=False, force=True, immediate=True)
