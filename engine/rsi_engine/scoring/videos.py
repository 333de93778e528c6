"""Records a video of a policy, or a picture of a result, in the sandbox and on a fresh seed.

The score of such an episode is kept beside it, in `videos/`, and never reaches the search.
"""

import contextlib
import importlib.util
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.files import read_stored_files
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.files import write_atomically
from rsi_engine.util.machine import missing_extra
from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.protocol import Notify, Sandbox

_PROPOSALS_PER_RECORDING = 50


class Video(NamedTuple):
    """Describes one recording: its file and its score, or the error that prevented it."""

    candidate: str
    seed: int
    score: float | None
    path: Path | None
    error: str | None

    def as_json(self) -> dict[str, object]:
        """Returns its fields as `replay --json` prints them."""
        return self._asdict() | {"path": self.path and str(self.path)}


def check_recordable(task: Task, files: dict[str, bytes], *, needs_encoder: bool = True) -> None:
    """Raises `UsageError` unless the task can be filmed or drawn on this machine."""
    if not task.can_draw(files):
        raise UsageError(
            f"{task.spec.name} has nothing to show: that takes an environment, "
            "or a draw(program, seed) in our own task format."
        )
    can_show = not needs_encoder and importlib.util.find_spec("pygame")
    if task.is_policy and not can_show and (fix := missing_extra("video")):
        raise UsageError(f"Showing a policy needs the video extra. Install it: {fix}")


def seed_to_show(state: RunState, *numbers: int) -> int:
    """Returns a seed that the search has not fitted, where the task has any."""
    settings = state.spec.evaluation
    if state.task.holds_out_data and settings.heldout_seeds:  # No other data is new to it.
        return settings.heldout_seeds[0]
    noise = state.evidence.noise if isinstance(state, SearchState) else None
    if state.task.instances or (noise and not noise.fresh_seeds):
        return state.rng("replay", *numbers).choice(settings.seeds or ())
    return settings.fresh_seeds(state.rng("replay", *numbers), 1)[0]


@contextlib.asynccontextmanager
async def open_recording_sandbox(
    folder: RunFolder, state: RunState, notify: Notify, *, needs_encoder: bool = False
) -> AsyncIterator[Sandbox]:
    """Starts a small sandbox for recording, on this machine even if the run is on a cluster."""
    files = read_stored_files(folder.task)
    check_recordable(task_of(state.task), files, needs_encoder=needs_encoder)
    here = msgspec.structs.replace(state.spec.evaluation, cluster=None)
    spec = msgspec.structs.replace(state.spec, concurrency=1, evaluation=here)
    async with open_sandbox(spec, state.task, files, notify) as sandbox:
        yield sandbox


async def record(
    sandbox: Sandbox, state: RunState, folder: RunFolder, candidate: Candidate, label: str
) -> Video:
    """Films or draws one candidate, and saves the result in the run's folder."""
    seed = seed_to_show(state)
    [outcome] = await sandbox.evaluate(
        ProgramJob((str(candidate.code),), record="file", seeds=(seed,))
    )
    path = folder.videos / f"{label}-{candidate.id}{task_of(state.task).recording_suffix}"
    error = outcome.failure.message if outcome.failure else None
    video = Video(candidate.id, seed, outcome.score, None if error else path, error)
    try:
        folder.videos.mkdir(exist_ok=True)
        if not error:
            write_atomically(path, outcome.recording)
        with (folder.videos / "replays.jsonl").open("a") as index:
            print(json.dumps(video.as_json() | {"path": None if error else path.name}), file=index)
    except OSError as cause:
        raise RunError(f"Cannot write to {folder.videos}: {cause.strerror}.") from cause
    return video


async def record_top(
    folder: RunFolder, state: RunState, count: int, notify: Notify
) -> AsyncIterator[Video]:
    """Records the best few candidates, and yields each result."""
    if state.best is None:
        raise UsageError(f"{state.id} has no scored program yet.")
    async with open_recording_sandbox(folder, state, notify, needs_encoder=True) as sandbox:
        for rank, candidate in enumerate(state.leaders.ranking()[:count], 1):
            yield await record(sandbox, state, folder, candidate, f"top-{rank}")


def due_generation(state: SearchState, *, final: bool) -> int | None:
    """Returns the generation to film now under `--record`. By default, 50 proposals make one."""
    if not state.spec.record:
        return None
    size = state.spec.search_settings.get("population", _PROPOSALS_PER_RECORDING)
    done, rest = divmod(state.spent.proposals, size)
    generation = done + (final and rest > 0)
    return generation if generation > state.last_recorded_generation else None


async def record_best(
    writer: EventWriter[SearchState], sandbox: Sandbox, folder: RunFolder, generation: int
) -> None:
    """Records the best candidate after a generation, and logs that."""
    best = writer.state.best
    assert best
    video = await record(sandbox, writer.state, folder, best, f"generation-{generation:03}")
    path = str(video.path.relative_to(folder.path)) if video.path else None
    writer.log(
        events.Recorded(candidate=best.id, generation=generation, path=path, error=video.error)
    )
