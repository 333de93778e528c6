"""The free operators: parents in, a program out, and no model call."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.core.candidates import Candidate
from rsi_engine.core.state import State
from rsi_engine.operators.tune.chain import RestartState, TuningChain
from rsi_engine.programs import parsing
from rsi_sandbox.protocol import Outcome

_TRIES = 12


class NoProposal(Exception):
    """The operator can do nothing with these parents. The proposal is skipped."""


class Proposal(NamedTuple):
    code: str
    name: str
    description: str = ""
    tuning: TuningChain | None = None
    unpruned: str = ""


@dataclass
class OperatorContext:
    """What an operator works with. It counts the evaluations that the operator asks for."""

    state: State
    parents: list[Candidate]
    rng: random.Random
    evaluate: Callable[[Sequence[str], Sequence[int], int | None], Awaitable[list[Outcome]]]
    may_continue: Callable[[], bool]
    line: TuningChain | None = None
    """The line of tuning that this child goes on with."""
    turn: RestartState = field(default_factory=RestartState)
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

    def first_new(self, attempt: Callable[[], Proposal | None], otherwise: str) -> Proposal:
        """Tries a cheap random edit until it gives a program that the run has not seen."""
        for _ in range(_TRIES):
            if child := attempt():
                try:
                    fingerprint = parsing.fingerprint(child.code, is_policy=False)
                except parsing.InvalidProgram:
                    continue
                if fingerprint not in self.state.fingerprints:
                    return child
        raise NoProposal(otherwise)


Operator = Callable[[OperatorContext], Awaitable[Proposal]]
