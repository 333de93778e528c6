"""Defines the state of a search: a run that evolves programs until its budget is used."""

import bisect
import math
import statistics
from collections import deque

from rsi_engine.config.budget import Used, extend
from rsi_engine.config.spec import Budget
from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START
from rsi_engine.core.state import TREND_POINTS, RunState

_ONE_SIDED_95 = 1.645
_NOTABLE_DROP = 0.1
"""A held-out score gets a warning if it lacks this share of the search's gain over the start."""


class SearchState(RunState):
    """Adds the search's decisions, the user's requests, and progress towards the budget."""

    def __init__(self, started: events.Started) -> None:
        super().__init__(started)
        self.moves = 0
        """Counts the search's proposals, decisions and questions. Each has its own random seed."""
        self.decisions: list[events.Decided] = []
        self.open_questions: dict[str, events.Consulted] = {}
        self.requests = deque[commands.Request]()
        self.hint = ""
        self.last_choice: events.Asked | None = None
        """The latest proposal for which the controller logged its value of each operator."""
        self.last_recorded_generation = 0

    @property
    def method(self) -> str:
        return self.spec.search

    @property
    def is_set_up(self) -> bool:
        return self.best is not None

    @property
    def proposals(self) -> int:
        return max(0, len(self.candidates) - 1)

    @property
    def is_noisy(self) -> bool:
        """Says whether fresh seeds can tell more about a program than the search's own seeds."""
        return bool(self.spec.evaluation.heldout_seeds) and not self.task.holds_out_data

    @property
    def cannot_count_dollars(self) -> bool:
        return self.budget.dollars is not None and self.usage.total.unpriced_calls > 0

    def used(self, now: float) -> Used:
        total, minutes = self.usage.total, self.clock.seconds_at(now) / 60
        return Used(self.proposals, total.episodes, minutes, total.dollars)

    def extended_budget(self, more: Budget) -> Budget:
        used = self.used(self.clock.updated)
        return extend(self.budget, more, used, target_reached=self.target_reached())

    def meets_target(self, fitness: float) -> bool:
        return self.budget.target is not None and fitness >= self.task.sign * self.budget.target

    def target_reached(self) -> bool:
        """Says whether the best score meets `--target`, on fresh seeds too if the task is noisy."""
        if self.best is None or not self.meets_target(self.best.fitness):
            return False
        if not self.is_noisy:
            return True
        scores = self.best.confirmation.scores if self.best.confirmation else ()
        error = statistics.stdev(scores) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0
        return self.meets_target(self.best.confirmed_fitness - _ONE_SIDED_95 * error)

    def trend(self) -> tuple[float, ...]:
        history = self.leaders.history
        marks = (self.proposals * n / (TREND_POINTS - 1) for n in range(TREND_POINTS))
        places = (bisect.bisect(history, mark, key=lambda c: c.spent.proposals) for mark in marks)
        return tuple(history[max(0, place - 1)].fitness for place in places) if history else ()

    def settings(self) -> dict[str, str]:
        spec = self.spec
        settings = {
            "search": spec.search,
            "model": "+".join(spec.models.names) or "none",
            "operators": ",".join(f"{n}:{w:g}" for n, w in spec.operators.items()) or "default",
            "controller": spec.controller,
            "temperature": spec.models.temperature,
            "max-repairs": spec.models.max_repairs,
            "start": next(iter(self.candidates.fingerprints), "")[:6],
        }
        settings |= {f"{spec.search}.{key}": value for key, value in spec.search_settings.items()}
        settings.pop(f"{spec.search}.generations", None)  # It is a budget.
        return {key: str(value) for key, value in settings.items()}

    def final_heldout(self) -> list[events.Measured]:
        return [self.best_heldout] if self.best_heldout else []

    def warnings(self) -> list[str]:
        found, best, heldout = super().warnings(), self.best, self.best_heldout
        if best and heldout and heldout.score is not None:
            drop = best.fitness - self.task.sign * heldout.score
            gain = best.fitness - self.candidates[START].fitness
            if drop > _NOTABLE_DROP * (gain or abs(best.fitness)) > 0:
                found.append(
                    f"The held-out score, {heldout.score:.6g}, is well short of the search score, "
                    f"{best.score:.6g}: the winner fits what it was chosen on. Trust the first."
                )
        return found

    def refusal(self, request: commands.Request) -> str | None:
        parent, sandbox = self.candidates.get(request.parent), self.engine.sandbox
        if parent is None or parent.code is None:
            return super().refusal(request)
        if isinstance(request, commands.Breed):
            return None if parent.status == "scored" else "only a scored program can be bred"
        if not (self.spec.evaluation.unconfined or (sandbox and sandbox.confined)):
            return "nothing here can confine a program, and this run did not accept that"
        return None

    def apply(self, event: events.Event) -> None:
        super().apply(event)
        self.moves += isinstance(event, events.Asked | events.Decided | events.Consulted)
        match event:
            case events.Asked():
                if event.requested:
                    self.candidates[event.candidate].request = self.requests.popleft()
                if event.values:
                    self.last_choice = event
            case events.Decided():
                self.decisions.append(event)
            case events.Consulted():
                self.open_questions[event.topic] = event
            case events.Replied(candidate=None):
                del self.open_questions[str(event.topic)]
            case events.Recorded():
                self.last_recorded_generation = event.generation
            case events.Steered(command=commands.Extend(more)):
                self.budget = self.extended_budget(more)
            case events.Steered(command=commands.Breed() | commands.Submit() as request):
                self.requests.append(request)
            case events.Steered(command=commands.Hint(text)):
                self.hint = text
