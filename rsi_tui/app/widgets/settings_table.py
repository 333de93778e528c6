"""Shows a run's settings, the most important first, with their start and their best values."""

import asyncio
from dataclasses import dataclass

from rich.text import Text
from textual import work
from textual.message import Message

from rsi_engine.analysis import parameters
from rsi_engine.analysis.parameters import SettingResult
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.tuned import tuned_settings
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.settings import by_importance, importance_bar, value_text
from rsi_tui.rendering.text import Palette, cell, one_line

_MAX_NAME = 24
_VALUE_WIDTH = 8
_BAR_WIDTH = 8
_SECONDS_BETWEEN_FITS = 3


class SettingsTable(RowList[SettingResult]):
    """Takes the family tree's place in a run whose candidates differ only in their settings."""

    @dataclass
    class Chosen(Message):
        """Says that the user wants to see the score against this setting."""

        name: str

    def __init__(self, state: SearchState) -> None:
        super().__init__("Hyperparameters", id="family")
        self.border_subtitle = "↑ ↓ plot the score against one"
        self._state = state
        self._importances: dict[str, float] = {}
        self._scores_fitted = 0
        self._is_fitting = False

    def update(self) -> None:
        self.rows = by_importance(parameters.with_importances(self._state, self._importances))
        self.rows_changed()
        if not self._is_fitting and self._scores_fitted != len(self._state.candidates.scored):
            self._is_fitting = True
            self._fit()

    @work
    async def _fit(self) -> None:
        """Works out the importances in a thread, since it can take half a second."""
        state = self._state
        self._scores_fitted = len(state.candidates.scored)
        arguments = tuned_settings(state), parameters.trials_of(state)
        self._importances = await asyncio.to_thread(parameters.importances_of, *arguments)
        self.update()
        await asyncio.sleep(_SECONDS_BETWEEN_FITS)
        self._is_fitting = False
        self.update()

    def select(self, key: str) -> None:
        """Ignores the candidate that is chosen in another pane, since no row is about one."""

    def key_of(self, row: SettingResult) -> str:
        return f"@{row.setting.name}"

    def on_row_list_highlighted(self, highlighted: RowList.Highlighted) -> None:
        self.post_message(self.Chosen(highlighted.key.removeprefix("@")))

    def action_open(self) -> None:
        self.action_move(0)

    def heading(self, width: int) -> Text:
        return self._row(*map(Text, ("setting", "start", "best", "importance", "values")))

    def draw(self, row: SettingResult, width: int, colours: Palette) -> Text:
        setting = row.setting
        return self._row(
            one_line(setting.name),
            value_text(setting.start),
            value_text(row.best) if self._state.best else Text(),
            importance_bar(row.importance, _BAR_WIDTH, colours),
            one_line(str(setting.domain), colours.muted),
        )

    def _row(self, name: Text, start: Text, best: Text, importance: Text, domain: Text) -> Text:
        longest = max(len("setting"), *(len(each.setting.name) for each in self.rows))
        return Text.assemble(
            cell(name, min(longest, _MAX_NAME)),
            cell(start, _VALUE_WIDTH, right=True),
            cell(best, _VALUE_WIDTH, right=True),
            " ",
            cell(importance, _BAR_WIDTH + len("100% ")),
            domain,
        )
