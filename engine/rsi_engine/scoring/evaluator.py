"""Scores programs in the sandbox, spread over its slots."""

import asyncio
import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.base import Purpose, Task
from rsi_sandbox.jobs import Job, ProgramJob, SolveJob
from rsi_sandbox.outcomes import Observation, Outcome
from rsi_sandbox.protocol import Sandbox, Trace

T = TypeVar("T")
_MAX_FEEDBACK_CHARS = 4000


class Evaluator:
    """Sends a run's programs to the sandbox, and joins the outcomes of the parts."""

    def __init__(self, sandbox: Sandbox, state: SearchState, task: Task) -> None:
        self.sandbox = sandbox
        self.state = state
        self.task = task
        self.unlogged_episodes = 0
        """Counts the episodes used by operators still at work, which no event holds yet."""

    async def do(self, job: Job) -> Outcome:
        """Has the sandbox do a job that is about one program."""
        [outcome] = await self.sandbox.evaluate(job)
        return outcome

    async def score(self, code: str, seeds: Sequence[int], purpose: Purpose = "repeat") -> Outcome:
        """Scores one program on each seed."""
        parts = self._split(seeds, len(seeds))
        jobs = [self.task.job(code, part, purpose, self.state) for part in parts]
        return joined(await asyncio.gather(*map(self.do, jobs)))

    async def score_variants(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None = None
    ) -> list[Outcome]:
        """Scores several variants of a one-file program, which may share a process."""
        parts = self._split(codes, len(codes) * len(seeds))
        jobs = [ProgramJob(tuple(part), max_steps, seeds=tuple(seeds)) for part in parts]
        return await self._do_all(jobs)

    async def play_each(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None
    ) -> list[Outcome]:
        """Plays one episode of each variant of a policy, on the seed at the same place.

        Starting a process costs as much as several short episodes, so each slot gets one job.
        """
        size = math.ceil(len(codes) / max(self.sandbox.slots, 1))
        jobs = []
        for first in range(0, len(codes), size):
            part = tuple(codes[first : first + size])
            own = tuple(seeds[first : first + size])
            jobs.append(ProgramJob(part, max_steps, seeds=own[:1], own_seeds=own))
        return await self._do_all(jobs)

    async def _do_all(self, jobs: Sequence[Job]) -> list[Outcome]:
        results = await asyncio.gather(*map(self.sandbox.evaluate, jobs))
        return [outcome for result in results for outcome in result]

    async def solve(self, job: SolveJob, seeds: Sequence[int]) -> Outcome:
        """Has the sandbox optimise a function's result."""
        return await self.do(msgspec.structs.replace(job, seeds=tuple(seeds)))

    async def with_trace(self, candidate: Candidate, scored: events.Scored) -> events.Scored:
        """Runs a likely parent again on its worst seeds, to tell a model how it behaves."""
        state = self.state
        parent = state.candidates.first_parent(candidate)
        is_gain = state.task.sign * scored.score > parent.fitness
        is_wanted = is_gain or (self.task.is_policy and candidate.order.model)
        if not (state.spec.models.proposers and self.task.traced_seeds and is_wanted):
            return scored
        pairs = zip(scored.scores, state.search_seeds, strict=True)
        worst_first = [seed for _, seed in sorted(pairs, key=lambda p: state.task.sign * p[0])]
        stride = math.ceil(len(worst_first) / self.task.traced_seeds)
        job = ProgramJob((str(candidate.code),), record="trace", seeds=tuple(worst_first[::stride]))
        outcome = await self.do(job)
        trace = Trace()
        with contextlib.suppress(msgspec.MsgspecError):  # A failure here costs only the trace.
            trace = msgspec.json.decode(outcome.recording, type=Trace)
        return msgspec.structs.replace(
            scored,
            trace=trace.text,
            contract=trace.contract if candidate is parent else "",
            episodes=scored.episodes + outcome.episodes,
        )

    def describe_failure(self, outcome: Outcome) -> str | None:
        """Returns the outcome's error with the seed or instance that it came on, if it has one."""
        failure = outcome.failure
        if failure is None:
            return None
        unit = "instance" if self.task.spec.instances else "seed"
        return f"{failure.message}, on {unit} {self.task.spec.name_of(failure.seed)}"

    def observations_to_log(self, outcome: Outcome) -> tuple[Observation, ...]:
        """Returns what an event keeps beside the scores. A policy has too many episodes."""
        if self.task.is_policy or outcome.failure:
            return ()
        return outcome.observations

    def _split(self, items: Sequence[T], episodes: int) -> list[Sequence[T]]:
        slots = self.sandbox.slots
        count = min(len(items), self.task.max_parts(episodes, slots))
        if slots == 1 or count < 2:
            return [items]
        if count > slots:
            count -= count % slots
        edges = [n * len(items) // count for n in range(count + 1)]
        return [items[start:end] for start, end in itertools.pairwise(edges)]


def joined(parts: Sequence[Outcome]) -> Outcome:
    """Joins one program's outcomes on several lists of seeds into a single outcome."""
    if len(parts) == 1:
        return parts[0]
    kept = [part for part in parts if part.failure][:1] or parts
    feedback = dict.fromkeys(part.feedback for part in parts if part.feedback)
    return Outcome(
        observations=tuple(each for part in kept for each in part.observations),
        feedback="\n".join(feedback)[:_MAX_FEEDBACK_CHARS],
        output=next((part.output for part in kept if part.output), ""),
        check_seconds_saved=min(part.check_seconds_saved for part in parts),
        episodes=sum(part.episodes for part in parts),
        steps=sum(part.steps for part in parts),
        seconds=sum(part.seconds for part in parts),
    )
