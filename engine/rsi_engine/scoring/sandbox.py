"""Starts the sandbox that a run's settings ask for, and says what it does not protect."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_engine.util.errors import RunError, UsageError
from rsi_engine.util.machine import missing_extra
from rsi_sandbox.backends.base import Backend, BackendSettings
from rsi_sandbox.backends.choice import choose_backend
from rsi_sandbox.backends.local import NOT_INSTALLED, LocalBackend, bubblewrap_problem
from rsi_sandbox.factory import start_sandbox
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.protocol import BadTask, Notify, Report, Resources, SandboxError, Scoring

if TYPE_CHECKING:
    from rsi_sandbox.cluster.dispatch import ClusterSandbox

_EXTERNAL_SCRATCH_MB = 4096  # Other tools' scorers compile programs.


@contextlib.asynccontextmanager
async def open_sandbox(
    spec: Spec,
    task: TaskSpec,
    files: dict[str, bytes],
    notify: Notify,
    owner: RunFolder | None = None,
    earlier: Report | None = None,
) -> AsyncIterator["WorkerPool | ClusterSandbox"]:
    """Yields a started sandbox. `notify` gets its progress, always on the event loop's thread.

    `earlier` describes the sandbox that the run had before it was stopped.
    """
    behaviour = task_of(task)
    scoring = behaviour.scoring(spec.evaluation, files)
    if scoring.image and earlier:  # Scores from inside and outside the image may not compare.
        image = msgspec.structs.replace(scoring.image, is_required=True)
        scoring = msgspec.structs.replace(scoring, image=image if earlier.uses_own_image else None)
    resources = _resources(spec, task, is_external=behaviour.is_external)
    sandbox: WorkerPool | ClusterSandbox
    try:
        if spec.evaluation.cluster:
            sandbox = await _start_on_cluster(spec, scoring, resources, notify)
        else:
            backend = await _choose_backend(spec, scoring, notify, owner)
            try:
                sandbox = await start_sandbox(backend, scoring, resources, notify)
            except SandboxError as error:
                if not _may_go_local(spec, scoring, earlier):
                    raise
                sandbox = await _start_local_instead(scoring, resources, notify, error)
        try:
            _check_confinement(sandbox.report, spec, task)
            yield sandbox
        finally:
            await sandbox.close()
    except BadTask as error:
        hints = behaviour.install_hints(str(error))
        raise UsageError("\n".join([str(error), *hints])) from error
    except SandboxError as error:
        raise RunError(f"{str(error).rstrip('.')}.") from error


def _resources(spec: Spec, task: TaskSpec, *, is_external: bool) -> Resources:
    usual = Resources()
    return Resources(
        slots=spec.concurrency or 1,
        memory_mb=spec.evaluation.memory or usual.memory_mb,
        scratch_mb=_EXTERNAL_SCRATCH_MB if is_external else usual.scratch_mb,
        in_process=spec.evaluation.in_process and not is_external,
        is_external=is_external,
        mounted=task.mounted,
    )


def _backend_settings(spec: Spec) -> BackendSettings:
    settings = spec.evaluation
    return BackendSettings(settings.sandbox, settings.image, settings.base_image)


async def _start_on_cluster(
    spec: Spec, scoring: Scoring, resources: Resources, notify: Notify
) -> "ClusterSandbox":
    fix = missing_extra("cluster")
    if fix:
        raise UsageError(f"--cluster needs the cluster extra. Install it: {fix}")
    from rsi_sandbox.cluster.dispatch import ClusterSandbox

    address = str(spec.evaluation.cluster)
    backend = _backend_settings(spec)
    sandbox = ClusterSandbox(address, backend, scoring, resources, notify, spec.concurrency)
    try:
        await sandbox.start()
    except BaseException:
        await sandbox.close()
        raise
    return sandbox


async def _choose_backend(
    spec: Spec, scoring: Scoring, notify: Notify, owner: RunFolder | None
) -> Backend:
    loop = asyncio.get_running_loop()

    def has_ended(label: str) -> bool:
        """Says whether a container's run is over. One that cannot be seen may be another user's."""
        run = RunFolder(Path(label))
        with contextlib.suppress(OSError):  # This run's own can only be a dead engine's.
            return run == owner or (run.database.exists() and not run.is_live())
        return False

    def notify_safely(text: str) -> None:
        loop.call_soon_threadsafe(notify, text)

    settings = _backend_settings(spec)
    label = str(owner.path) if owner else ""
    return await asyncio.to_thread(
        choose_backend, settings, scoring, notify_safely, label, has_ended
    )


def _may_go_local(spec: Spec, scoring: Scoring, earlier: Report | None) -> bool:
    """Says whether the local sandbox may stand in for a container that did not start."""
    settings = spec.evaluation
    is_chosen = (
        settings.sandbox != "auto" or settings.cluster or settings.image or settings.base_image
    )
    return not (is_chosen or (scoring.image and earlier and earlier.uses_own_image))


async def _start_local_instead(
    scoring: Scoring, resources: Resources, notify: Notify, error: SandboxError
) -> WorkerPool:
    """Starts the local sandbox. If it is no safe substitute, the first error is the one to tell."""
    try:
        sandbox = await start_sandbox(LocalBackend(), scoring, resources, notify)
    except SandboxError:
        raise error from None
    if not sandbox.report.confined:
        await sandbox.close()
        raise error
    notify(f"{str(error).rstrip('.')}. So candidates run in the local sandbox.")
    return sandbox


def _check_confinement(report: Report, spec: Spec, task: TaskSpec) -> None:
    is_all_ours = not task.has_outside_code and not spec.models.proposers
    if not (report.confined or is_all_ours or spec.evaluation.unconfined):
        fault = _bubblewrap_fault(report)
        raise UsageError(
            "Nothing here can confine a candidate, and this would run code that is not ours. "
            f"Start Docker, {'mend' if fault else 'install'} bubblewrap, or accept the risk with "
            f"--unconfined. {fault}".strip()
        )


def describe_gaps(report: Report, task: TaskSpec) -> list[str]:
    """Returns sentences that name what this sandbox does not protect."""
    gaps = dict(report.gaps)
    sentences = [report.note] if report.note else []
    if task.repository:  # Real commands need room, so the manual says that nothing caps these.
        gaps = {name: risk for name, risk in gaps.items() if name not in ("disk", "processes")}
    elif gaps.pop("score", None):
        gaps.pop("secrets", None)
        if report.uses_own_image:  # The manual says that nothing caps a container's own files.
            gaps.pop("disk", None)
        if not task_of(task).is_external:  # Another tool's task has a warning of its own.
            sentences.append("Scored in-process: a candidate can read its task and fake its score.")
    if gaps:
        risks = "; ".join(gaps.values())
        sentences.append(f"In this {report.backend} sandbox a candidate can {risks}.")
        sentences += filter(None, [_bubblewrap_fault(report)])
    return sentences


def _bubblewrap_fault(report: Report) -> str:
    """Says why a bubblewrap that is installed cannot be used."""
    problem = bubblewrap_problem() if report.backend == "local" else None
    return problem if problem and problem != NOT_INSTALLED else ""
