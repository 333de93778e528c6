"""Videos of policies, or pictures of results, made in the sandbox on fresh seeds.

What they score is kept beside them, in `videos/`, and never reaches the search.
"""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from rsi_engine.core.candidates import Candidate, ranked
from rsi_engine.core.randomness import stream
from rsi_engine.core.state import State
from rsi_engine.evaluation.sandbox import open_sandbox
from rsi_engine.storage.run_folder import RunFolder, write_atomically
from rsi_engine.tasks.base import TaskSpec
from rsi_engine.tasks.files import read_files
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.machine import missing_extra
from rsi_sandbox.protocol import Notify, Sandbox


class Video(NamedTuple):
    candidate: str
    seed: int
    score: float | None
    path: Path | None
    error: str | None

    def as_json(self) -> dict[str, object]:
        return self._asdict() | {"path": self.path and str(self.path)}


def can_be_seen(task: TaskSpec, files: dict[str, bytes]) -> bool:
    has_picture = not task.is_foreign and b"def draw(" in files.get("evaluate.py", b"")
    return task.kind == "policy" or has_picture


def check_recordable(task: TaskSpec, files: dict[str, bytes]) -> None:
    if not can_be_seen(task, files):
        raise UsageError(
            f"{task.name} has nothing to show: that takes an environment, "
            "or a draw(program, seed) in our own task format."
        )
    if task.kind == "policy" and (fix := missing_extra("video")):
        raise UsageError(f"Showing a policy needs the video extra. Install it: {fix}")


def seed_to_show(state: State, *numbers: int) -> int:
    settings = state.spec.evaluation
    if state.task.holds_out_data and settings.heldout_seeds:  # The only days that are fresh.
        return settings.heldout_seeds[0]
    return settings.fresh_seeds(stream(state, "replay", *numbers), 1)[0]


@contextlib.asynccontextmanager
async def open_studio(folder: RunFolder, state: State, notify: Notify) -> AsyncIterator[Sandbox]:
    """A sandbox of one slot beside the run's own. A cluster's run is shown on this machine."""
    files = read_files(folder.task)
    check_recordable(state.task, files)
    here = msgspec.structs.replace(state.spec.evaluation, cluster=None)
    spec = msgspec.structs.replace(state.spec, concurrency=1, evaluation=here)
    async with open_sandbox(spec, state.task, files, notify) as sandbox:
        yield sandbox


async def record(
    sandbox: Sandbox, state: State, folder: RunFolder, candidate: Candidate, label: str
) -> Video:
    seed = seed_to_show(state)
    [outcome] = await sandbox.evaluate([str(candidate.code)], [seed], record="file")
    path = (
        folder.videos / f"{label}-{candidate.id}.{'mp4' if state.task.kind == 'policy' else 'png'}"
    )
    error = outcome.failure.message if outcome.failure else None
    replay = Video(candidate.id, seed, outcome.score, None if error else path, error)
    try:
        folder.videos.mkdir(exist_ok=True)
        if not error:
            write_atomically(path, outcome.recording)
        with (folder.videos / "replays.jsonl").open("a") as index:
            print(json.dumps(replay.as_json() | {"path": None if error else path.name}), file=index)
    except OSError as fault:
        raise RunError(f"Cannot write to {folder.videos}: {fault.strerror}.") from fault
    return replay


async def replay_best(
    folder: RunFolder, state: State, count: int, notify: Notify
) -> AsyncIterator[Video]:
    if state.best is None:
        raise UsageError(f"{state.id} has no scored program yet.")
    leaders = list(dict.fromkeys([state.best, *ranked(state.scored)]))[:count]
    async with open_studio(folder, state, notify) as sandbox:
        for rank, candidate in enumerate(leaders, 1):
            yield await record(sandbox, state, folder, candidate, f"top-{rank}")
