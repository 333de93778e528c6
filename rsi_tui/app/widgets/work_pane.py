"""Shows the work in flight: each job, the controller's last choice, and a reply as it arrives."""

import time

from rich.text import Text
from textual.widget import Widget

from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.live_work import Job, read_jobs
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.theme import palette
from rsi_tui.rendering import overview, text
from rsi_tui.rendering.headline import controller_choice
from rsi_tui.rendering.text import Palette, cell, one_line, safe

_REFRESH_SECONDS = 0.33
_REPLY_LINES = 3  # So many lines are kept for a reply, however many jobs there are.


class WorkPane(Widget, can_focus=True):
    """Reads the engine's account of its jobs a few times a second, while the run is live."""

    ALLOW_SELECT = False

    def __init__(self, reader: RunReader, state: SearchState) -> None:
        super().__init__(id="now", classes="pane")
        self.border_title = "Now"
        self._reader, self._state, self._jobs = reader, state, list[Job]()
        self._seq = 0

    def on_mount(self) -> None:
        self.set_interval(_REFRESH_SECONDS, self._poll)

    def _poll(self) -> None:
        jobs = read_jobs(self._reader.folder) if self._reader.is_live else []
        if jobs or self._jobs or self._state.seq != self._seq:
            self._jobs, self._seq = jobs, self._state.seq
            self.refresh()

    def render(self) -> Text:
        (width, height), colours = self.content_size, palette(self.app)
        choice = controller_choice(self._state, colours)
        lines = list(choice.wrap(self.app.console, max(width, 1))) if choice else []
        speaking = min(
            (job for job in self._jobs if job.text), key=lambda job: job.began, default=None
        )
        room = max(height - len(lines) - (_REPLY_LINES + 1 if speaking else 0), 1)
        shown = self._jobs if len(self._jobs) <= room else self._jobs[: room - 1]
        lines += [self._job_line(job, colours) for job in shown]
        if hidden := len(self._jobs) - len(shown):
            lines.append(Text(f"and {text.counted(hidden, 'more job')}", colours.muted))
        if not self._jobs:
            lines.append(Text(self._why_idle(), colours.muted))
        if speaking and (left := height - len(lines) - 1) > 0:
            lines.append(
                one_line(f"── the reply for {speaking.subject}, as it arrives", colours.accent)
            )
            lines += safe(speaking.text.strip()).wrap(self.app.console, max(width, 1))[-left:]
        for line in lines:
            line.truncate(width, overflow="ellipsis")
        return Text("\n", no_wrap=True).join(lines)

    def _why_idle(self) -> str:
        if not self._reader.is_live:
            return "Nothing is running."
        return "Paused. p goes on." if self._state.clock.paused else "Between jobs."

    def _job_line(self, job: Job, colours: Palette) -> Text:
        candidate = self._state.candidates.get(job.subject)
        seconds = cell(text.duration(time.time() - job.began), 6, colours.muted, right=True)
        line = Text.assemble(seconds, one_line(f"{job.subject} ", "bold"))
        if candidate and candidate.status == "pending":
            parents = " + ".join(candidate.order.parents)
            line.append(
                f"{candidate.order.operator}{parents and f' of {parents}'} ", colours.accent
            )
        line += one_line(f"· {job.stage} ") + overview.progress_bar(job.done, 10, colours)
        return (
            line + one_line(f"↻ {candidate.problem.error}", colours.warn)
            if candidate and candidate.problem
            else line
        )
