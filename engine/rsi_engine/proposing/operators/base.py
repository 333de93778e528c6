"""Defines the interface of an operator, which makes a new program from parent programs."""

import contextlib
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from rsi_engine.config.budget import shares_used
from rsi_engine.files import parsing
from rsi_engine.models.dispatcher import LLMDispatcher
from rsi_engine.proposing.moves import ChainProgress
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.live_work import Job
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_sandbox.jobs import SolveJob
from rsi_sandbox.outcomes import Outcome
from rsi_sandbox.protocol import Solved

_MAX_ATTEMPTS = 12


class NoProposal(Exception):
    """The operator can do nothing with these parents, so the candidate is skipped."""


class TrialsFailed(NoProposal):
    """Every program that the operator tried out has failed. The run's summary gives the error."""


class Proposal(NamedTuple):
    """Holds a new program, with the short `name` that the leaderboard shows for it."""

    code: str
    name: str
    description: str = ""
    operator_state: Any = None
    """A dict or struct to store. It comes back as plain JSON, in the `Written` event for `tell`."""
    unpruned: str = ""  # A fuller version of the code, for later proposals to start from.


@dataclass
class OperatorContext:
    """Gives an operator what it needs for one proposal, and counts the evaluations it uses."""

    state: SearchState
    candidate: Candidate
    """The candidate that is being made. It has no code yet, unless this is a repair."""
    rng: random.Random
    """The only source of randomness that an operator may use, so that a resume repeats it."""
    evaluator: Evaluator
    llm: LLMDispatcher | None = None
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0
    last_error: str = ""  # How a trial last failed.
    job: Job = field(default_factory=lambda: Job("", "", 0.0))
    """Viewers see this while the operator works. It may set `stage` and `done`."""

    @property
    def parents(self) -> list[Candidate]:
        """Returns the candidates that the new one is to be made from."""
        return [self.state.candidates[id] for id in self.candidate.order.parents]

    @property
    def task(self) -> Task:
        """Returns the run's task."""
        return self.evaluator.task

    @property
    def repository(self) -> RepositoryTask:
        """Returns the task, for an operator that only runs on repositories."""
        task = self.task
        assert isinstance(task, RepositoryTask)
        return task

    async def evaluate(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None = None
    ) -> list[Outcome]:
        """Scores trial programs in the sandbox, at the run's expense. They are not logged."""
        outcomes = await self.evaluator.score_variants(codes, seeds, max_steps)
        self._charge(outcomes)
        return outcomes

    async def play_each(
        self, codes: Sequence[str], seeds: Sequence[int], max_steps: int | None
    ) -> list[Outcome]:
        """Plays each trial policy on the seed at the same place, at the run's expense."""
        outcomes = await self.evaluator.play_each(codes, seeds, max_steps)
        self._charge(outcomes)
        return outcomes

    async def solve(self, job: SolveJob, seeds: Sequence[int]) -> Solved:
        """Has the sandbox optimise a function's result, at the run's expense."""
        self._charge([outcome := await self.evaluator.solve(job, seeds)])
        if outcome.failure:
            return Solved(refusal=outcome.failure.message)
        return msgspec.json.decode(outcome.recording, type=Solved)

    def _charge(self, outcomes: Sequence[Outcome]) -> None:
        episodes = sum(outcome.episodes for outcome in outcomes)
        errors = (each.failure.message for each in outcomes if each.failure)
        self.last_error = next(errors, self.last_error)
        self.episodes += episodes
        self.evaluator.unlogged_episodes += episodes
        self.steps += sum(outcome.steps for outcome in outcomes)
        self.seconds += sum(outcome.seconds for outcome in outcomes)

    def shares_used(self) -> dict[str, float]:
        """Returns the used share of each of the search's limits."""
        return shares_used(self.state.search_budget(), self.state.used(time.time()))

    def may_continue(self) -> bool:
        """Says whether the budget allows more trials. A pause, which stops the clock, does not."""
        state = self.state
        budget = self.state.search_budget()
        limit = budget.episodes
        if (limit) and state.usage.total.episodes + self.evaluator.unlogged_episodes >= limit:
            return False
        has_time = self.shares_used().get("minutes", 0) < 1
        return has_time and not state.clock.paused and not state.target_reached()

    def first_new(self, attempt: Callable[[], Proposal | None], otherwise: str) -> Proposal:
        """Repeats a cheap random edit until it gives a valid program that the run has not tried."""
        for _ in range(_MAX_ATTEMPTS):
            with contextlib.suppress(parsing.InvalidProgram):
                proposal = attempt()
                tried = self.state.candidates.fingerprints
                if proposal and self.task.fingerprint(proposal.code) not in tried:
                    return proposal
        raise NoProposal(otherwise)


class Operator(ABC):
    """Makes a new program from parent programs. Only `propose` has to be written.

    To add an operator, subclass this in a new file and name it in `registry.py`. A run has one
    instance of each, which may keep state if it builds that state in `tell` alone.
    """

    parent_count = 1  # The most parents that it takes. If this is over 1, it gets at least 2.
    fallback = "mutate"  # Runs in its place if it takes several parents and there is only one.
    uses_model = False
    stops_if_behind_parent = False
    """Whether scoring may stop early for a program that falls behind its parent on a few seeds."""

    @abstractmethod
    async def propose(self, context: OperatorContext) -> Proposal:
        """Returns a new program, changed only inside its evolve blocks, or raises `NoProposal`."""

    def tries_again(self, candidate: Candidate, state: SearchState) -> bool:
        """Says whether `propose` should be called again for a candidate that was rejected."""
        return False

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        """Names the operator that should run instead, if this one does not suit the request."""
        return self.fallback if self.parent_count > 1 and len(request.parents) < 2 else None

    def applies(self, request: ProposalRequest, state: SearchState) -> bool:
        """Says whether it is worth offering to the controller, if the user named no operators."""
        return True

    def is_busy(self, request: ProposalRequest, state: SearchState) -> bool:
        """Says whether the request must wait for an earlier proposal of this operator's."""
        return False

    def progress(self, request: ProposalRequest, state: SearchState) -> ChainProgress | None:
        """Describes the chain that the request could continue, so that a move is chosen for it."""
        return None

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        """Returns the `Asked` event to log, in which an operator may swap the parents."""
        return order

    def tell(self, event: events.Event, state: SearchState) -> None:  # noqa: B027
        """Receives all operators' events, live and again on a resume, but no held-out score."""
