"""Defines the interface of a search, which chooses parents and survivors, and does no I/O."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from rsi_engine.config.options import About
from rsi_engine.config.spec import Budget, Count, Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.replies.thinking import without_thinking
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState

_TUNE_BESIDE_A_MODEL = 0.2
_SOLVE_BESIDE_A_MODEL = 0.1
MigrationInterval = Annotated[Count, About("Proposals between exchanges among islands.", "N")]


def with_tuning(**model_shares: float) -> dict[str, float]:
    """Adds `tune` and `solve` to a model's operators, since models write poor constants."""
    scale = (1 - _TUNE_BESIDE_A_MODEL) / sum(model_shares.values())
    scaled = {name: share * scale for name, share in model_shares.items()}
    return scaled | {"tune": _TUNE_BESIDE_A_MODEL, "solve": _SOLVE_BESIDE_A_MODEL}


class Wait:
    """Says that nothing can be proposed until some of the current work is done."""


@dataclass(frozen=True)
class Done:
    """Says that the search has ended, and why."""

    reason: str


Move = ProposalRequest | Wait | Done | events.Decided | events.Consulted
S = TypeVar("S", bound=Struct)


class Search(ABC, Generic[S]):
    """Chooses what to breed from. Only `Settings` and `ask` have to be written.

    To add a search, subclass this in a new file and name it in `registry.py`. `ask` must change
    nothing: a search builds its state from events, in the `on_` methods, so a resume rebuilds it.
    """

    Settings: ClassVar[type[Any]]  # A struct whose fields become the search's flags.
    default_proposals: ClassVar[int] = 250
    takes_tactics: ClassVar[bool] = True  # Whether a model is asked for new ideas on a plateau.

    def __init__(self, settings: S, spec: Spec, task: TaskSpec) -> None:
        self.settings = settings
        self.sign = task.sign
        self.has_model = bool(spec.models.proposers)

    @classmethod
    def budget(cls, settings: S, given: Budget) -> Budget:
        """Returns the run's budget: the one that the user gave, or else this search's default."""
        if given == Budget():
            return Budget(proposals=cls.default_proposals)
        return given

    @classmethod
    def check(cls, settings: S, spec: Spec, *, names_free_operators: bool) -> None:
        """Raises `UsageError` if the search's settings do not suit the run's others."""

    @abstractmethod
    def ask(self, state: SearchState, rng: random.Random) -> Move:
        """Returns what to do next. A change to the population must be a `Decided` event."""

    def tell(self, event: events.Event, state: SearchState) -> None:
        """Passes an event to the `on_` method that handles it."""
        match event:
            case events.Steered():
                self.has_model = bool(state.spec.models.proposers)
            case events.Asked():
                self.on_asked(state.candidates[event.candidate])
            case events.Scored() | events.Failed() | events.Skipped():
                self.on_settled(state.candidates[event.candidate])
            case events.Repeated() if not state.evidence.open_round:
                rivals = (state.candidates[id] for id in state.evidence.rounds[-1].plan.candidates)
                self.on_reestimated([each for each in rivals if each.order.operator != TRIM])
            case events.Decided():
                self.on_decided(event, state)
            case events.Consulted():
                self.on_consulted(event)
            case events.Replied(topic=str(topic)):
                self.on_answer(topic, without_thinking(event.text))

    def on_asked(self, candidate: Candidate) -> None:
        """Is told of a new candidate, before it has any code."""

    def on_settled(self, candidate: Candidate) -> None:
        """Is told that a candidate has been scored, has failed or has been skipped."""

    def on_reestimated(self, candidates: list[Candidate]) -> None:
        """Is told which candidates have a new `estimate`, in case the search keeps a copy of it."""

    def on_decided(self, decision: events.Decided, state: SearchState) -> None:
        """Carries out a decision that `ask` returned, now that it is logged."""

    def on_consulted(self, question: events.Consulted) -> None:
        """Is told that a question which `ask` returned is on its way to a model."""

    def on_answer(self, topic: str, text: str) -> None:
        """Receives the model's answer to the question with this topic."""


def island_names(count: int) -> list[str]:
    """Returns "island 1", "island 2" and so on."""
    return [f"island {number}" for number in range(1, count + 1)]


def ids(candidates: Iterable[Candidate]) -> tuple[str, ...]:
    """Returns the candidates' ids, in the same order."""
    return tuple(candidate.id for candidate in candidates)


def some(rng: random.Random, pool: Sequence[Candidate], count: int) -> list[Candidate]:
    """Draws up to `count` distinct members of the pool, uniformly."""
    return rng.sample(pool, min(count, len(pool)))


def with_mates(rng: random.Random, parent: Candidate, pool: Iterable[Candidate]) -> tuple[str, ...]:
    """Returns the ids of a parent and of two others, for operators that take several."""
    others = [other for other in pool if other is not parent]
    return ids([parent, *some(rng, others, 2)])
