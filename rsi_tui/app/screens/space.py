"""Lets the user review and change what a run will tune, before it starts."""

import functools

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Static

from rsi_engine.launching.saved_params import save_params
from rsi_engine.launching.space_review import Offer, SpaceReview
from rsi_engine.util.words import counted
from rsi_tui.app.screens.base import HELP_BINDING, BaseScreen
from rsi_tui.app.screens.dialogs import InputDialog
from rsi_tui.app.widgets.row_list import RowList
from rsi_tui.rendering.settings import value_text
from rsi_tui.rendering.text import Palette, cell, one_line, short_path

_MAX_NAME = 28
_MAX_PATH = 18
_VALUE_WIDTH = 9
_FORMS = "a range, such as 2..12 or 1e-5..1e-1:log, or choices, such as rbf,linear"


class _Offers(RowList[Offer]):
    """Lists the settings, with a tick beside each that will be tuned."""

    BINDINGS = [Binding("enter", "open", "Values")]

    def __init__(self, offers: list[Offer]) -> None:
        super().__init__("Settings", id="offers")
        self.rows = offers
        self._name_width = min(max(len("setting"), *(len(each.name) for each in offers)), _MAX_NAME)
        self._path_width = min(max(len("file"), *(len(each.path) for each in offers)), _MAX_PATH)

    def on_mount(self) -> None:
        self.update()

    def update(self) -> None:
        self.border_subtitle = f"{sum(each.is_tuned for each in self.rows)} of {len(self.rows)}"
        self.rows_changed()

    @property
    def offer(self) -> Offer:
        return self.rows[self._cursor]

    def key_of(self, row: Offer) -> str:
        return row.name

    def heading(self, width: int) -> Text:
        return self._row(*map(Text, ("", "setting", "file", "now", "values to try")))

    def draw(self, row: Offer, width: int, colours: Palette) -> Text:
        line = self._row(
            Text("✓", colours.good) if row.is_tuned else Text("·"),
            one_line(row.name),
            one_line(row.path),
            value_text(row.start),
            one_line(str(row.domain or "Enter gives them")),
        )
        if not row.is_tuned:
            line.stylize(colours.muted)
        return line

    def _row(self, tick: Text, name: Text, path: Text, start: Text, domain: Text) -> Text:
        return Text.assemble(
            cell(tick, 1),
            cell(name, self._name_width),
            cell(path, self._path_width),
            cell(start, _VALUE_WIDTH, right=True),
            " ",
            domain,
        )


class SpaceScreen(BaseScreen):
    """Sets `params` to the space that the user accepts, and leaves it None if they go back."""

    BINDINGS = [
        Binding("space", "tick", "Tune or not", tooltip="Tune this setting, or leave it alone"),
        Binding("u", "use", "Use", tooltip="Put these settings in the form"),
        Binding("s", "save", "Save to rsi.toml", tooltip="Use them, and save them for later runs"),
        Binding("escape", "dismiss", "Cancel", key_display="esc", tooltip="Back, with no change"),
        HELP_BINDING,
    ]

    def __init__(self, review: SpaceReview) -> None:
        super().__init__()
        self.params: list[str] | None = None
        self._review = review
        self._offers = _Offers(review.offers)

    def compose(self) -> ComposeResult:
        about = "  tick those of the method, and none of the measurement"
        yield Static(Text.assemble(("What to tune", "bold"), (about, "dim")), id="heading")
        yield self._offers
        yield Footer(compact=True, show_command_palette=False)

    def action_tick(self) -> None:
        offer = self._offers.offer
        if offer.domain is None:
            self._ask_for_values(offer)
            return
        offer.is_tuned = not offer.is_tuned
        self._offers.update()

    def on_row_list_opened(self) -> None:
        self._ask_for_values(self._offers.offer)

    @work
    async def _ask_for_values(self, offer: Offer) -> None:
        parse = functools.partial(self._review.checked_domain, offer)
        dialog = InputDialog(f"Give {offer.name} {_FORMS}.", parse, str(offer.domain or ""))
        domain = await self.app.push_screen_wait(dialog)
        if domain:
            offer.domain = domain
            offer.is_tuned = True
            self._offers.update()

    def action_use(self) -> None:
        with self.showing_errors():
            self.params = self._review.params()
            self.dismiss()

    def action_save(self) -> None:
        with self.showing_errors():
            params = self._review.params()
            path = save_params(self._review.root, params)
            self.show_message(f"Saved {counted(len(params), 'setting')} to {short_path(path)}.")
            self.action_use()
