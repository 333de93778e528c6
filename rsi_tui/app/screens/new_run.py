"""Shows the form for a new run. It builds a command line, and checks it as the command would."""

import asyncio
import itertools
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
from textual.widgets import Footer, Input, Label, Select, Static, TabPane

from rsi_engine.config.labs import LABS
from rsi_engine.config.options import options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.requirements import Requirements
from rsi_engine.config.spec import Budget, Evaluation, Models, Spec
from rsi_engine.config.study import Study
from rsi_engine.config.training import AlgorithmChoice, DQNSettings
from rsi_engine.launching import doctor, launch
from rsi_engine.launching.options import Methods
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.tasks import builtin
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.files import user_path
from rsi_tui.app.screens.base import BaseScreen, RunChosen
from rsi_tui.app.screens.space import SpaceScreen
from rsi_tui.app.widgets.pages import Pages
from rsi_tui.app.widgets.theme import palette
from rsi_tui.options import suggestions
from rsi_tui.options.start_commands import plan_command_line, review_command_line
from rsi_tui.rendering.text import one_line, printable

_DEBOUNCE_SECONDS = 0.15


class _Form(NamedTuple):
    title: str
    subject: str  # The label of the first field, which holds the command's argument.
    default: str
    suggestions: dict[str, str]  # The values to suggest in the first field, each with its summary.
    option_keys: str
    verb: str = ""  # The command that the page starts, if that is not its own name.


_SETTINGS = (Methods, Spec, Budget, Models, AlgorithmChoice, Study, DQNSettings)
_OPTIONS = {
    option.key: option
    for settings in (Evaluation, RepositoryOptions, Requirements, *_SETTINGS)
    for option in options_of(settings)
}
_TASKS = {entry.name: entry.summary for entry in builtin.catalog()}
_LABS = {name: lab.description for name, lab in LABS.items()}
_FORMS = {
    "run": _Form(
        "Evolve",
        "Task",
        "Acrobot-v1",
        _TASKS,
        "minutes search controller model agent dollars confirm",
    ),
    "repository": _Form(
        "Repository",
        "Folder",
        ".",
        {},
        "command check setup metric direction edit param holdout results tolerance guard "
        "goal model agent minutes dollars",
        "run",
    ),
    "train": _Form("Train", "Environment", "CartPole-v1", _TASKS, "algo steps seeds device"),
    "lab": _Form("Lab", "Lab", "codelab", _LABS, "seeds device"),
}
_INITIAL_VALUES = {"minutes": "2"}


