"""The Textual app: the picker, the form for a new run, or one run."""

import functools
from collections.abc import Iterable
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from rsi_engine.storage.run_folder import RunFolder
from rsi_tui.screens.base import BaseScreen, Chosen
from rsi_tui.screens.picker import PickerScreen
from rsi_tui.screens.run import RunScreen


class RsiApp(App[None]):
    TITLE = "rsi-tui"
    CSS_PATH = "app.tcss"
    BINDINGS = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, folder: RunFolder | None = None) -> None:
        super().__init__()
        self.watched = folder
        """The run on screen, which the command line sums up on the way out."""

    def on_mount(self) -> None:
        self.push_screen(RunScreen(self.watched) if self.watched else PickerScreen())

    def on_chosen(self, chosen: Chosen) -> None:
        self.watched = chosen.folder
        self.switch_screen(RunScreen(chosen.folder))

    def action_pick(self) -> None:
        self.watched = None
        self.switch_screen(PickerScreen())

    def action_new_run(self) -> None:
        from rsi_tui.screens.new_run import NewRunScreen  # With every command's flags.

        self.switch_screen(NewRunScreen())

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, BaseScreen):
            for binding in screen.actions():
                act = functools.partial(self.run_action, binding.action, screen)
                yield SystemCommand(binding.description, binding.tooltip, act)
        general = super().get_system_commands(screen)
        yield from (command for command in general if command.title in ("Theme", "Screenshot"))
