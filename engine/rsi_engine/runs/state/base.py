"""Defines the state that every kind of run has. The engine, the app and the reports share it."""

import random
from abc import ABC, abstractmethod

from rsi_engine.runs import commands, events
from rsi_engine.runs.state.candidates import START, Candidate, CandidateIndex, Spent
from rsi_engine.runs.state.leaders import Leaders
from rsi_engine.runs.state.score_unit import unit_of_score
from rsi_engine.runs.state.shortening import Shortening
from rsi_engine.runs.state.status import Clock, EngineStatus
from rsi_engine.runs.state.usage import UsageTotals
from rsi_engine.runs.state.verdict import Verdict

TREND_POINTS = 16


class RunState(ABC):
    """Holds what a run's events add up to. Only `apply` changes it, one event at a time."""

    has_winner = True

    def __init__(self, started: events.Started) -> None:
        self.id = started.id
        self.spec = started.spec
        self.task = started.task
        self.created = started.time
        self.seq = started.seq
        self.budget = started.spec.budget
        self.origin = started.origin
        self.changes: list[tuple[int, str]] = []
        """Each change of settings: how many proposals came before it, and its description."""
        self.clock = Clock(started.time)
        self.engine = EngineStatus()
        self.candidates = CandidateIndex(self.task.sign)
        self.usage = UsageTotals(self.candidates)
        self.leaders = Leaders(self.candidates)

    @property
    @abstractmethod
    def method(self) -> str:
        """Names the search or the training algorithm, for a list of runs."""

    @property
    @abstractmethod
    def is_set_up(self) -> bool:
        """Says whether the run is past the point at which a bad task or setting would show."""

    @abstractmethod
    def trend(self) -> tuple[float, ...]:
        """Returns the run's progress at `TREND_POINTS` even steps, for a sparkline."""

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """Returns the settings by which `rsi-tui compare` tells methods apart."""

    @abstractmethod
    def final_heldout(self) -> list[events.Measured]:
        """Returns the held-out measurement of each program that the run hands over."""

    @property
    def repeats(self) -> int:
        """Counts the independent searches or learners that share the run's usage."""
        return 1

    @property
    def proposals(self) -> int:
        """Counts the programs that a search has proposed. A study proposes none."""
        return 0

    @property
    def unit(self) -> str | None:
        """Returns the unit of the score, such as `ms`, if that is a time, a rate or a size."""
        start = self.candidates.get(START)
        return unit_of_score(self.task, start.result) if start and start.result else None

    @property
    def leader(self) -> Candidate | None:
        """Returns the candidate with the top search score, which may owe it to luck."""
        return self.leaders.history[-1] if self.leaders.history else None

    @property
    def best(self) -> Candidate | None:
        """Returns the program that the run hands over: the winner, or until then the leader."""
        return self.leaders.best

    @property
    def verdict(self) -> Verdict | None:
        """Returns whether the winner was shown to beat the start, if the run has tested that."""
        return None

    @property
    def shortening(self) -> Shortening | None:
        """Returns the search for a shorter policy than the best, if the run has got that far."""
        return None

    @property
    def offers(self) -> list[events.Offered]:
        """Returns the short programs that the run hands over beside the best."""
        return self.shortening.offers if self.shortening else []

    @property
    def best_heldout(self) -> events.Measured | None:
        """Returns the best program's held-out measurement, if it has one."""
        return self.leaders.heldout.get(self.best.id) if self.best else None

    @property
    def spent(self) -> Spent:
        """Returns how much of each kind of budget the run has used so far."""
        used = self.usage.total
        proposals = max(used.settled - 1 - self.candidates.uncounted, 0)  # The start is not one.
        return Spent(proposals, used.episodes, used.calls, self.clock.seconds, used.dollars)

    def warnings(self) -> list[str]:
        """Returns what every summary of the run should warn of."""
        return list(self.engine.warnings)

    def refusal(self, request: commands.Request) -> str | None:
        """Says why the run cannot breed or score what the user asks for, or None if it can."""
        return "there is no such program to start from"

    def rng(self, purpose: str, *numbers: int) -> random.Random:
        """Returns a generator seeded by the run's seed and these labels, which may not change."""
        return random.Random(f"{self.spec.seed} {purpose} {numbers}")

    def apply(self, event: events.Event) -> None:
        """Updates the state with the next event in the log."""
        self.seq = event.seq
        self.clock.apply(event)
        self.engine.apply(event)
        self.candidates.apply(event)
        self.usage.apply(event)
        if self.has_winner:
            self.leaders.apply(event)
        if isinstance(event, events.Scored):
            # A candidate was paid for when its reply came, which may be long before its score.
            candidate = self.candidates[event.candidate]
            now = self.spent
            candidate.spent = Spent(
                proposals=now.proposals,
                episodes=now.episodes,
                calls=candidate.spent.calls,
                seconds=now.seconds,
                dollars=candidate.spent.dollars,
            )
        elif isinstance(event, (events.Asked, events.Replied)) and event.candidate:
            self.candidates[event.candidate].spent = self.spent
