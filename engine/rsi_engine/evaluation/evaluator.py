"""Scores programs in the sandbox, spread over its slots, and stops early on hopeless ones."""

import asyncio
import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import TypeVar

from rsi_engine.core.candidates import Candidate
from rsi_engine.core.search_state import SearchState
from rsi_engine.tasks.registry import task_of
from rsi_sandbox.protocol import Outcome, Sandbox

T = TypeVar("T")
_RACE_STAGES = (2, 8)
"""A raced program must keep up with its parent on the first 2 seeds, and then on the first 8."""


class Evaluator:
    """Sends a search's programs to the sandbox, and joins the outcomes of the parts."""

    def __init__(self, sandbox: Sandbox, state: SearchState) -> None:
        self._sandbox, self._state, self.task = sandbox, state, task_of(state.task)
        self.unlogged_episodes = 0
        """Counts the episodes used by operators still at work, which no event holds yet."""

    async def score_variants(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None = None
    ) -> list[Outcome]:
        """Scores several variants of one program, which may share a process."""
        parts = self._split(codes, len(codes) * len(seeds))
        calls = (self._sandbox.evaluate(part, seeds, max_steps) for part in parts)
        return [outcome for result in await asyncio.gather(*calls) for outcome in result]

    async def score(self, code: str, seeds: Sequence[int]) -> Outcome:
        parts = self._split(seeds, len(seeds))
        results = await asyncio.gather(*(self._sandbox.evaluate([code], part) for part in parts))
        return _joined([outcome for [outcome] in results])

    async def race(self, code: str, parent: Candidate) -> Outcome:
        """Scores on the search's seeds, but stops with fewer scores if the parent is ahead."""
        state, seeds = self._state, self._state.spec.evaluation.seeds or ()
        assert parent.result and state.leader
        stages = [size for size in _RACE_STAGES if len(seeds) >= max(2 * size, _RACE_STAGES[-1])]
        parts: list[Outcome] = []
        for first, last in zip([0, *stages], [*stages, len(seeds)], strict=True):
            parts.append(await self.score(code, seeds[first:last]))
            if (so_far := _joined(parts)).score is None:
                break
            parents_score = Outcome(scores=parent.result.scores[:last]).mean
            lead = state.task.sign * (so_far.score - parents_score)
            # A tie with the best is worth scoring in full. A tie with any other program is not.
            if lead < 0 or (lead == 0 and parent.fitness < state.leader.fitness):
                break
        return so_far

    def describe_failure(self, outcome: Outcome) -> str | None:
        """Returns the outcome's error with the seed or instance that it came on, if it has one."""
        if (failure := outcome.failure) is None:
            return None
        unit = "instance" if self.task.spec.instances else "seed"
        return f"{failure.message}, on {unit} {self.task.spec.name_of(failure.seed)}"

    def _split(self, items: Sequence[T], episodes: int) -> list[Sequence[T]]:
        slots = self._sandbox.slots
        count = min(len(items), self.task.max_parts(episodes, slots))
        if slots == 1 or count < 2:
            return [items]
        count -= count % slots if count > slots else 0
        edges = [n * len(items) // count for n in range(count + 1)]
        return [items[start:end] for start, end in itertools.pairwise(edges)]


def _joined(parts: list[Outcome]) -> Outcome:
    """Joins one program's outcomes on several lists of seeds into a single outcome."""
    if len(parts) == 1:
        return parts[0]
    failed = next((part for part in parts if part.failure), None)
    metrics = {}
    for name in dict.fromkeys(name for part in parts for name in part.metrics):
        having = [part for part in parts if name in part.metrics]
        weights = [len(part.scores) or 1 for part in having]
        metrics[name] = fmean([part.metrics[name] for part in having], weights)
    return Outcome(
        scores=() if failed else tuple(score for part in parts for score in part.scores),
        failure=failed.failure if failed else None,
        metrics=metrics,
        feedback="\n".join(dict.fromkeys(part.feedback for part in parts if part.feedback))[:4000],
        output=failed.output if failed else next((p.output for p in parts if p.output), ""),
        episodes=sum(part.episodes for part in parts),
        steps=sum(part.steps for part in parts),
        seconds=sum(part.seconds for part in parts),
    )
