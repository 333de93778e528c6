"""Defines the app's dialogs. Their text is given as `Text`, so that none is read as markup."""

from collections.abc import Callable
from typing import Generic, TypeVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from rsi_engine.util.errors import UsageError
from rsi_tui.rendering.text import safe

T = TypeVar("T")


class ConfirmDialog(ModalScreen[bool]):
    """Asks for a yes or a no. If the action cannot be undone, Enter alone means no."""

    BINDINGS = [Binding("y", "dismiss(True)"), Binding("n,escape", "dismiss(False)")]

    def __init__(self, question: str, verb: str, *, irreversible: bool = False) -> None:
        super().__init__()
        self._question = question
        self._verb = verb
        self._irreversible = irreversible

    def on_mount(self) -> None:
        self.query_one("#no" if self._irreversible else "#yes").focus()

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(safe(self._question))
            with Horizontal(classes="buttons"):
                yes = Button.error if self._irreversible else Button.success
                yield yes(f"{self._verb} (y)", id="yes")
                yield Button("Cancel (n)", id="no")

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.dismiss(pressed.button.id == "yes")


class InputDialog(ModalScreen[T | None], Generic[T]):
    """Asks for a line of text and returns it parsed. `parse` raises `UsageError` to refuse it."""

    BINDINGS = [Binding("escape", "dismiss(None)")]

    def __init__(self, question: str, parse: Callable[[str], T], value: str = "") -> None:
        super().__init__()
        self._question = question
        self._parse = parse
        self._value = value

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(safe(self._question))
            yield Input(self._value, max_length=4000)
            yield Static("Enter confirms, Esc cancels.", id="verdict")

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        try:
            self.dismiss(self._parse(submitted.value))
        except UsageError as error:
            self.query_one("#verdict", Static).update(Text.assemble("✗ ", safe(str(error))))


class HelpDialog(ModalScreen[None]):
    """Explains a screen's terms, and lists its keys."""

    BINDINGS = [
        Binding("escape,question_mark,q,enter", "dismiss(None)"),
        Binding("j", "scroll(1)"),
        Binding("k", "scroll(-1)"),
    ]

    def __init__(self, keys: dict[str, str], terms: dict[str, str]) -> None:
        super().__init__()
        self._sections = {"Terms": terms, "Keys": keys}

    def compose(self) -> ComposeResult:
        grid = Table.grid(padding=(0, 2))
        for title, entries in self._sections.items():
            if entries and grid.row_count:
                grid.add_row()
            if entries:
                grid.add_row(Text(title, "underline"))
            for name, meaning in entries.items():
                grid.add_row(Text(name, "bold"), Text(meaning))
        page = VerticalScroll(Static(grid), classes="dialog")
        page.border_subtitle = "↑ ↓ scroll · Esc closes"
        yield page

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
