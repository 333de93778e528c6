"""Defines the state of a search: a run that evolves programs until its budget is used."""

import bisect
import itertools
import math
import random
import statistics
from collections import deque
from collections.abc import Sequence

import msgspec

from rsi_engine.config.budget import Used, extend
from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.base import TREND_POINTS, RunState
from rsi_engine.runs.state.behaviour import Behaviour
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.confirmation import (
    DEFAULT_SHARE,
    MIN_EVALUATIONS,
    Confirmation,
    Reserve,
    reserve,
    timed_pairs,
    trimming_reserve,
)
from rsi_engine.runs.state.evidence import Evidence, Round
from rsi_engine.runs.state.paired_tests import PairedTests
from rsi_engine.runs.state.policy_costs import PolicyCosts
from rsi_engine.runs.state.shortening import Shortening
from rsi_engine.runs.state.verdict import Verdict, verdict_of

_ONE_SIDED_95 = 1.645
_EPISODES_TO_PROBE = 2  # On an exact task, the leader is only checked to be exact too.
_NOTABLE_DROP = 0.1
_NOTABLE_LOSS_OF_GAIN = 0.25
"""A held-out score gets a warning if it, or its gain, lacks this share of the search's gain."""


class SearchState(RunState):
    """Adds the search's decisions, the user's requests, and progress towards the budget."""

    def __init__(self, started: events.Started) -> None:
        super().__init__(started)
        self.moves = 0
        """Counts the search's proposals, decisions and questions. Each has its own random seed."""
        self.decisions: list[events.Decided] = []
        self.open_questions: dict[str, events.Consulted] = {}
        self.requests = deque[commands.Request]()
        for program in self.origin.programs if self.origin else ():
            source = f"{program.id} of {self.origin and self.origin.run}: {program.description}"
            self.requests.append(commands.Submit(START, program.code, source))
        self.hint = ""
        self.idle_proposals: list[Candidate] = []
        """Holds the latest proposals in a row that were skipped with nothing scored."""
        self.last_choice: events.Asked | None = None
        """The latest proposal for which the controller logged its value of each operator."""
        self.last_recorded_generation = 0
        self.evidence = Evidence(self.candidates, self.task.sign)
        self.tests = PairedTests(self.candidates)
        self.required: events.Required | None = None
        self.protected: events.Protected | None = None
        self.behaviour = Behaviour(self.candidates, self.task.sign)
        self.is_assumed_noisy = False  # This counts only until the noise is measured.
        self.confirmation: Confirmation | None = None
        self.baselines: events.Baselined | None = None
        self._shortened: dict[str, Shortening] = {}  # Each winner's, if it led to an offer.
        self.costs = PolicyCosts(self)
        self._used_before = Used(0, 0, 0.0, 0.0)  # What was used when the search last resumed.

    @property
    def method(self) -> str:
        return self.spec.search

    @property
    def is_set_up(self) -> bool:
        return self.best is not None

    @property
    def proposals(self) -> int:
        return max(0, len(self.candidates) - self.candidates.uncounted - 1)

    @property
    def verdict(self) -> Verdict | None:
        test = self.confirmation and self.confirmation.verdict
        return verdict_of(test, self.task) if test else None

    @property
    def shortening(self) -> Shortening | None:
        return self.confirmation.shortening if self.confirmation else None

    @property
    def is_policy(self) -> bool:
        """Says whether the programs are policies for an environment."""
        return self.task.kind == "policy"

    @property
    def search_seeds(self) -> tuple[int, ...]:
        """Returns the seeds on which every candidate is first scored."""
        return self.spec.evaluation.seeds or ()

    @property
    def has_shown_noise(self) -> bool:
        """Says whether scoring a program again is known to tell more than its search score does."""
        noise = self.evidence.noise
        if noise is None:
            return False
        return noise.by_repeat or (
            noise.fresh_seeds and (noise.by_seed or self.evidence.seeds_differ)
        )

    @property
    def needs_test(self) -> bool:
        """Says whether the search's own scores are too little to prove a gain."""
        return self.has_shown_noise or bool(self.task.validation)

    @property
    def is_noisy(self) -> bool:
        """Says whether to search as on a noisy task."""
        if self.evidence.noise:
            return self.evidence.noise.is_suspected or self.has_shown_noise
        return self.is_assumed_noisy

    def draw_seeds(self, rng: random.Random, count: int, pool: Sequence[int] = ()) -> list[int]:
        """Draws fresh seeds if the task takes them, or else goes round `pool` or the search's."""
        if self.evidence.noise and self.evidence.noise.fresh_seeds:
            return self.spec.evaluation.fresh_seeds(rng, count)
        pool = pool or self.search_seeds
        return list(itertools.islice(itertools.cycle(rng.sample(pool, len(pool))), count))

    @property
    def cannot_count_dollars(self) -> bool:
        """Says whether a call of unknown price has made `--dollars` impossible to keep."""
        is_capped = self.budget.dollars and self.spec.models.proposers
        return bool(is_capped and self.usage.total.unpriced_calls)

    def used(self, now: float) -> Used:
        """Returns how much of each kind of budget has been used by the time `now`."""
        total = self.usage.total
        minutes = self.clock.seconds_at(now) / 60
        return Used(self.proposals, total.episodes, minutes, total.dollars)

    def evaluations_wanted(self) -> int:
        """Says how many evaluations confirming should get, if the search were to end now."""
        if self.spec.confirm is not None:
            return self.spec.confirm
        searched = self.usage.total.episodes - self._used_before.episodes
        return max(MIN_EVALUATIONS, int(DEFAULT_SHARE * searched))

    def pairs_for_test(self, evaluations: int) -> int:
        """Says how many pairs the test gets: half of a small budget, and a third of a large one."""
        return max(min(evaluations // 4, 15), evaluations // 6, 2)

    def extra_pairs(self) -> int:
        """Says how many more pairs than its share a repository's test gets by default."""
        if self.spec.confirm is not None or not self.task.repository:
            return 0
        seconds = self.candidates[START].seconds_per_run + self.leaders.history[-1].seconds_per_run
        return max(timed_pairs(seconds) - self.pairs_for_test(self.evaluations_wanted()), 0)

    def planned_pairs(self) -> int:
        """Says how many pairs the present confirmation's test may have."""
        assert self.confirmation
        plan = self.confirmation.plan
        return self.pairs_for_test(plan.evaluations - 2 * plan.extra_pairs) + plan.extra_pairs

    def played(self, purpose: events.RoundPurpose) -> list[Round]:
        """Returns the rounds of one kind that the present confirmation has begun."""
        if self.confirmation is None:
            return []
        rounds = self.evidence.rounds[self.confirmation.first_round :]
        return [each for each in rounds if each.plan.purpose == purpose]

    def seconds_per_evaluation(self) -> float:
        """Estimates, from the leader's scoring, the running time of one score on one seed."""
        result = self.leaders.history[-1].result
        noise = self.evidence.noise
        sandbox = self.engine.sandbox
        assert result
        if self.is_policy:
            return self.costs.seconds_in_round()
        slots = sandbox.slots if sandbox and noise and not noise.by_repeat else 1
        return max(result.seconds / len(result.scores) / slots, 1e-4)

    def reserve(self) -> Reserve:
        """Returns the episodes and minutes of the budget that are kept for confirming."""
        if self.spec.confirm == 0 or self.evidence.noise is None:
            return Reserve(0, 0.0)
        if not (self.is_noisy or self.needs_test):
            return Reserve(min(_EPISODES_TO_PROBE, (self.budget.episodes or 0) // 2), 0.0)
        minutes_each = self.seconds_per_evaluation() / 60
        return reserve(
            self.budget,
            self._used_before,
            self.spec.confirm,
            self.evaluations_wanted() + 2 * self.extra_pairs(),
            minutes_each,
            is_policy=self.is_policy,
        )

    def later_reserve(self, *, is_searching: bool) -> Reserve:
        """Returns what is also kept: to trim a patch, or to report on a policy and shorten it."""
        if self.spec.confirm == 0 or self.evidence.noise is None:
            return Reserve(0, 0.0)
        if self.is_policy:
            return self.costs.reserve(self._used_before, self.reserve(), is_searching=is_searching)
        if not self.task.repository:
            return Reserve(0, 0.0)
        return trimming_reserve(self.budget, self._used_before, self.seconds_per_evaluation() / 60)

    def search_budget(self) -> Budget:
        """Returns the budget less what is kept for confirming. Dollars limit only models."""
        budget = self.budget
        if budget.dollars and not self.spec.models.proposers:
            budget = msgspec.structs.replace(budget, dollars=None)
        if not (budget.episodes or budget.minutes):
            return budget
        kept = self.reserve()
        more = self.later_reserve(is_searching=True)
        episodes = budget.episodes and max(budget.episodes - kept.episodes - more.episodes, 1)
        minutes = budget.minutes and budget.minutes - kept.minutes - more.minutes
        return msgspec.structs.replace(budget, episodes=episodes, minutes=minutes)

    def extended_budget(self, more: Budget) -> Budget:
        """Returns the budget as it would be with `more` added."""
        spent = self.confirmation.plan.spent if self.confirmation else ()
        used = self.used(self.clock.updated)
        return extend(self.budget, more, used, target_reached=self.target_reached(), spent=spent)

    def meets_target(self, fitness: float) -> bool:
        """Says whether a fitness is as good as `--target`, if there is one."""
        return self.budget.target is not None and fitness >= self.task.sign * self.budget.target

    def target_reached(self) -> bool:
        """Says whether the top score meets `--target`, on fresh seeds too if the task is noisy."""
        if self.leader is None or not self.meets_target(self.leader.fitness):
            return False
        if not self.is_noisy:
            return True
        scores = self.leader.confirmation.scores if self.leader.confirmation else ()
        error = statistics.stdev(scores) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0
        return self.meets_target(self.leader.confirmed_fitness - _ONE_SIDED_95 * error)

    def trend(self) -> tuple[float, ...]:
        history = self.leaders.history
        marks = (self.proposals * n / (TREND_POINTS - 1) for n in range(TREND_POINTS))
        places = (bisect.bisect(history, mark, key=lambda c: c.spent.proposals) for mark in marks)
        return tuple(history[max(0, place - 1)].fitness for place in places) if history else ()

    def settings(self) -> dict[str, str]:
        spec = self.spec
        settings = {
            "search": spec.search,
            "model": "+".join(spec.models.proposers) or "none",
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
        found = super().warnings()
        if self.needs_test and self.engine.stopped and not self.verdict:
            why = self._why_unconfirmed()
            found.append(f"The best program is unconfirmed, so its score may be luck. {why}")
        if self.confirmation and not self.proposals and self.confirmation.plan.spent:
            found.append("Scoring the start used up the budget, so nothing was proposed. Add more.")
        lost = self.usage.total.lost_calls
        if lost:
            found.append(
                f"The cost includes ${self.usage.total.lost_dollars:.3g} for calls that broke off "
                f"or reported no usage ({lost:,}). That is the most that they can have cost, so "
                "the bill may be lower."
            )
        overfitting = self._overfitting()
        if overfitting:
            found.append(overfitting)
        return found

    def _why_unconfirmed(self) -> str:
        if self.spec.confirm == 0:
            return "--confirm 0 turned the test off."
        if self.engine.stopped and self.engine.stopped.status == "finished":
            last = self.evidence.rounds[-1]
            has_failed = last.plan.purpose == "test" and None in last.scores[START]
            return "The start failed in the test." if has_failed else "Too little budget was left."
        return "It is tested when the run is resumed and ends."

    def _overfitting(self) -> str | None:
        best = self.best
        heldout = self.best_heldout
        if best is None or heldout is None or heldout.score is None:
            return None
        sign = self.task.sign
        gain = best.fitness - self.candidates[START].fitness
        baseline = self.leaders.heldout.get(START) if self.evidence.noise else None
        if baseline and baseline.score is not None:  # The held-out seeds may just be harder.
            held = sign * (heldout.score - baseline.score) + 0.0
            if gain > 0 and gain - held > _NOTABLE_LOSS_OF_GAIN * gain:
                return (
                    f"The held-out gain over the start, {held:.4g}, is well short of the search's, "
                    f"{gain:.4g}: the winner fits what it was chosen on. Trust the first."
                )
        elif best.fitness - sign * heldout.score > _NOTABLE_DROP * (gain or abs(best.fitness)) > 0:
            return (
                f"The held-out score, {heldout.score:.6g}, is well short of the search score, "
                f"{best.score:.6g}: the winner fits what it was chosen on. Trust the first."
            )
        return None

    def refusal(self, request: commands.Request) -> str | None:
        parent = self.candidates.get(request.parent)
        sandbox = self.engine.sandbox
        if parent is None or parent.code is None:
            return super().refusal(request)
        if isinstance(request, commands.Breed):
            return None if parent.status == "scored" else "only a scored program can be bred"
        if not (self.spec.evaluation.unconfined or (sandbox and sandbox.confined)):
            return "nothing here can confine a program, and this run did not accept that"
        return None

    def apply(self, event: events.Event) -> None:
        super().apply(event)
        self.evidence.apply(event, self.clock.seconds)
        self.tests.apply(event, self.evidence.rounds)
        self.behaviour.apply(event)
        self.costs.apply(event)
        self._follow_confirmation(event)
        self.moves += isinstance(event, (events.Asked, events.Decided, events.Consulted))
        match event:
            case events.Asked():
                if event.requested:
                    self.candidates[event.candidate].request = self.requests.popleft()
                if event.values:
                    self.last_choice = event
            case events.Skipped(fingerprint=None):
                self.idle_proposals.append(self.candidates[event.candidate])
            # An optimiser that is still at work may propose the same program again.
            case (
                events.Scored()
                | events.Skipped()
                | events.Failed()
                | events.Written(operator_state=dict())
            ):
                self.idle_proposals.clear()
            case events.Decided():
                self.decisions.append(event)
            case events.Consulted():
                self.open_questions[event.topic] = event
            case events.Replied(candidate=None):
                del self.open_questions[str(event.topic)]
            case events.Baselined():
                self.baselines = event
            case events.Required():
                self.required = event
            case events.Protected():
                self.protected = event
                self.task = self.task.protecting(event.files, event.unlocked, event.trace.caches)
            case events.Recorded():
                self.last_recorded_generation = event.generation
            case events.Steered(command=commands.Extend(more)):
                self.budget = self.extended_budget(more)
                self.idle_proposals.clear()
                if self.confirmation or self.evidence.noise is None:
                    self._used_before = self.used(self.clock.updated)
                if self.confirmation:
                    self.confirmation.is_extended = True
            case events.Steered(command=commands.Change(spec, text)):
                self.spec = spec
                self.changes.append((self.proposals, text))
                self.idle_proposals.clear()
                if self.confirmation and not self.confirmation.plan.spent:
                    self.confirmation.is_extended = True
            case events.Steered(command=commands.Breed() | commands.Submit() as request):
                self.requests.append(request)
            case events.Steered(command=commands.Hint(text)):
                self.hint = text

    def _follow_confirmation(self, event: events.Event) -> None:
        if isinstance(event, events.Confirming):
            self.confirmation = Confirmation(event, self.clock.seconds, len(self.evidence.rounds))
        elif self.confirmation is None:
            return
        elif isinstance(event, events.Ablated):
            self.confirmation.ablations.append(event)
        elif isinstance(event, events.Asked) and event.operator == TRIM:
            self.confirmation.trimmed[event.parents[0]] = self.candidates[event.candidate]
        elif isinstance(event, events.Asked):  # The search goes on, and will need a new test.
            self.confirmation = None
        elif isinstance(event, events.Repeated):
            self.confirmation.evaluations_used += event.episodes
        elif isinstance(event, events.Picked):
            self.confirmation.used_at_pick = self.confirmation.evaluations_used
        elif isinstance(event, events.Refused):
            self._give_back_test(self.confirmation)
        elif isinstance(event, events.Tested):
            self.confirmation.verdict = event
            self.confirmation.shortening = self._shortened.get(self.best.id if self.best else START)
        elif isinstance(event, events.Shortening):
            self.confirmation.shortening = Shortening(event, self.clock.seconds)
        elif self.confirmation.shortening:
            shortening = self.confirmation.shortening
            shortening.apply(event)
            if shortening.offers:
                self._shortened[shortening.plan.candidate] = shortening

    def _give_back_test(self, confirmation: Confirmation) -> None:
        """Lets the next best have a test like the refused winner's, if `--episodes` has room."""
        given_back = confirmation.evaluations_used - confirmation.used_at_pick
        if self.budget.episodes:
            unused = self.budget.episodes - self.usage.total.episodes
            given_back = min(given_back, max(unused - confirmation.evaluations_left, 0))
        confirmation.evaluations_used -= given_back
