"""Spends evaluations well: spreads one over the sandbox's slots, and races a doubtful child."""

import asyncio
from collections.abc import Sequence
from statistics import fmean
from typing import TypeVar

from rsi_engine.core.candidates import Candidate
from rsi_engine.core.state import State
from rsi_sandbox.protocol import Outcome, Sandbox

T = TypeVar("T")
_FEWEST_EPISODES_A_PART = 16
_HEATS = (2, 8)
"""A raced child must keep up with its parent on this many seeds, then on that many."""


class Evaluator:
    def __init__(self, sandbox: Sandbox, state: State) -> None:
        self._sandbox, self._state = sandbox, state

    async def variants(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None = None
    ) -> list[Outcome]:
        parts = self._split(codes, len(codes) * len(seeds))
        results = await asyncio.gather(
            *(self._sandbox.evaluate(p, seeds, max_steps) for p in parts)
        )
        return [outcome for result in results for outcome in result]

    async def program(self, code: str, seeds: Sequence[int]) -> Outcome:
        parts = self._split(seeds, len(seeds))
        results = await asyncio.gather(*(self._sandbox.evaluate([code], part) for part in parts))
        return _joined([outcome for [outcome] in results])

    async def race(self, code: str, parent: Candidate) -> Outcome:
        """On the search seeds. It has fewer scores than there are seeds if it dropped out."""
        state, seeds = self._state, self._state.spec.evaluation.seeds or ()
        assert parent.result and state.best
        heats = [size for size in _HEATS if 2 * size <= len(seeds) and len(seeds) >= _HEATS[-1]]
        parts: list[Outcome] = []
        for first, last in zip([0, *heats], [*heats, len(seeds)], strict=True):
            parts.append(await self.program(code, seeds[first:last]))
            if (so_far := _joined(parts)).score is None:
                break
            lead = state.task.sign * (
                so_far.score - Outcome(scores=parent.result.scores[:last]).mean
            )
            # Drawing level with a leader is worth knowing; with anyone else it is not.
            if lead < 0 or (lead == 0 and parent.fitness < state.best.fitness):
                break
        return so_far

    def _split(self, items: Sequence[T], episodes: int) -> list[Sequence[T]]:
        """For a policy, twice as many parts as slots, since episodes differ in length."""
        slots = self._sandbox.slots
        if self._state.task.kind == "policy":
            count = min(len(items), episodes // _FEWEST_EPISODES_A_PART, 2 * slots)
        else:
            count = min(len(items), slots)
        if slots == 1 or count < 2:
            return [items]
        count -= count % slots if count > slots else 0
        return [
            items[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count)
        ]


def _joined(parts: list[Outcome]) -> Outcome:
    """One program's outcomes on several lists of seeds, as if on one."""
    if len(parts) == 1:
        return parts[0]
    failed = next((part for part in parts if part.failure), None)
    metrics = {}
    for name in dict.fromkeys(name for part in parts for name in part.metrics):
        having = [part for part in parts if name in part.metrics]
        metrics[name] = fmean(
            [p.metrics[name] for p in having], [len(p.scores) or 1 for p in having]
        )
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
