"""Makes sure that a failure is the candidate's own, and not the scorer's or the machine's."""

import asyncio
import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import joined
from rsi_engine.scoring.flakes import Flakes, kind_of, program_of
from rsi_engine.tasks.base import Purpose, Task
from rsi_engine.util.errors import RunError
from rsi_sandbox.jobs import ChangeJob, Job, ProgramJob, SolveJob, TrialJob
from rsi_sandbox.outcomes import Failure, Outcome, failed
from rsi_sandbox.protocol import Sandbox

MAX_METRICS = 200
MAX_METRIC_NAME = 200
_MAX_TRIES = 5
_TRIES_OF_A_NEW_PROGRAM = 2
_TRIES_OF_A_SOUND_PROGRAM = 4
_TRIES_IF_SHARED = 8  # After a failure that the start too has now and then.


class CheckedSandbox:
    """Wraps a run's sandbox. It does a job again after a freeze or a failure.

    A failure that comes again is the program's own, unless the start now fails on a seed that it
    has passed. One that does not is forgiven, unless the program fails clearly more often than the
    start. No budget pays for these runs.
    """

    def __init__(self, sandbox: Sandbox, writer: EventWriter[SearchState], task: Task) -> None:
        self._sandbox = sandbox
        self._writer = writer
        self._state = writer.state
        self._task = task
        self._testing = asyncio.Lock()
        self._last_pass = 0.0  # When the latest check that the start passed began.
        self._cleared: set[str] = set()  # Kinds of error that have proved to be a candidate's own.
        self._last_failed = False
        self._forgiven: set[str] = set()  # Kinds of error that the user was told are tried again.
        self._flakes = Flakes(self._unfrozen)

    @property
    def slots(self) -> int:
        """Returns how many jobs the sandbox can work on at once."""
        return self._sandbox.slots

    async def evaluate(self, job: Job) -> list[Outcome]:
        """Does a job, and does it again if its failure may have been the scorer's."""
        is_trace = isinstance(job, ProgramJob) and job.record == "trace"
        outcomes = await (self._unfrozen(job) if is_trace else self._checked(job))
        return [self._within_limits(outcome) for outcome in outcomes]

    async def check_on_resume(self) -> None:
        """Stops the run if the scorer is broken, and warns if an exact score has changed."""
        outcome = await self._score_start(None)
        noise = self._state.evidence.noise
        first = self._state.candidates[START].result
        if noise is None or first is None or noise.by_repeat:
            return
        old = first.scores[0]
        new = outcome.scores[0]
        if not math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9):
            self._writer.warn(
                f"The starting program scored {old:.6g} on its first seed, and on a resume "
                f"{new:.6g}. If the scorer's data or libraries changed, old and new scores do "
                "not compare: use `rsi-tui fork` to score the best programs anew."
            )

    async def _unfrozen(self, job: Job) -> list[Outcome]:
        """Does a job until no freeze of the machine can have spoilt its result."""
        clock = self._state.clock
        while True:
            self._writer.now()
            frozen = clock.frozen_seconds
            outcomes = await self._sandbox.evaluate(job)
            self._writer.now()
            noise = self._state.evidence.noise
            may_be_timed = noise is None or noise.by_repeat
            is_spoilt = may_be_timed or any(each.failure for each in outcomes)
            if clock.frozen_seconds == frozen or not is_spoilt:
                return outcomes

    async def _checked(self, job: Job) -> list[Outcome]:
        builds = self._flakes.needs_build(job)
        outcomes = await self._counted(job)
        failure = _failure_of(outcomes)
        is_in_streak = self._last_failed
        self._last_failed = failure is not None
        if failure is None or self._is_plainly_own(job, failure, is_in_streak=is_in_streak):
            return outcomes
        narrowed = _on_failed_seed(job, failure)
        again = await self._tried_again(narrowed, failure)
        if again is None:
            return outcomes
        self._last_failed = False
        if await self._is_too_frequent(narrowed, failure, builds=builds):
            message = f"{failure.message.rstrip('.')} (now and then, more often than the start)"
            return [replace(outcomes[0], observations=failed(replace(failure, message=message)))]
        if narrowed is job:
            return again
        # Many seeds in one job would seldom all pass at once.
        parts: list[Outcome] = []
        for seed in job.seeds:
            is_done = seed == failure.seed
            parts += again if is_done else await self._checked(replace(job, seeds=(seed,)))
            if parts[-1].failure:
                break
        return [joined(parts)]

    async def _counted(self, job: Job) -> list[Outcome]:
        outcomes = await self._unfrozen(job)
        self._flakes.count(job, outcomes[0])
        return outcomes

    def _is_plainly_own(self, job: Job, failure: Failure, *, is_in_streak: bool) -> bool:
        state = self._state
        if failure.kind == "syntax":
            return True
        if state.candidates[START].result is None:  # Any other program is broken on purpose.
            return failure.kind != "error" or not self._is_of_start(job)
        return not is_in_streak and self._is_routine(job, failure)

    def _is_routine(self, job: Job, failure: Failure) -> bool:
        """Says whether a failure is one of the few ways in which free operators often fail."""
        is_paid = any(each.order.model for each in self._state.candidates.pending.values())
        is_known = kind_of(failure) in self._cleared - self._flakes.shared
        return is_known and not (is_paid or self._is_sound(job))

    def _is_sound(self, job: Job) -> bool:
        """Says whether a job's program has passed before. A finalist has, if before a resume."""
        is_finalist = bool(self._state.confirmation and self._state.evidence.open_round)
        return is_finalist or self._flakes.has_passed(job) or self._is_of_start(job)

    async def _tried_again(self, job: Job, failure: Failure) -> list[Outcome] | None:
        """Returns the outcomes of the first try that passes, or None if the failure is lasting."""
        failed_at = time.monotonic()
        if self._state.candidates[START].result:
            async with self._testing:
                if self._last_pass < failed_at:
                    began = time.monotonic()
                    await self._score_start(failure.seed)
                    self._last_pass = began
        for _ in range(self._tries(job, failure) - 1):
            outcomes = await self._counted(job)
            if _failure_of(outcomes) is None:
                return outcomes
        self._cleared.add(kind_of(failure))
        return None

    def _tries(self, job: Job, failure: Failure) -> int:
        if kind_of(failure) in self._flakes.shared:
            return _TRIES_IF_SHARED
        is_only_candidate = self._state.task.change and failure.kind == "error"
        if self._is_sound(job) or is_only_candidate:
            return _TRIES_OF_A_SOUND_PROGRAM
        # Running out of time or memory again would cost much, and is likely.
        is_costly = failure.kind in ("timeout", "memory") or isinstance(job, SolveJob)
        return 1 if is_costly or self._is_routine(job, failure) else _TRIES_OF_A_NEW_PROGRAM

    async def _is_too_frequent(self, job: Job, failure: Failure, *, builds: bool) -> bool:
        """Says whether a failure that went away comes clearly more often than to the start."""
        kind = kind_of(failure)
        if self._is_of_start(job):
            self._flakes.shared.add(kind)
        elif program_of(job) is not None:
            ours, theirs = self._jobs_to_compare(job)
            if self._flakes.is_suspect(ours, theirs, kind):
                with self._writer.live.doing("scorer", "being checked for failures by chance"):
                    if await self._flakes.fails_more_often(ours, theirs, kind, builds=builds):
                        return True
        if kind not in self._forgiven:
            self._forgiven.add(kind)
            who = "The starting program" if kind in self._flakes.shared else "A candidate"
            self._writer.warn(
                f"{who} failed and then passed ({failure.message.rstrip('.')}). Such a run is made "
                "again, and only a candidate that fails clearly more often than the start is out."
            )
        return False

    def _jobs_to_compare(self, job: Job) -> tuple[Job, Job]:
        """Returns a job that scores the same program on one seed, and its like for the start."""
        theirs = self._job_of_start(job.seeds[:1], "repeat")
        if isinstance(job, ProgramJob | SolveJob):
            return job, theirs
        assert isinstance(theirs, ChangeJob) and not isinstance(job, TrialJob)
        if isinstance(job, ChangeJob):
            theirs = replace(job, files=theirs.files, seeds=theirs.seeds, bars=())
        return replace(theirs, files=job.files), theirs

    def _is_of_start(self, job: Job) -> bool:
        return program_of(job) == program_of(self._job_of_start(job.seeds, "repeat"))

    async def _score_start(self, seed: int | None) -> Outcome:
        """Returns the start's outcome on a seed that it has passed, or stops the run."""
        if seed is None or seed not in self._state.search_seeds:
            seed = self._state.search_seeds[0]
        job = self._job_of_start([seed], "repeat")
        kinds: set[str] = set()
        with self._writer.live.doing("scorer", "being checked on the starting program"):
            for _ in range(_TRIES_IF_SHARED if self._flakes.shared else _MAX_TRIES):
                [outcome] = await self._counted(job)
                if outcome.failure is None:
                    self._flakes.shared |= kinds
                    return outcome
                kinds.add(kind_of(outcome.failure))
        assert outcome.failure
        raise RunError(
            "The scorer has stopped working: the starting program, which passed before, now fails "
            f"({outcome.failure.message.rstrip('.')}). No candidate was blamed. Put back what the "
            "scorer needs, or mend it and use `rsi-tui fork`."
        )

    def _job_of_start(self, seeds: Sequence[int], purpose: Purpose) -> Job:
        code = str(self._state.candidates[START].code)
        return self._task.job(code, seeds, purpose, self._state)

    def _within_limits(self, outcome: Outcome) -> Outcome:
        names = dict.fromkeys(name for each in outcome.observations for name in each.metrics)
        short = [name for name in names if len(name) <= MAX_METRIC_NAME]
        if len(short) == len(names) <= MAX_METRICS:
            return outcome
        self._writer.warn(
            f"Some of the scorer's metrics are not kept: the limits are {MAX_METRICS} metrics, "
            f"and {MAX_METRIC_NAME} characters for a name."
        )
        short.sort(key=lambda name: name not in self._state.task.descriptors)
        kept = short[:MAX_METRICS]
        observations = tuple(
            replace(each, metrics={n: each.metrics[n] for n in kept if n in each.metrics})
            for each in outcome.observations
        )
        return replace(outcome, observations=observations)


def _failure_of(outcomes: list[Outcome]) -> Failure | None:
    """Returns why a job failed, unless any of its programs passed."""
    return outcomes[0].failure if all(each.failure for each in outcomes) else None


def _on_failed_seed(job: Job, failure: Failure) -> Job:
    """Narrows the scoring of one program on several seeds to the seed that it failed on."""
    is_scoring = isinstance(job, ChangeJob) or (isinstance(job, ProgramJob) and not job.record)
    has_several = len(job.seeds) > 1 and program_of(job) is not None
    if is_scoring and has_several and failure.seed is not None and failure.seed in job.seeds:
        return replace(job, seeds=(failure.seed,))
    return job
