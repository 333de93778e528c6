"""Tries commands on a repository in the sandbox, outside any run."""

import contextlib
import shutil
from collections.abc import AsyncIterator
from typing import NamedTuple

from msgspec.structs import replace

from rsi_engine.launching.planning import Plan
from rsi_engine.runs.hot_spots import HotSpot
from rsi_engine.scoring.profiling import profile
from rsi_engine.scoring.sandbox import open_sandbox
from rsi_engine.tasks.repository.profiles import languages_of
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.keys import masked_throughout
from rsi_sandbox.jobs import ChangeJob, Job, TrialJob
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.protocol import Notify, Sandbox

_CHECK_SECONDS = 600.0


class Measured(NamedTuple):
    """Describes a benchmark that works."""

    name: str
    setup: str | None
    command: str
    seconds: float
    harness: str
    hot_spots: list[HotSpot]

    @property
    def share_in_source(self) -> float:
        """Returns the share of its time that a profile finds in code that may change."""
        return sum(spot.own for spot in self.hot_spots if spot.is_editable)


class Trials:
    """Runs commands on one build of the repository."""

    def __init__(self, sandbox: Sandbox, task: RepositoryTask) -> None:
        self.task = task
        self._sandbox = sandbox

    @property
    def can_profile(self) -> bool:
        """Says whether there is a sampler here for all of the code that may change."""
        editable = self.task.protection.editable
        languages = [languages_of([path]) for path in editable if not path.endswith(".sh")]
        needs_tool = ["compiled"] in languages
        return all(languages) and not (needs_tool and shutil.which("addr2line") is None)

    async def own_command(self, *seeds: int) -> Outcome:
        """Runs the setup, if that is still to do, and the sandbox's own command on each seed."""
        return await self._do(ChangeJob(seeds=seeds))

    async def check(self, command: str) -> Outcome:
        """Runs a command that gives no score."""
        job = TrialJob(seeds=(0,), stage="check", command=command, seconds=_CHECK_SECONDS)
        return await self._do(job)

    async def output_of(self, command: str) -> str:
        """Returns what a command prints, whether or not it succeeds."""
        return (await self.check(command)).output

    async def benchmark(self, command: str, seconds: float) -> Outcome:
        """Scores a command as a run would, if it takes no more than `seconds`."""
        job = TrialJob(seeds=(0,), stage="command", command=command, seconds=seconds)
        return await self._do(job)

    async def measured(self, name: str, command: str, outcome: Outcome) -> Measured:
        """Profiles a command that has just been scored."""
        first = outcome.observations[0]
        seconds = first.seconds or 0.0
        spots = await profile(self._sandbox, self.task, "", first, command)
        setup = self.task.repository.setup
        return Measured(name, setup, command, seconds, first.harness, spots)

    async def _do(self, job: Job) -> Outcome:
        [outcome] = await self._sandbox.evaluate(job)
        return masked_throughout(outcome, is_output=True)


@contextlib.asynccontextmanager
async def open_trials(
    plan: Plan, notify: Notify, setup: str | None, command: str = "true"
) -> AsyncIterator[Trials]:
    """Starts a sandbox for the plan's repository, with these commands in place of its own."""
    assert plan.task.repository
    repository = replace(plan.task.repository, setup=setup, command=command)
    task = replace(plan.task, repository=repository)
    async with open_sandbox(plan.spec, task, plan.files, notify) as sandbox:
        yield Trials(sandbox, RepositoryTask(task, plan.files.__getitem__))
