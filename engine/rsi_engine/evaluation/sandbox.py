"""Starts the sandbox that a run's settings ask for, and says what it does not protect."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.machine import missing_extra
from rsi_sandbox.backends.base import BackendSettings
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.client import WorkerSandbox
from rsi_sandbox.protocol import BadTask, Notify, Report, Resources, SandboxError, Scoring

if TYPE_CHECKING:
    from rsi_sandbox.cluster.dispatch import ClusterSandbox


@contextlib.asynccontextmanager
async def open_sandbox(
    spec: Spec,
    task: TaskSpec,
    files: dict[str, bytes],
    notify: Notify,
    owner: RunFolder | None = None,
) -> AsyncIterator["WorkerSandbox | ClusterSandbox"]:
    """Yields a started sandbox. `notify` gets its progress, always on the event loop's thread."""
    settings = spec.evaluation
    assert settings.memory
    is_external, scoring = task_of(task).is_external, task_of(task).scoring(settings, files)
    resources = Resources(
        slots=spec.concurrency or 1,
        memory_mb=settings.memory,
        in_process=settings.in_process and not is_external,
        shares_task=settings.in_process or is_external,
    )
    try:
        sandbox = await _make(spec, scoring, resources, notify, owner)
        try:
            await sandbox.start()
            _check_confinement(sandbox.report, spec, task)
            yield sandbox
        finally:
            await sandbox.close()
    except BadTask as error:
        raise UsageError(str(error)) from error
    except SandboxError as error:
        raise RunError(f"{str(error).rstrip('.')}.") from error


async def _make(
    spec: Spec, scoring: Scoring, resources: Resources, notify: Notify, owner: RunFolder | None
) -> "WorkerSandbox | ClusterSandbox":
    settings, loop = spec.evaluation, asyncio.get_running_loop()
    choice = BackendSettings(settings.sandbox, settings.image, settings.base_image)
    if settings.cluster:
        if fix := missing_extra("cluster"):
            raise UsageError(f"--cluster needs the cluster extra. Install it: {fix}")
        from rsi_sandbox.cluster.dispatch import ClusterSandbox

        return ClusterSandbox(
            settings.cluster, choice, scoring, resources, notify, spec.concurrency
        )

    def has_ended(label: str) -> bool:
        """Says whether a container's run is over. One that cannot be seen may be another user's."""
        run = RunFolder(Path(label))
        with contextlib.suppress(OSError):  # This run's own can only be a dead engine's.
            return run == owner or (run.database.exists() and not run.is_live())
        return False

    def notify_safely(text: str) -> None:
        loop.call_soon_threadsafe(notify, text)

    arguments = (choice, scoring, notify_safely, str(owner.path) if owner else "", has_ended)
    backend = await asyncio.to_thread(choose_backend, *arguments)
    return WorkerSandbox(backend, scoring, resources, notify)


def _check_confinement(report: Report, spec: Spec, task: TaskSpec) -> None:
    is_all_ours = not task.has_outside_code and not spec.models.names
    if not (report.confined or is_all_ours or spec.evaluation.unconfined):
        raise UsageError(
            "Nothing here can confine a candidate, and this would run code that is not ours. "
            "Start Docker, install bubblewrap, or accept the risk with --unconfined."
        )


def describe_gaps(report: Report, task: TaskSpec) -> list[str]:
    """Returns sentences that name what this sandbox does not protect."""
    gaps = dict(report.gaps)
    sentences = []
    if gaps.pop("score", None):
        gaps.pop("secrets", None)
        if not task_of(task).is_external:  # Another tool's task has a warning of its own.
            sentences.append("Scored in-process: a candidate can read its task and fake its score.")
    if gaps:
        risks = "; ".join(gaps.values())
        sentences.append(f"In this {report.backend} sandbox a candidate can {risks}.")
    return sentences
