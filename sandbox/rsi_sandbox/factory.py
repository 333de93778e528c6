"""Starts the sandbox that suits a task, on this machine."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rsi_sandbox.backends.base import Backend
from rsi_sandbox.external.image import find_image
from rsi_sandbox.external.worker import TaskImageWorker
from rsi_sandbox.pool import Worker, WorkerPool
from rsi_sandbox.program_worker import ProgramWorker
from rsi_sandbox.protocol import BadTask, Notify, Resources, SandboxError, Scoring
from rsi_sandbox.repository.worker import RepositoryWorker


async def start_sandbox(
    backend: Backend, scoring: Scoring, resources: Resources, notify: Notify
) -> WorkerPool:
    """Returns a started sandbox, for the caller to close. Raises `SandboxError` or `BadTask`."""
    for path in resources.mounted.values():
        if not Path(path).exists():
            raise BadTask(f"The task's data was too large to copy, and {path} is no longer there.")
    if scoring.image:
        return await _start_in_own_image(backend, scoring, resources, notify)
    return await _start(_workers(backend, scoring, resources), backend, notify)


def _workers(backend: Backend, scoring: Scoring, resources: Resources) -> list[Worker]:
    slots = range(resources.slots)
    if scoring.commands:
        return [RepositoryWorker(backend, scoring) for _ in slots]
    if resources.is_external:  # Other tools' scorers write to /tmp, so they must never meet.
        one_slot = msgspec.structs.replace(resources, slots=1)
        return [ProgramWorker(backend, scoring, one_slot) for _ in slots]
    return [ProgramWorker(backend, scoring, resources)]


async def _start_in_own_image(
    backend: Backend, scoring: Scoring, resources: Resources, notify: Notify
) -> WorkerPool:
    """Uses the task's image or, if that cannot be had and is not required, the backend's own."""
    assert scoring.image
    try:
        image = await asyncio.to_thread(find_image, backend, scoring, resources)
    except SandboxError as error:
        cause = f"The task's own image cannot be used: {str(error).rstrip('.')}"
        if scoring.image.is_required:
            raise SandboxError(cause) from error
        pool = await _start(_workers(backend, scoring, resources), backend, notify)
        instead = f"{scoring.script} scores, with the packages of the {backend.name} sandbox"
        note = f"{cause}. So {instead}."
        pool.report = msgspec.structs.replace(pool.report, uses_own_image=False, note=note)
        return pool
    notify(f"The task's script scores, in the image {image.name}.")
    workers = [TaskImageWorker(backend, scoring, resources, image) for _ in range(resources.slots)]
    return await _start(workers, backend, notify)


async def _start(workers: Sequence[Worker], backend: Backend, notify: Notify) -> WorkerPool:
    pool = WorkerPool(workers, backend.name, notify)
    try:
        await pool.start()
    except BaseException:
        await pool.close()
        raise
    return pool
