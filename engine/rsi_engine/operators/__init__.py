"""The free operators: parents in, a program out, and no model call."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine import programs
from rsi_engine.records import Candidate
from rsi_engine.state import State
from rsi_engine.tuning import Tuning, Turn
from rsi_sandbox.protocol import Outcome

_TRIES = 12


class NoChild(Exception):
    """The operator can do nothing with these parents. The proposal is skipped."""


class Child(NamedTuple):
    code: str
    name: str
    description: str = ""
    tuning: Tuning | None = None
    unpruned: str = ""


@dataclass
class Bench:
    """What an operator works with. It counts the evaluations that the operator asks for."""

    state: State
    parents: list[Candidate]
    rng: random.Random
    evaluate: Callable[[Sequence[str], Sequence[int], int | None], Awaitable[list[Outcome]]]
    may_continue: Callable[[], bool]
    line: Tuning | None = None
    """The line of tuning that this child goes on with."""
    turn: Turn = field(default_factory=Turn)
    """That of a new line, if none is open."""
    episodes: int = 0
    steps: int = 0

    async def try_out(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None = None
    ) -> list[Outcome]:
        outcomes = await self.evaluate(codes, seeds, max_steps)
        self.episodes += sum(outcome.episodes for outcome in outcomes)
        self.steps += sum(outcome.steps for outcome in outcomes)
        return outcomes

    def first_new(self, attempt: Callable[[], Child | None], otherwise: str) -> Child:
        """Tries a cheap random edit until it gives a program that the run has not seen."""
        for _ in range(_TRIES):
            if child := attempt():
                try:
                    fingerprint = programs.fingerprint(child.code, is_policy=False)
                except programs.Unusable:
                    continue
                if fingerprint not in self.state.fingerprints:
                    return child
        raise NoChild(otherwise)


Operator = Callable[[Bench], Awaitable[Child]]
