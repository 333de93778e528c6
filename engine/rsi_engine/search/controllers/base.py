"""Defines the interface of a controller, which chooses each operator and each move of `tune`."""

import random
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, Self

from rsi_engine.proposing.moves import ChainProgress, Move
from rsi_engine.runs.events import Event
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.usage import Usage
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.controllers.rules import move_by_rules
from rsi_engine.util.errors import UsageError

_SECONDS_TO_LOG = 0.002  # This is the engine's own time to ask for a proposal and to store it.


class Choice(NamedTuple):
    """Names the chosen operator, with the value that the controller gave to each, if it did."""

    operator: str
    values: dict[str, float]


class MoveChoice(NamedTuple):
    """Names the chosen move, with the value that the controller gave to each, if it did."""

    move: Move
    values: dict[Move, float]


class Controller(ABC):
    """Chooses operators, and the moves of `tune`. Only `choose` has to be written.

    To add a controller, subclass this in a new file and name it in `registry.py`. It may keep
    state, if it builds that state in `tell` alone.
    """

    @classmethod
    def weights_to_store(cls, given: Path | None) -> bytes:
        """Returns the weights for a new run to keep, given the user's `--controller-weights`."""
        if given:
            raise UsageError("--controller-weights needs --controller dqn.")
        return b""

    @classmethod
    def for_run(cls, folder: RunFolder) -> Self:
        """Builds the controller from whatever `weights_to_store` left in the run's folder."""
        return cls()

    @abstractmethod
    def choose(self, state: SearchState, shares: dict[str, float], rng: random.Random) -> Choice:
        """Picks a key of `shares`, which holds the weight that the user or the search gave it."""

    def next_move(self, chain: ChainProgress, rng: random.Random) -> MoveChoice:
        """Picks one of the moves that a chain of `tune` offers."""
        return MoveChoice(move_by_rules(chain), {})

    def tell(self, event: Event, state: SearchState) -> None:  # noqa: B027
        """Receives the run's events, live and again on a resume, but no held-out score."""


def choose_highest(values: dict[str, float], rng: random.Random) -> Choice:
    """Picks the highest value, and breaks a tie at random. Infinity means "try this next"."""
    highest = max(values.values())
    tied = [name for name, value in values.items() if value == highest]
    return Choice(rng.choice(tied), values)


def operator_cost(used: Usage, state: SearchState) -> float:
    """Returns the share of the run's work plus the share of its tokens that an operator used.

    With a limit on minutes, work is the sandbox's and the engine's time. Otherwise it is steps, so
    that a seeded run repeats, and then a proposal costs at least a tenth of an average one.
    """
    total = state.usage.total
    tokens = used.tokens / max(total.tokens, 1)
    if state.budget.minutes:
        return _seconds_spent(used) / _seconds_spent(total) + tokens
    share = used.steps / max(total.steps, 1) + tokens
    least = 0.1 / max(total.asked, 1) * max(used.asked, 1)
    return max(share, least)


def _seconds_spent(usage: Usage) -> float:
    return usage.seconds + _SECONDS_TO_LOG * max(usage.asked, 1)
