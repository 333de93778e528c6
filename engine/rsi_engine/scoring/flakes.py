"""Tells a failure that comes now and then to any program from one that a candidate brings."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from rsi_engine.util import stats
from rsi_sandbox.jobs import CallsJob, ChangeJob, Job, OutputsJob, ProgramJob
from rsi_sandbox.outcomes import Failure, Outcome

_PARTICULARS = re.compile(r"\S*[\d/]\S*")  # Numbers, addresses and paths.
_MIN_PAIRS = 3
_MAX_PAIRS = 40
_MAX_SECONDS = 300
_PAIRS_PER_FAILURE = 13  # One failure in so many pairs is too many, if the start has none.
# Chances that programs which fail alike would differ as much.
_SUSPECT = 0.1
_CLEAR_AT_THE_END = 0.02
_CLEAR_AT_ONCE = 0.002

Program = int | None  # It stands for a program's code. It is None for a job of several programs.


def kind_of(failure: Failure) -> str:
    """Returns what a failure has in common with others of the same cause."""
    return _PARTICULARS.sub("", failure.message)


def program_of(job: Job) -> Program:
    """Returns the same for all the jobs that are about one program."""
    if isinstance(job, ProgramJob):
        return hash(job.programs) if len(job.programs) == 1 else None
    if isinstance(job, ChangeJob | CallsJob | OutputsJob):
        return hash(frozenset(job.files.items()))
    return None


class Flakes:
    """Counts each program's runs and failures, and compares a candidate's with the start's."""

    def __init__(self, run: Callable[[Job], Awaitable[list[Outcome]]]) -> None:
        self._run = run
        self._runs = Counter[Program]()
        self._failures = Counter[tuple[Program, str]]()
        self._acquitted: set[tuple[Program, str]] = set()
        self._passed: set[Program] = set()
        self._built: set[tuple[Program, bool]] = set()
        self._builds = itertools.count()
        self.shared: set[str] = set()  # The kinds of failure that the start has now and then.

    def count(self, job: Job, outcome: Outcome) -> None:
        """Takes note of how a job ended."""
        program = program_of(job)
        self._runs[program] += max(outcome.episodes, 1)
        if outcome.failure:
            self._failures[program, kind_of(outcome.failure)] += 1
            return
        self._passed.add(program)
        if isinstance(job, ChangeJob) and job.only is None and not outcome.is_unchecked:
            self._built.add((program, job.clean))

    def has_passed(self, job: Job) -> bool:
        """Says whether a job's program has ever run without failing."""
        program = program_of(job)
        return program is not None and program in self._passed

    def needs_build(self, job: Job) -> bool:
        """Says whether a job runs a repository's setup and check, which later ones leave out."""
        return isinstance(job, ChangeJob) and (program_of(job), job.clean) not in self._built

    def is_suspect(self, job: Job, of_start: Job, kind: str) -> bool:
        """Says whether a program may have this kind of failure more often than the start."""
        ours = program_of(job)
        theirs = program_of(of_start)
        chance = stats.chance_of_excess(
            self._failures[ours, kind],
            self._runs[ours],
            self._failures[theirs, kind],
            self._runs[theirs],
        )
        if (ours, kind) in self._acquitted:
            return chance < _CLEAR_AT_THE_END
        return kind not in self.shared or chance < _SUSPECT

    async def fails_more_often(self, job: Job, of_start: Job, kind: str, *, builds: bool) -> bool:
        """Runs both programs in turns, until it is clear whether the start fails as often."""
        ours = 0
        theirs = 0
        deadline = time.monotonic() + _MAX_SECONDS
        for pairs in range(1, _MAX_PAIRS + 1):
            theirs += await self._fails(of_start, kind, builds=builds)
            if theirs > ours:
                break
            ours += await self._fails(job, kind, builds=builds)
            is_late = pairs >= _MIN_PAIRS and time.monotonic() > deadline
            if is_late or stats.chance_of_excess(ours, pairs, theirs, pairs) < _CLEAR_AT_ONCE:
                break
        if theirs:
            self.shared.add(kind)
        elif ours >= max(pairs // _PAIRS_PER_FAILURE, 1):
            return True
        self._acquitted.add((program_of(job), kind))
        return stats.chance_of_excess(ours, pairs, theirs, pairs) < _CLEAR_AT_THE_END

    async def _fails(self, job: Job, kind: str, *, builds: bool) -> bool:
        sent = job
        if builds and isinstance(job, ChangeJob):
            # A worker keeps its builds. Deleting a file that is not there has it build anew.
            sent = replace(job, files=job.files | {f".rsi-absent-{next(self._builds)}": None})
        [outcome] = await self._run(sent)
        self.count(job, outcome)
        return outcome.failure is not None and kind_of(outcome.failure) == kind