class _Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Scrolls to the field that has the focus, and leaves the arrow keys to move that."""


class NewRunScreen(BaseScreen):
    """Offers a page of fields for each kind of run: a task, a repository, training and a lab."""

    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("ctrl+s", "start", "Start", key_display="enter", tooltip="Start; ^s does so too"),
        Binding("ctrl+n", "next_kind", "Next kind of run", tooltip="The next kind of run"),
        Binding("ctrl+t", "review", "What to tune", tooltip="Review and change what is tuned"),
        Binding("ctrl+y", "copy", "Copy command", tooltip="Copy the command line"),
        Binding("escape", "app.pick", "Back", tooltip="Back to the list of runs"),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._pages = Pages(initial="run")
        self._is_starting = False
        self._command = Static(id="command")
        self._verdict = Static(id="verdict")
        self._checks = Static(id="checks")
        self._suggested: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        yield Static(Text.assemble(("rsi-tui", "bold"), ("  a new run", "dim")), id="heading")
        with self._pages:
            for verb, form in _FORMS.items():
                fields = _Fields(*_fields(verb, form))
                yield TabPane(form.title, fields, id=verb)
        yield from (self._checks, self._command, self._verdict)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._focus_page()
        self._check_machine()
        self.redraw_with_theme(self._changed)

    @work
    async def _check_machine(self) -> None:
        lines = []
        async for name, level, words, _ in doctor.quick_checks():
            mark = "✓" if level == "ok" else "!"
            lines.append(Text.assemble(f"{mark} {name:<8}", one_line(words, "dim")))
            self._checks.update(Text("\n").join(lines))

    @on(Pages.TabActivated)
    def _focus_page(self) -> None:
        if not self._pages.get_pane(self._pages.active).has_focus_within:
            self.set_focus(self.query_one(f"#{self._pages.active}-subject", Input))
            self._check()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "review" or self._pages.active == "repository"

    def action_next_kind(self) -> None:
        self._pages.turn(1)
        self._focus_page()  # Without waiting for the message, so that typing can go on.

    def _field_value(self, key: str) -> str:
        field = self.query_one(f"#{self._pages.active}-{key}")
        assert isinstance(field, Input | Select)
        return str(field.value).strip()

    def _command_line(self) -> list[str]:
        form = _FORMS[self._pages.active]
        subject = self._field_value("subject")
        if not subject:
            raise UsageError(f"Name the {form.subject.lower()}.")
        words = [form.verb or self._pages.active, subject]
        for option in (_OPTIONS[key] for key in form.option_keys.split()):
            value = self._field_value(option.key)
            if option.key == "param":  # It takes several, with spaces between them.
                words += [word for each in _split(value, "Param") for word in (option.flag, each)]
            elif value not in ("", str(option.default)):
                words += [option.flag, value]
        return words + _split(self._field_value("more"), "the other flags")

    @work(exclusive=True, group="review")
    async def action_review(self) -> None:
        with self.showing_errors():
            screen = SpaceScreen(await review_command_line(self._command_line()))
            await self.app.push_screen_wait(screen)
            if screen.params:
                self.query_one("#repository-param", Input).value = shlex.join(screen.params)
                more = self.query_one("#repository-more", Input)
                more.value = _without_params(more.value)

    @on(Input.Changed, "#repository-subject")
    def _suggest_commands(self, changed: Input.Changed) -> None:
        """Fills in commands that suit the folder, but never over what the user typed."""
        typed = changed.value.strip().replace("\0", "")
        suggested = suggestions.commands_for(user_path(typed)) if typed else {}
        for key in self._suggested.keys() | suggested.keys():
            field = self.query_one(f"#repository-{key}", Input)
            if field.value == self._suggested.get(key, ""):
                field.value = suggested.get(key, "")
        self._suggested = suggested

    @on(Input.Changed)
    @on(Select.Changed)
    def _changed(self) -> None:
        if not self._is_starting:
            self._check()

    @work(exclusive=True, group="plan")
    async def _check(self) -> None:
        try:
            words = self._command_line()
            self._command.update(one_line(f"$ rsi-tui {shlex.join(words)}", limit=2000))
            await asyncio.sleep(_DEBOUNCE_SECONDS)
            plan, _ = await plan_command_line(words)
        except RunError as error:
            self._set_verdict(f"✗ {error}", palette(self.app).bad)
        else:
            is_free = not plan.spec.models.proposers
            cost = "It is free." if is_free else "It calls a model, which may cost money."
            about = _FORMS[self._pages.active].suggestions.get(words[1], "")
            self._set_verdict(f"✓ Enter starts it. {cost} {about}", palette(self.app).good)

    def _set_verdict(self, words: str, style: str) -> None:
        self._verdict.update(one_line(words, style, 600))

    @on(Input.Submitted)
    def action_start(self) -> None:
        if not self._is_starting:
            self._is_starting = True
            self._start()

    @work(exclusive=True, group="plan")
    async def _start(self) -> None:
        def show_notice(event: events.Event, _: RunState) -> None:
            if isinstance(event, events.Noticed):
                self._set_verdict(f"… {event.text}", palette(self.app).accent)

        try:
            self._set_verdict("… Starting.", palette(self.app).accent)
            plan, out = await plan_command_line(self._command_line())
            self.post_message(RunChosen(await launch.start(plan, out, show_notice)))
        except RunError as error:
            self._set_verdict(f"✗ {error}", palette(self.app).bad)
        finally:
            self._is_starting = False

    def action_copy(self) -> None:
        with self.showing_errors():
            self.copy(f"rsi-tui {shlex.join(self._command_line())}")


def _split(typed: str, field: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise UsageError(f"In {field}: {str(error).lower()}.") from None


def _without_params(flags: str) -> str:
    words = shlex.split(flags)
    pairs = itertools.pairwise(["", *words])
    kept = [word for before, word in pairs if "--param" not in (before, word.partition("=")[0])]
    return flags if kept == words else shlex.join(kept)


def _fields(verb: str, form: _Form) -> Iterator[Widget]:
    def row(label: str, field: Widget) -> Widget:
        return Horizontal(Label(label), field, classes="field")

    names = [*(suggestions.task_folders() if verb == "run" else ()), *form.suggestions]
    suggester = SuggestFromList(names, case_sensitive=False)
    id = f"{verb}-subject"
    hint = printable(", ".join(names))
    yield row(form.subject, Input(form.default, hint, id=id, suggester=suggester, compact=True))
    for option in (_OPTIONS[key] for key in form.option_keys.split()):
        id = f"{verb}-{option.key}"
        if option.choices and option.default:
            field: Widget = Select.from_values(
                option.choices, value=option.default, allow_blank=False, id=id, compact=True
            )
        else:
            value = None if form.verb else _INITIAL_VALUES.get(option.key)
            hint = " ".join([option.about.help, " or ".join(option.choices[:2])]).strip()
            if option.key == "param":
                hint = "Ctrl+T lists them. Or type some: lr=1e-5..1e-1:log depth=2..12"
            agents = suggestions.installed_agents() if option.key == "agent" else []
            if agents:
                hint = (
                    f"Type {' or '.join(each.split()[0] for each in agents)}, and → completes it."
                )
            field = Input(value, hint, id=id, suggester=SuggestFromList(agents), compact=True)
        yield row(option.key.capitalize(), field)
    more = f"Any that `rsi-tui {form.verb or verb} --help` lists."
    yield row("Other flags", Input(placeholder=more, id=f"{verb}-more", compact=True))
