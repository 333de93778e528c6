"""Has the sandbox sample where a version of a repository spends its time."""

from rsi_engine.runs.hot_spots import HotSpot
from rsi_engine.tasks.repository import profiles
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_sandbox.jobs import ProfileJob
from rsi_sandbox.outcomes import Observation
from rsi_sandbox.protocol import Sandbox


async def profile(
    sandbox: Sandbox,
    task: RepositoryTask,
    code: str,
    scored: Observation,
    command: str | None = None,
) -> list[HotSpot]:
    """Returns the hot spots of each language that may change, for a patch that was `scored`.

    `command` is the one that scored it, if that is not the task's.
    """
    spots = []
    for language in profiles.languages_of(task.protection.editable):
        job = ProfileJob(
            files=task.changed_files(code),
            seeds=(scored.seed,),
            language=language,
            command=command,
            seconds=scored.seconds or 0.0,
            is_wall_time=not (scored.harness or task.spec.metric),
        )
        [outcome] = await sandbox.evaluate(job)
        spots += profiles.hot_spots(outcome.stacks, task.file_set(code))
    return sorted(spots, key=lambda spot: -spot.own)
