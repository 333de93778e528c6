"""A form for a new run. It builds a command line, and checks that as the command would."""

import asyncio
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Footer, Input, Label, Select, Static, Tab, Tabs

from rsi_engine.config.labs import LABS
from rsi_engine.config.options import Option, options_of
from rsi_engine.config.spec import Budget, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.training import AlgorithmChoice, DQNSettings
from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_engine.runner import doctor, launch
from rsi_engine.runner.options import Methods
from rsi_engine.tasks import builtin
from rsi_engine.util.errors import RunError, UsageError
from rsi_tui.cli.planning import plan_of
from rsi_tui.panes import palette
from rsi_tui.screens.base import BaseScreen, Chosen
from rsi_tui.text import one_line

_TYPING_SECONDS = 0.15


class _Kind(NamedTuple):
    title: str
    subject: str
    first: str
    known: dict[str, str]
    """Subjects to suggest, each with a line about it."""
    options: list[Option]


def _options(keys: str) -> list[Option]:
    owners = (Methods, Spec, Budget, Models, AlgorithmChoice, Study, DQNSettings)
    every = {option.key: option for owner in owners for option in options_of(owner)}
    return [every[key] for key in keys.split()]


_TASKS = {entry.name: entry.summary for entry in builtin.catalog()}
_KINDS = {
    "run": _Kind(
        "Evolve", "Task", "Acrobot-v1", _TASKS, _options("minutes search controller model dollars")
    ),
    "train": _Kind(
        "Train", "Environment", "CartPole-v1", _TASKS, _options("algo steps seeds device")
    ),
    "lab": _Kind(
        "Lab",
        "Lab",
        "codelab",
        {n: lab.description for n, lab in LABS.items()},
        _options("seeds device"),
    ),
}
_FIRST_VALUES = {"minutes": "2"}


class NewRunScreen(BaseScreen):
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("ctrl+s", "start", "Start", key_display="enter", tooltip="Start; ^s does so too"),
        Binding("ctrl+n", "next_kind", "Evolve, train or lab", tooltip="The next kind of run"),
        Binding("ctrl+y", "copy", "Copy command", tooltip="Copy the command line"),
        Binding("escape", "app.pick", "Back", tooltip="Back to the list of runs"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._verb, self._is_starting = "run", False
        self._tabs = Tabs(*(Tab(kind.title, id=verb) for verb, kind in _KINDS.items()))
        self._tabs.can_focus = False
        self._command, self._verdict = Static(id="command"), Static(id="verdict")
        self._found = Static(id="found")

    def compose(self) -> ComposeResult:
        yield Static(Text.assemble(("rsi-tui", "bold"), ("  a new run", "dim")), id="heading")
        yield self._tabs
        for verb, kind in _KINDS.items():
            yield VerticalScroll(*_fields(verb, kind), id=f"form-{verb}", can_focus=False)
        yield from (self._found, self._command, self._verdict)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._show("run")
        self._look_around()
        self.redraw_with_theme(self._changed)

    @work
    async def _look_around(self) -> None:
        lines = []
        async for name, level, words, _ in doctor.quick_checks():
            mark = "✓" if level == "ok" else "!"
            lines.append(Text.assemble(f"{mark} {name:<8}", one_line(words, "dim")))
            self._found.update(Text("\n").join(lines))

    def on_tabs_tab_activated(self, activated: Tabs.TabActivated) -> None:
        if activated.tabs.active != self._verb:
            self._show(activated.tabs.active)

    def _show(self, verb: str) -> None:
        self._verb = self._tabs.active = verb
        for each in _KINDS:
            self.query_one(f"#form-{each}").display = each == verb
        self.set_focus(self.query_one(f"#{verb}-subject", Input))
        self._check()

    def action_next_kind(self) -> None:
        verbs = list(_KINDS)
        self._show(verbs[(verbs.index(self._verb) + 1) % len(verbs)])

    def _typed(self, key: str) -> str:
        field = self.query_one(f"#{self._verb}-{key}")
        assert isinstance(field, Input | Select)
        return str(field.value).strip()

    def _words(self) -> list[str]:
        kind = _KINDS[self._verb]
        if not (subject := self._typed("subject")):
            raise UsageError(f"Name the {kind.subject.lower()}.")
        words = [self._verb, subject]
        for option in kind.options:
            if (value := self._typed(option.key)) not in ("", str(option.default)):
                words += [option.flag, value]
        try:
            return words + shlex.split(self._typed("more"))
        except ValueError as error:
            raise UsageError(f"In the other flags: {str(error).lower()}.") from None

    @on(Input.Changed)
    @on(Select.Changed)
    def _changed(self) -> None:
        if not self._is_starting:
            self._check()

    @work(exclusive=True, group="plan")
    async def _check(self) -> None:
        try:
            words = self._words()
            self._command.update(one_line(f"$ rsi-tui {shlex.join(words)}", limit=2000))
            await asyncio.sleep(_TYPING_SECONDS)
            plan, _ = await plan_of(words)
        except RunError as error:
            self._say(f"✗ {error}", palette(self.app).bad)
        else:
            cost = (
                "It calls a model, which may cost money."
                if plan.spec.models.names
                else "It is free."
            )
            about = _KINDS[self._verb].known.get(words[1], "")
            self._say(f"✓ Enter starts it. {cost} {about}", palette(self.app).good)

    def _say(self, words: str, style: str) -> None:
        self._verdict.update(one_line(words, style, 600))

    def on_input_submitted(self) -> None:
        self.action_start()

    def action_start(self) -> None:
        if not self._is_starting:
            self._is_starting = True
            self._start()

    @work(exclusive=True, group="plan")
    async def _start(self) -> None:
        def tell(event: events.Event, _: RunState) -> None:
            if isinstance(event, events.Noticed):
                self._say(f"… {event.text}", palette(self.app).accent)

        try:
            self._say("… Starting.", palette(self.app).accent)
            self.post_message(Chosen(await launch.start(*await plan_of(self._words()), tell)))
        except RunError as error:
            self._say(f"✗ {error}", palette(self.app).bad)
        finally:
            self._is_starting = False

    def action_copy(self) -> None:
        with self.errors_shown():
            self.app.copy_to_clipboard(f"rsi-tui {shlex.join(self._words())}")
            self.say("Copied, if this terminal allows it.")


def _fields(verb: str, kind: _Kind) -> Iterator[Widget]:
    def row(label: str, field: Widget) -> Widget:
        return Horizontal(Label(label), field, classes="field")

    suggester, hint = SuggestFromList(kind.known, case_sensitive=False), ", ".join(kind.known)
    yield row(
        kind.subject,
        Input(kind.first, hint, id=f"{verb}-subject", suggester=suggester, compact=True),
    )
    for option in kind.options:
        id = f"{verb}-{option.key}"
        if option.choices:
            field: Widget = Select.from_values(
                option.choices, value=option.default, allow_blank=False, id=id, compact=True
            )
        else:
            field = Input(_FIRST_VALUES.get(option.key), option.about.help, id=id, compact=True)
        yield row(option.key.capitalize(), field)
    more = f"Any that `rsi-tui {verb} --help` lists."
    yield row("Other flags", Input(placeholder=more, id=f"{verb}-more", compact=True))
