"""Adapts Textual's `TabbedContent` for screens that turn their pages with their own keys."""

from textual.widgets import TabbedContent, TabPane, Tabs


class Pages(TabbedContent):
    """Shows one page at a time. Its tabs never take the focus, so keys always go to the page."""

    def on_mount(self) -> None:
        self.query_one(Tabs).can_focus = False
        self.disable_messages(TabPane.Focused)  # A late focus message would turn the page back.

    def turn(self, step: int) -> None:
        ids = [str(page.id) for page in self.query(TabPane)]
        self.active = ids[(ids.index(self.active) + step) % len(ids)]
