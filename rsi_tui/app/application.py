"""Defines the Textual app, which switches between the picker, the new-run form and a run."""

import functools
from collections.abc import Iterable
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.screens.base import BaseScreen, RunChosen
from rsi_tui.app.screens.picker import PickerScreen


class RsiApp(App[None]):
    """Opens on the given run, or on the run picker if none is given."""

    TITLE = "rsi-tui"
    CSS_PATH = "styles.tcss"
    BINDINGS = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, folder: RunFolder | None = None) -> None:
        super().__init__()
        self.watched = folder  # The run on screen. Its result is printed when the app closes.

    def on_mount(self) -> None:
        self.push_screen(_run_screen(self.watched) if self.watched else PickerScreen())

    def on_run_chosen(self, chosen: RunChosen) -> None:
        self.watched = chosen.folder
        self.switch_screen(_run_screen(chosen.folder))

    def action_pick(self) -> None:
        self.watched = None
        self.switch_screen(PickerScreen())

    def action_new_run(self) -> None:
        from rsi_tui.app.screens.new_run import NewRunScreen  # Imported late: it is slow to load.

        self.switch_screen(NewRunScreen())

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, BaseScreen):
            for binding in screen.listed_bindings():
                callback = functools.partial(self.run_action, binding.action, screen)
                yield SystemCommand(binding.description, binding.tooltip, callback)
        general = super().get_system_commands(screen)
        yield from (command for command in general if command.title in ("Theme", "Screenshot"))


def _run_screen(folder: RunFolder) -> BaseScreen:
    from rsi_tui.app.screens.run import RunScreen  # Imported late, so that the picker opens sooner.

    return RunScreen(folder)
