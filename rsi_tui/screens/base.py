"""What the screens share: help, the palette, a filter, and control of a run."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input

from rsi_engine.config.options import convert_known
from rsi_engine.config.spec import Budget
from rsi_engine.core import commands
from rsi_engine.runner import launch
from rsi_engine.storage import inbox
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError, UsageError
from rsi_tui.screens.dialogs import Ask, Confirm, Help
from rsi_tui.text import printable

_MOVING = {
    "↑ ↓ j k": "Move; g and G go to the ends",
    "Enter": "Open",
    "Ctrl+P": "Every action, and themes",
}
_KEY_NAMES = {"question_mark": "?", "slash": "/", "escape": "Esc"}


def read_budget(typed: str) -> Budget:
    """From words such as `5 minutes` or `200 proposals, 2 dollars`."""
    words = typed.lower().replace(", ", " ").split()
    given = {
        unit.removesuffix("s") + "s": n for n, unit in zip(words[::2], words[1::2], strict=False)
    }
    budget = Budget(**convert_known(Budget, given))
    if given or len(words) % 2 or not words:
        raise UsageError("Give a number and a unit: proposals, episodes, minutes or dollars.")
    return budget


@dataclass
class Chosen(Message):
    """A run to watch."""

    folder: RunFolder


class BaseScreen(Screen[None]):
    """A binding's tooltip is its line in the help and in the palette."""

    def actions(self) -> Iterator[Binding]:
        for binding in self.BINDINGS:
            if (
                isinstance(binding, Binding)
                and binding.tooltip
                and self.check_action(binding.action, ())
            ):
                yield binding

    def redraw_with_theme(self, redraw: Callable[[], object]) -> None:
        """For text that holds the theme's colours."""
        self.app.theme_changed_signal.subscribe(self, lambda _: self.call_later(redraw))

    def action_help(self) -> None:
        keys = {b.key_display or _KEY_NAMES.get(b.key, b.key): b.tooltip for b in self.actions()}
        self.app.push_screen(Help(keys | _MOVING))

    def action_filter(self) -> None:
        field = self.query_one("#filter", Input)
        field.display = True
        field.focus()

    def drop_filter(self) -> bool:
        field = self.query_one("#filter", Input)
        was_shown, field.display, field.value = field.display, False, ""
        return was_shown

    def say(self, words: str) -> None:
        self.notify(printable(words), markup=False)

    @contextlib.contextmanager
    def errors_shown(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.notify(printable(str(error)), severity="error", timeout=15, markup=False)

    async def resume(self, folder: RunFolder, *, with_more: bool) -> bool:
        more: Budget | None = Budget()
        if with_more:
            question = "How much more? Use proposals, episodes, minutes or dollars."
            more = await self.app.push_screen_wait(Ask(question, read_budget, "2 minutes"))
        if more is not None:
            with self.errors_shown():
                return await launch.resume(folder, more, lambda *_: None)
        return False

    async def stop(self, folder: RunFolder, name: str) -> None:
        question = f"Stop {name}? Nothing is lost, and you can resume it later."
        if await self.app.push_screen_wait(Confirm(question, "Stop")):
            self.steer(folder, commands.Stop())

    def steer(self, folder: RunFolder, command: commands.Command) -> None:
        with self.errors_shown():
            inbox.send(folder, command)
