"""Opens the sandbox for a run that scores candidates, and settles what they may change."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from rsi_engine.judging.protecting import protect
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.sandbox import describe_gaps, open_sandbox
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.fingerprint import checked_fingerprint
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.machine import describe_machine

if TYPE_CHECKING:
    from rsi_sandbox.cluster.dispatch import ClusterSandbox
    from rsi_sandbox.pool import WorkerPool


class OpenTask(NamedTuple):
    """Holds a started sandbox, and the task that it scores."""

    sandbox: "WorkerPool | ClusterSandbox"
    task: Task


@contextlib.asynccontextmanager
async def open_task(writer: EventWriter[SearchState]) -> AsyncIterator[OpenTask]:
    """Logs that the run is open. A repository's start is watched before its first score."""
    state = writer.state
    folder = writer.folder
    task = task_of(state.task, folder.read_task_file)
    files = task.stored_files(folder.task)
    scorer = checked_fingerprint(folder, state)
    async with contextlib.AsyncExitStack() as stack:

        async def start_sandbox() -> "WorkerPool | ClusterSandbox":
            earlier = state.engine.sandbox
            opening = open_sandbox(state.spec, state.task, files, writer.notice, folder, earlier)
            return await stack.enter_async_context(opening)

        sandbox = await start_sandbox()
        writer.log(events.Opened(sandbox=sandbox.report, scorer=scorer, machine=describe_machine()))
        for warning in (*describe_gaps(sandbox.report, state.task), *state.task.cautions):
            writer.warn(warning)
        is_new = state.protected is None and START not in state.candidates
        if isinstance(task, RepositoryTask) and is_new:
            await protect(writer, sandbox, task)
            task = task_of(state.task, folder.read_task_file)
            if state.protected and state.protected.trace.caches:  # Its workers have seen them.
                await stack.aclose()
                sandbox = await start_sandbox()
        yield OpenTask(sandbox, task)
