"""Shows a policy playing a fresh episode, or the picture that a task draws of a result."""

import asyncio
import itertools
import time

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Footer, Static

from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.scoring import videos
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError
from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.worker.evaluators.recording import unpack
from rsi_tui.app.screens.base import HELP_BINDING, BaseScreen
from rsi_tui.app.widgets.picture import Picture
from rsi_tui.rendering import text

_REPLAY_GAP_SECONDS = 1.0


class PlayScreen(BaseScreen):
    """Records the candidate in a sandbox of its own, and plays the frames in a loop."""

    BINDINGS = [
        Binding("escape,q", "dismiss", "Back", key_display="esc", tooltip="Back"),
        Binding("space", "pause", "Pause", tooltip="Pause, or go on"),
        Binding("n", "another", "Another episode", tooltip="Play on another fresh seed"),
        HELP_BINDING,
    ]

    def __init__(self, reader: RunReader, candidate: Candidate) -> None:
        super().__init__()
        self._folder = reader.folder
        self._state = reader.state
        self._candidate = candidate
        self._heading = Static(id="heading")
        self._picture = Picture()
        self._wants_another = asyncio.Event()
        self._is_paused = False

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._picture)
        yield Footer(compact=True, show_command_palette=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("pause", "another") or task_of(self._state.task).is_policy

    def action_pause(self) -> None:
        self._is_paused = not self._is_paused

    def action_another(self) -> None:
        self._is_paused = False
        self._wants_another.set()

    def _set_status(self, words: str) -> None:
        name = text.one_line(f"{self._candidate.id} on {self._state.task.name}  ", "bold")
        self._heading.update(Text.assemble(name, text.one_line(words, limit=600)))

    @work
    async def on_mount(self) -> None:
        self._set_status("Starting a sandbox…")
        try:
            opening = videos.open_recording_sandbox(self._folder, self._state, self._set_status)
            async with opening as sandbox:
                for number in itertools.count():
                    self._wants_another.clear()
                    self._set_status("Playing…")
                    seed = videos.seed_to_show(self._state, number)
                    code = str(self._candidate.code)
                    job = ProgramJob((code,), record="frames", seeds=(seed,))
                    [outcome] = await sandbox.evaluate(job)
                    await self._show(outcome, seed)
                    await self._wants_another.wait()
        except RunError as error:
            self._set_status(f"✗ {error}")

    async def _show(self, outcome: Outcome, seed: int) -> None:
        """Plays the recording in a loop until another is wanted, skipping frames that are late."""
        if outcome.failure:
            self._set_status(f"✗ It fails: {outcome.failure.message}")
            return
        try:
            frames, rate = unpack(outcome.recording)
        except ValueError as error:
            raise RunError(f"The pictures cannot be read: {error}.") from error
        steps = f" in {text.counted(outcome.steps, 'step')}, on seed {seed}"
        self._set_status(f"scores {text.score(outcome.score)}{steps if len(frames) > 1 else ''}")
        self._picture.show(frames[0])
        position = 0.0
        before = time.monotonic()
        while len(frames) > 1 and not self._wants_another.is_set():
            await asyncio.sleep(1 / rate)
            elapsed = time.monotonic() - before
            before = time.monotonic()
            if not self._is_paused:
                position = (position + elapsed * rate) % (len(frames) + _REPLAY_GAP_SECONDS * rate)
                self._picture.show(frames[min(int(position), len(frames) - 1)])
