"""Defines the scrolling list with a cursor on which the app's tables and trees are built."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.text import Palette

Row = TypeVar("Row")


class RowList(ScrollView, Generic[Row], can_focus=True):
    """Shows `rows`, which a subclass draws on demand, so its cost does not grow with them.

    The cursor follows a row's key and not its index, so it stays on its row when others move.
    """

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
    has_heading = has_cursor = True
    empty_message = ""

    @dataclass
    class Highlighted(Message):
        """Says that the user moved the cursor to a row about this subject."""

        subject: str
        key: str

    @dataclass
    class Opened(Message):
        """Says that the user pressed Enter on, or double-clicked, a row about this subject."""

        subject: str

    def __init__(self, title: str, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.border_title = title
        self.rows: list[Row] = []
        self.cursor_key: str | None = None
        self._cursor = 0
        self._row_cache: dict[tuple[int, int, str], Strip] = {}

    def key_of(self, row: Row) -> str:
        raise NotImplementedError

    def index_of(self, key: str) -> int | None:
        last_first = reversed(range(len(self.rows)))
        return next((n for n in last_first if self.key_of(self.rows[n]) == key), None)

    def draw(self, row: Row, width: int, colours: Palette) -> Text:
        raise NotImplementedError

    def heading(self, width: int) -> Text:
        return Text()

    @property
    def current(self) -> str | None:
        return self.key_of(self.rows[self._cursor]) if self.rows else None

    @property
    def subject(self) -> str:
        """Names the candidate or arm under the cursor, if any. A key may add `@` and a suffix."""
        return (self.current or "").partition("@")[0]

    def follow_best(self) -> None:
        """Moves the cursor to the run's best candidate, in a list that follows it."""

    def rows_changed(self) -> None:
        self._row_cache.clear()
        was_on_screen = 0 <= self._cursor - self.scroll_offset.y < self._page_size
        found = self.index_of(self.cursor_key) if self.cursor_key else None
        self._cursor = max(0, min(self._cursor if found is None else found, len(self.rows) - 1))
        self.virtual_size = Size(1, len(self.rows) + self.has_heading)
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
        """Positions a scrollbar that has just appeared, since Textual moves only a visible one."""
        self.call_after_refresh(lambda: setattr(self.vertical_scrollbar, "position", self.scroll_y))

    def action_move(self, step: int) -> None:
        if self.rows:
            self._cursor = max(0, min(self._cursor + step, len(self.rows) - 1))
            self.cursor_key = self.current
            self._keep_cursor_in_view()
            self.refresh()
            self.post_message(self.Highlighted(self.subject, self.current or ""))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._page_size)

    def action_open(self) -> None:
        if self.rows:
            self.post_message(self.Opened(self.subject))

    def on_click(self, click: events.Click) -> None:
        offset = click.get_content_offset(self)
        if offset is None:
            return
        row = offset.y - self.has_heading
        if 0 <= row < len(self.rows) - self.scroll_offset.y:
            self.action_move(self.scroll_offset.y + row - self._cursor)
            if click.chain == 2:
                self.action_open()

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        style = self.rich_style
        index = self.scroll_offset.y + y - self.has_heading
        if not self.rows:
            lines = Text(self.empty_message, "dim").wrap(self.app.console, max(width, 1))
            strip = self._strip(lines[y] if y < len(lines) else Text(), width)
        elif self.has_heading and y == 0:
            strip = self._strip(self.heading(width), width)
            style = self.get_component_rich_style("rows--heading")
        elif index >= len(self.rows):
            strip = Strip.blank(width)
        else:
            cache_key = (index, width, self.app.theme)
            if cache_key not in self._row_cache:
                line = self.draw(self.rows[index], width, palette(self.app))
                self._row_cache[cache_key] = self._strip(line, width)
            strip = self._row_cache[cache_key]
            if index == self._cursor and self.has_cursor:
                style = self.get_component_rich_style("rows--cursor")
                style += Style(reverse=True) if self.app.no_color else None
        return strip.apply_style(style)

    def _strip(self, line: Text, width: int) -> Strip:
        line = Text.assemble(line)  # So that its own style becomes a span, and is drawn.
        line.truncate(width, overflow="ellipsis", pad=True)
        return Strip(line.render(self.app.console))

    @property
    def _page_size(self) -> int:
        return max(1, self.scrollable_content_region.height - self.has_heading)

    def _keep_cursor_in_view(self) -> None:
        top = max(min(self.scroll_offset.y, self._cursor), self._cursor - self._page_size + 1)
        if top != self.scroll_offset.y and self.size.height:
            self.scroll_to(y=top, animate=False, force=True, immediate=True)
