"""Shows the work in flight: each job, a reply as it arrives, and what each operator has found."""

import time
from collections import Counter

from rich.text import Text
from textual.widget import Widget

from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.live_work import Job, read_jobs
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import overview, text
from rsi_tui.rendering.headline import controller_choice
from rsi_tui.rendering.narration import origin_of
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Palette, cell, one_line, safe

_REFRESH_SECONDS = 0.5
_COUNT_WIDTH = 11
_REPLY_LINES = 3  # So many lines are kept for a reply, however many jobs there are.


class WorkPane(Widget, can_focus=True):
    """Reads the engine's account of its jobs a few times a second, while the run is live."""

    ALLOW_SELECT = False

    def __init__(self, reader: RunReader, state: SearchState) -> None:
        super().__init__(id="now", classes="pane")
        self.border_title = "Now"
        self._reader = reader
        self._state = state
        self._jobs = list[Job]()
        self._seq = 0

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self._poll)

    def _poll(self) -> None:
        jobs = read_jobs(self._reader.folder) if self._reader.is_live else []
        if jobs or self._jobs or self._state.seq != self._seq:
            self._jobs = jobs
            self._seq = self._state.seq
            self.refresh()

    def render(self) -> Text:
        width, height = self.content_size
        colours = palette(self.app)
        choice = controller_choice(self._state, colours)
        lines = list(choice.wrap(self.app.console, max(width, 1))) if choice else []
        speakers = (job for job in self._jobs if job.text)
        speaker = min(speakers, key=lambda job: job.began, default=None)
        kept = _REPLY_LINES + 1 if speaker else 0
        lines += self._job_lines(max(height - len(lines) - kept, 1), colours)
        room = height - len(lines)
        if speaker and room > 1:
            lines.append(one_line(f"── the reply for {speaker.subject}, so far", colours.accent))
            lines += safe(speaker.text.strip()).wrap(self.app.console, max(width, 1))[1 - room :]
        elif room > 1 and not self._state.task.change:
            lines += self._operator_lines(colours)[:room]
        for line in lines:
            line.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join(lines)

    def _job_lines(self, room: int, colours: Palette) -> list[Text]:
        if not self._jobs:
            return [Text(self._why_idle(), colours.muted)]
        shown = self._jobs if len(self._jobs) <= room else self._jobs[: room - 1]
        lines = [self._job_line(job, colours) for job in shown]
        hidden = len(self._jobs) - len(shown)
        if hidden:
            lines.append(Text(f"and {text.counted(hidden, 'more job')}", colours.muted))
        return lines

    def _operator_lines(self, colours: Palette) -> list[Text]:
        """Says what each operator has cost and found, the one with the most new bests first."""
        state = self._state
        terms = terms_of(state)
        bests = Counter(each.order.operator for each in state.leaders.history[1:])
        start = state.candidates[START].order.operator if state.candidates else ""
        names = [name for name, used in state.usage.by_operator.items() if used.asked]
        rows = [["so far", f"{terms.proposal}s", "failed", f"{terms.evaluation}s", "new bests"]]
        for name in sorted(set(names) - {start}, key=lambda name: (-bests[name], name)):
            used = state.usage.by_operator[name]
            counts = (used.asked, used.failed, used.episodes, bests[name])
            rows.append([name, *(f"{count:,}" for count in counts)])
        lines = []
        for name, *figures in rows:
            cells = (cell(figure, _COUNT_WIDTH, right=True) for figure in figures)
            lines.append(Text.assemble(cell(name, 8), *cells, style=colours.muted))
        return lines if len(lines) > 1 else []

    def _why_idle(self) -> str:
        if not self._reader.is_live:
            return "Nothing is running."
        return "Paused. p goes on." if self._state.clock.paused else "Between jobs."

    def _job_line(self, job: Job, colours: Palette) -> Text:
        candidate = self._state.candidates.get(job.subject)
        seconds = cell(text.duration(time.time() - job.began), 6, colours.muted, right=True)
        line = Text.assemble(seconds, one_line(f"{job.subject} ", "bold"))
        if candidate and candidate.status == "pending":
            line.append(f"{origin_of(candidate.order)} ", colours.accent)
        line += one_line(f"· {job.stage} ") + overview.progress_bar(job.done, 10, colours)
        if candidate and candidate.problem:
            line += one_line(f"↻ {candidate.problem.error}", colours.warn)
        return line
