"""A search picks parents and survivors. It does no I/O, and reads no clock."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from rsi_engine.config.spec import Budget, Spec
from rsi_engine.core import events
from rsi_engine.core.candidates import Candidate
from rsi_engine.core.events import Event
from rsi_engine.core.state import State
from rsi_engine.llm.replies import without_thinking
from rsi_engine.tasks.base import TaskSpec

FREE_SHARES = {"tune": 0.5, "mutate": 0.35, "splice": 0.15}
_TUNE_BESIDE_A_MODEL = 0.2


def with_tuning(**model_shares: float) -> dict[str, float]:
    """Models write good structure and poor constants, so one proposal in five tunes."""
    scale = (1 - _TUNE_BESIDE_A_MODEL) / sum(model_shares.values())
    scaled = {name: share * scale for name, share in model_shares.items()}
    return scaled | {"tune": _TUNE_BESIDE_A_MODEL}


@dataclass(frozen=True, kw_only=True)
class ProposalRequest:
    """Room for one child. The operator takes as many `parents`, from the first, as it needs.

    `with_model` and `free` are the operators' default shares. The rest is as in `Asked`.
    """

    parents: tuple[str, ...]
    with_model: Mapping[str, float]
    free: Mapping[str, float] = field(default_factory=lambda: FREE_SHARES)
    inspirations: tuple[str, ...] = ()
    group: str | None = None
    generation: int | None = None
    guidance: str = ""
    show_seeds: bool = True
    unlike: tuple[str, ...] = ()
    max_similarity: float | None = None
    keeps_parent: bool = False
    """Whether `tune` must take this very parent, and not the tip of an open line."""


class Wait:
    """Nothing can be asked until work in flight is done."""


@dataclass(frozen=True)
class Done:
    reason: str


Move = ProposalRequest | Wait | Done | events.Decided | events.Consulted
S = TypeVar("S", bound=Struct)


class Search(Generic[S]):
    """`ask` changes nothing, and `tell` sees every event, so replaying a log rebuilds a search."""

    Settings: ClassVar[type[Any]]
    default_proposals: ClassVar[int]

    def __init__(self, settings: S, spec: Spec, task: TaskSpec) -> None:
        self.settings, self.sign = settings, task.sign
        self.has_model = bool(spec.models.names)

    @classmethod
    def budget(cls, settings: S, given: Budget) -> Budget:
        return given if given != Budget() else Budget(proposals=cls.default_proposals)

    @classmethod
    def check(cls, settings: S, spec: Spec) -> None:
        """Raise `UsageError` if the settings cannot go together."""

    def ask(self, state: State, rng: random.Random) -> Move:
        raise NotImplementedError

    def tell(self, event: Event, state: State) -> None:
        match event:
            case events.Asked():
                self.on_asked(state.candidates[event.candidate])
            case events.Scored() | events.Failed() | events.Skipped():
                self.on_settled(state.candidates[event.candidate])
            case events.Decided():
                self.on_decided(event, state)
            case events.Consulted():
                self.on_consulted(event)
            case events.Replied(topic=str(topic)):
                self.on_answer(topic, without_thinking(event.text))

    def on_asked(self, candidate: Candidate) -> None: ...

    def on_settled(self, candidate: Candidate) -> None: ...

    def on_decided(self, decision: events.Decided, state: State) -> None: ...

    def on_consulted(self, question: events.Consulted) -> None: ...

    def on_answer(self, topic: str, text: str) -> None: ...


def island_names(count: int) -> list[str]:
    return [f"island {number}" for number in range(1, count + 1)]


def ids(candidates: Iterable[Candidate]) -> tuple[str, ...]:
    return tuple(candidate.id for candidate in candidates)


def some(rng: random.Random, pool: Sequence[Candidate], count: int) -> list[Candidate]:
    """Up to `count` distinct members, drawn uniformly."""
    return rng.sample(pool, min(count, len(pool)))


def with_mates(rng: random.Random, parent: Candidate, pool: Iterable[Candidate]) -> tuple[str, ...]:
    """A parent, then two others for an operator that takes several."""
    return ids([parent, *some(rng, [other for other in pool if other is not parent], 2)])
