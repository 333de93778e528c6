"""One candidate: its source, its change, its scores, and all that was said to make it."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Footer, Static, Tab, Tabs

from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.events import Event
from rsi_engine.storage.reader import RunReader
from rsi_engine.util.errors import RunError
from rsi_tui import text
from rsi_tui.diffs import diff_lines
from rsi_tui.panes import palette, verdict
from rsi_tui.screens.candidate import CANDIDATE_BINDINGS, CandidateScreen
from rsi_tui.text import one_line, printable, safe

_PAGES = ("Source", "Diff", "Scores", "History")
_BAR_WIDTH = 30
_MOST_SEEDS = 100


class DetailScreen(CandidateScreen):
    AUTO_FOCUS = "#page"
    BINDINGS = [
        Binding("escape,q", "dismiss", "Back", key_display="esc", tooltip="Back to the run"),
        Binding(
            "tab,right,l",
            "turn(1)",
            "Next page",
            key_display="tab",
            priority=True,
            tooltip="Next page; 1-4 pick one",
        ),
        Binding("shift+tab,left,h", "turn(-1)", show=False, priority=True),
        *(Binding(str(n), f"page('{name}')", show=False) for n, name in enumerate(_PAGES, 1)),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
        Binding("c", "copy", "Copy", tooltip="Copy the source; it works over SSH too"),
        Binding("w", "write", "Save", tooltip="Save the source in the working folder"),
        *CANDIDATE_BINDINGS,
        Binding("question_mark", "help", "Help", tooltip="Show the keys"),
    ]

    def __init__(self, reader: RunReader, candidate: Candidate) -> None:
        super().__init__()
        self.reader, self._store = reader, reader.database
        self._state, self._candidate = reader.state, candidate
        self._shown = _PAGES[0 if candidate.code else -1]

    @property
    def candidate(self) -> Candidate:
        return self._candidate

    def compose(self) -> ComposeResult:
        candidate, colours, order = self._candidate, palette(self.app), self._candidate.order
        parents = f"of {', '.join(order.parents)}" * bool(order.parents)
        origin = " ".join(filter(None, (order.operator, parents, order.model, order.group)))
        title = Text.assemble(
            (f"{candidate.id}  ", "bold"),
            verdict(candidate, colours),
            "  ",
            one_line(candidate.name, "bold"),
            "  ",
            one_line(origin, colours.accent),
        )
        about = one_line(candidate.error or candidate.description, colours.muted, 600)
        yield Static(Text("\n").join(filter(None, [title, about])), id="heading")
        tabs = Tabs(*(Tab(name, id=name) for name in _PAGES), active=self._shown)
        tabs.can_focus = False
        yield tabs
        yield VerticalScroll(Static(id="content"), id="page")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.redraw_with_theme(self.recompose)

    async def on_tabs_tab_activated(self, activated: Tabs.TabActivated) -> None:
        self._shown = str(activated.tab.id)
        with self.errors_shown():
            self.query_one("#content", Static).update(await self._page(self._shown))
        self.query_one("#page").focus().scroll_home(animate=False)

    def action_turn(self, step: int) -> None:
        self.action_page(_PAGES[(_PAGES.index(self.query_one(Tabs).active) + step) % len(_PAGES)])

    def action_page(self, name: str) -> None:
        self.query_one(Tabs).active = name

    def action_scroll(self, lines: int) -> None:
        self.query_one("#page").scroll_relative(y=lines, animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("copy", "write"):
            return self._candidate.code is not None
        return super().check_action(action, parameters)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(str(self._candidate.code))
        self.say("Copied, if this terminal allows it. Otherwise w saves it.")

    def action_write(self) -> None:
        path = Path(f"{self._state.id}-{self._candidate.id}{self._state.task.suffix}")
        with self.errors_shown():
            try:
                with path.open("x", encoding="utf-8") as file:
                    file.write(str(self._candidate.code))
            except OSError as error:
                raise RunError(f"Cannot save {path}: {error.strerror}.") from error
            self.say(f"Saved {path}.")

    async def _page(self, name: str) -> RenderableType:
        code = self._candidate.code
        if name == "History":
            history = await self._store.history(self._candidate.id)
            return Group(*(part for event in history for part in self._chapter(event)))
        if name == "Scores":
            return Text("\n").join(self._scores())
        if code is None:
            return Text("It has no code. History says why.", "dim")
        return self._source(code) if name == "Source" else self._diff()

    def _source(self, code: str) -> Syntax:
        theme = "ansi_dark" if self.app.current_theme.dark else "ansi_light"
        language = self._state.task.language
        return Syntax(
            printable(code).rstrip(), language, theme=theme, line_numbers=True, word_wrap=True
        )

    def _diff(self) -> Text:
        colours, parents = palette(self.app), self._candidate.order.parents
        if not parents:
            return Text("It has no parent to differ from.", "dim")
        lines = diff_lines(self._state.candidates[parents[0]], self._candidate)
        styles = {"+": colours.good, "-": colours.bad, "@": colours.accent}
        diff = Text("\n").join(safe(line, styles.get(line[0], "")) for line in lines)
        return diff or Text("It is the same as its parent.", "dim")

    def _scores(self) -> Iterator[Text]:
        candidate, colours = self._candidate, palette(self.app)
        if (result := candidate.result) is None:
            yield Text("It has no score. History says why.", "dim")
            return
        for name, measured in (
            ("Search", result),
            ("Fresh", candidate.confirmation),
            ("Held-out", self._state.leaders.heldout.get(candidate.id)),
        ):
            if measured:
                seeds = text.counted(len(measured.scores), "seed")
                outcome = (
                    getattr(measured, "error", None) or f"{text.score(measured.score)} on {seeds}"
                )
                yield Text.assemble((f"{name:<10}", "bold"), one_line(outcome))
        yield Text()
        largest = max(map(abs, result.scores)) or 1.0
        for seed, score in zip(
            self._state.spec.evaluation.seeds or (), result.scores[:_MOST_SEEDS], strict=False
        ):
            bar = "▆" * round(abs(score) / largest * _BAR_WIDTH)
            yield Text.assemble(
                (f"seed {seed:<5}", colours.muted),
                f"{text.score(score):>12} ",
                (bar, colours.accent),
            )
        yield Text()
        yield from (one_line(f"{name}: {text.score(v)}") for name, v in result.metrics.items())
        yield safe(result.feedback)

    def _chapter(self, event: Event) -> Iterator[RenderableType]:
        colours = palette(self.app)

        def part(title: str, body: str, style: str = colours.accent) -> Iterator[RenderableType]:
            if body:
                yield one_line(f"── {title} ──", f"bold {style}")
                yield safe(body.rstrip() + "\n")

        match event:
            case events.Asked():
                values = "".join(f"\n{name}: {value:g}" for name, value in event.values.items())
                yield from part("Operator", event.operator + values)
            case events.Replied():
                yield from part(f"Prompt to {event.model} ({event.purpose})", event.prompt)
                yield from part("Reasoning", event.reasoning)
                yield from part(f"Reply, {text.dollars(event.dollars)}", event.text or "(empty)")
            case events.Repaired():
                yield from part("Repaired", event.code, colours.warn)
            case events.Rejected():
                yield from part("Error", f"{event.error}\n{event.detail}", colours.bad)
                yield from part("Output", event.output)
            case events.Scored():
                yield from part("Output", event.output)
                yield from part("Scored", text.score(event.score), colours.good)
            case events.Failed(error=reason) | events.Skipped(reason=reason):
                yield from part(type(event).__name__, reason, colours.bad)
