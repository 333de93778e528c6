"""Defines the base class of the app's screens: help, filtering, messages and control of a run."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input

from rsi_engine.config.options import convert_known
from rsi_engine.config.spec import Budget
from rsi_engine.launching import launch
from rsi_engine.runs import commands
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError, UsageError
from rsi_tui.app.screens.dialogs import ConfirmDialog, HelpDialog, InputDialog
from rsi_tui.rendering.text import printable

_NAVIGATION_KEYS = {
    "↑ ↓ j k": "Move; g and G go to the ends",
    "Enter": "Open",
    "Ctrl+P": "Every action, and themes",
}
HELP_BINDING = Binding("question_mark", "help", "Help", tooltip="Show this help")
_KEY_NAMES = {"question_mark": "?", "slash": "/", "escape": "Esc"}


@dataclass
class RunChosen(Message):
    """Asks the app to show this run."""

    folder: RunFolder


class BaseScreen(Screen[None]):
    """Adds what all screens share. A binding with a tooltip is listed in help and the palette."""

    def listed_bindings(self) -> list[Binding]:
        bindings = (binding for binding in self.BINDINGS if isinstance(binding, Binding))
        return [each for each in bindings if each.tooltip and self.check_action(each.action, ())]

    def redraw_with_theme(self, redraw: Callable[[], object]) -> None:
        """Calls `redraw` whenever the theme changes, for text that has its colours built in."""
        self.app.theme_changed_signal.subscribe(self, lambda _: self.call_later(redraw))

    def terms(self) -> dict[str, str]:
        """Returns the terms on this screen that the help explains, each with its meaning."""
        return {}

    def action_help(self) -> None:
        listed = self.listed_bindings()
        keys = {b.key_display or _KEY_NAMES.get(b.key, b.key): b.tooltip for b in listed}
        self.app.push_screen(HelpDialog(keys | _NAVIGATION_KEYS, self.terms()))

    def action_filter(self) -> None:
        field = self.query_one("#filter", Input)
        field.display = True
        field.focus()

    def close_filter(self) -> bool:
        """Clears and hides the filter field, and returns whether it was open."""
        field = self.query_one("#filter", Input)
        was_shown = field.display
        field.display = False
        field.value = ""
        return was_shown

    def show_message(self, words: str) -> None:
        self.notify(printable(words), markup=False)

    def copy(self, text: str) -> None:
        """Puts text on the clipboard by OSC 52, which works over SSH but gives no answer."""
        self.app.copy_to_clipboard(text)
        self.show_message("Copied, if this terminal allows it.")

    @contextlib.contextmanager
    def showing_errors(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.notify(printable(str(error)), severity="error", timeout=15, markup=False)

    async def resume(
        self, folder: RunFolder, *, ask_budget: bool, options: dict[str, Any] | None = None
    ) -> bool:
        """Resumes a run, asking for more budget first if told to. Returns whether it goes on."""
        more: Budget | None = Budget()
        if ask_budget:
            prompt = "How much more? Use proposals, episodes, minutes or dollars."
            more = await self.app.push_screen_wait(InputDialog(prompt, _parse_budget, "2 minutes"))
        if more is not None:
            with self.showing_errors():
                return await launch.resume(folder, more, lambda *_: None, options=options)
        return False

    async def change_settings(self, folder: RunFolder, *, ask_budget: bool) -> None:
        from rsi_tui.options import change_flags

        prompt = "New settings, as flags such as --model NAME, --operators tune or --concurrency 4."
        options = await self.app.push_screen_wait(InputDialog(prompt, change_flags.parse, "--"))
        if options:
            self.show_message("Changing. Replies that are on their way are waited for.")
            await self.resume(folder, ask_budget=ask_budget, options=options)

    async def stop(self, folder: RunFolder, name: str) -> None:
        question = f"Stop {name}? Nothing is lost, and you can resume it later."
        if await self.app.push_screen_wait(ConfirmDialog(question, "Stop")):
            self.send_command(folder, commands.Stop())

    def send_command(self, folder: RunFolder, command: commands.Command) -> None:
        with self.showing_errors():
            inbox.send(folder, command)


def _parse_budget(typed: str) -> Budget:
    """Reads pairs of a number and a unit, as in `200 proposals, 2 dollars`."""
    words = typed.lower().replace(", ", " ").split()
    pairs = zip(words[::2], words[1::2], strict=False)
    given = {unit.removesuffix("s") + "s": amount for amount, unit in pairs}
    budget = Budget(**convert_known(Budget, given))  # This removes the units that it knows.
    if given or len(words) % 2 or not words:
        raise UsageError("Give a number and a unit: proposals, episodes, minutes or dollars.")
    return budget
