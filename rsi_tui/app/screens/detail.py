"""Shows one candidate: its source, its diff, its scores, and the prompts and replies behind it."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Footer, Static, TabPane

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.util.errors import explaining_os_errors
from rsi_tui.app.screens.base import HELP_BINDING
from rsi_tui.app.screens.candidate_actions import CANDIDATE_BINDINGS, CandidateScreen
from rsi_tui.app.widgets.pages import Pages
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering.candidates import diff_lines, history_lines, score_lines, score_or_status
from rsi_tui.rendering.text import one_line, printable, safe

_PAGES = ("Source", "Diff", "Scores", "History")
_NEXT_PAGE_HELP = "Next page; 1-4 pick one"
_NEXT_PAGE = Binding(
    "tab,right,l", "turn(1)", "Next page", key_display="tab", priority=True, tooltip=_NEXT_PAGE_HELP
)


class DetailScreen(CandidateScreen):
    """Shows each aspect of the candidate on a page, which is filled in when it is opened."""

    AUTO_FOCUS = ""
    reader: RunReader
    BINDINGS = [
        Binding("escape,q", "dismiss", "Back", key_display="esc", tooltip="Back to the run"),
        _NEXT_PAGE,
        Binding("shift+tab,left,h", "turn(-1)", show=False, priority=True),
        *(Binding(str(n), f"page('{name}')", show=False) for n, name in enumerate(_PAGES, 1)),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
        Binding("c", "copy", "Copy", tooltip="Copy the source; it works over SSH too"),
        Binding("w", "write", "Save", tooltip="Save the source in the working folder"),
        *CANDIDATE_BINDINGS,
        HELP_BINDING,
    ]

    def __init__(self, reader: RunReader, candidate: Candidate) -> None:
        super().__init__()
        self.reader = reader
        self._state = reader.state
        self._candidate = candidate
        self._shown = _PAGES[-1 if candidate.code is None else 0]

    @property
    def candidate(self) -> Candidate:
        return self._candidate

    def compose(self) -> ComposeResult:
        candidate = self._candidate
        colours = palette(self.app)
        order = self._candidate.order
        parents = f"of {', '.join(order.parents)}" if order.parents else ""
        origin = " ".join(filter(None, (order.operator, parents, order.model, order.group)))
        name = one_line(candidate.name, "bold")
        score = score_or_status(candidate, self._state, colours)
        parts = (Text(candidate.id, "bold"), score, name, one_line(origin, colours.accent))
        title = Text("  ").join(parts)
        about = one_line(candidate.error or candidate.description, colours.muted, 600)
        yield Static(Text("\n").join(filter(None, [title, about])), id="heading")
        with Pages(initial=self._shown):
            for page in _PAGES:
                yield TabPane(page, VerticalScroll(Static(), classes="page"), id=page)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.redraw_with_theme(self.recompose)

    async def on_tabbed_content_tab_activated(self, activated: Pages.TabActivated) -> None:
        self._shown = str(activated.pane.id)
        page = activated.pane.query_one(VerticalScroll)
        with self.showing_errors():
            page.query_one(Static).update(await self._page_content(self._shown))
        page.focus().scroll_home(animate=False)

    def action_turn(self, step: int) -> None:
        self.query_one(Pages).turn(step)

    def action_page(self, name: str) -> None:
        self.query_one(Pages).active = name

    def action_scroll(self, lines: int) -> None:
        self.query_one(f"#{self._shown} .page").scroll_relative(y=lines, animate=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("copy", "write"):
            return self._candidate.code is not None
        return super().check_action(action, parameters)

    def action_copy(self) -> None:
        self.copy(str(self._candidate.code))

    def action_write(self) -> None:
        path = Path(f"{self._state.id}-{self._candidate.id}{self._state.task.suffix}")
        with self.showing_errors():
            with explaining_os_errors(f"Cannot save {path}"), path.open("xb") as file:
                file.write(str(self._candidate.code).encode())
            self.show_message(f"Saved {path}.")

    async def _page_content(self, name: str) -> RenderableType:
        candidate = self._candidate
        code = self._candidate.code
        colours = palette(self.app)
        if name == "History":
            return Group(*history_lines(await self.reader.database.history(candidate.id), colours))
        if name == "Scores":
            return Text("\n").join(score_lines(candidate, self._state, colours))
        if code is None:
            return Text("It has no code. History says why.", "dim")
        if not code and self._state.task.repository:
            return Text("This is the repository as it was when the run began.", "dim")
        return self._source(code) if name == "Source" else self._diff()

    def _source(self, code: str) -> Syntax:
        theme = "ansi_dark" if self.app.current_theme.dark else "ansi_light"
        code = printable(code).rstrip()
        language = self._state.task.language
        return Syntax(code, language, theme=theme, line_numbers=True, word_wrap=True)

    def _diff(self) -> Text:
        colours = palette(self.app)
        parents = self._candidate.order.parents
        if not parents:
            return Text("It has no parent to differ from.", "dim")
        lines = diff_lines(self.task_kind, self._state.candidates[parents[0]], self._candidate)
        styles = {"+": colours.good, "-": colours.bad, "@": colours.accent}
        diff = Text("\n").join(safe(line, styles.get(line[0], "")) for line in lines)
        return diff or Text("It is the same as its parent.", "dim")
