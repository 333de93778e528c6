"""A run as its events leave it. The engine, the UI and every report share this one fold."""

import math
import statistics
from collections import defaultdict, deque

from rsi_engine.config import budget
from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START, Candidate, Line, Milestone, Spent, Status, Usage
from rsi_engine.core.events import Event
from rsi_engine.core.study_results import StudyResults
from rsi_engine.operators.tune.chain import RestartState, carried_on
from rsi_sandbox.protocol import Report

_TIES_KEPT = 50
_ONE_SIDED_95 = 1.645


class State:
    def __init__(self, started: events.Started) -> None:
        self.id, self.spec, self.task = started.id, started.spec, started.task
        self.study, self.findings = started.study, StudyResults()
        self.device: str | None = None
        self.created = self.updated = started.time
        self.seq = started.seq
        self.budget = started.spec.budget
        self.sandbox: Report | None = None
        self.stopped: events.Stopped | None = None
        self.paused = False
        self.hint = self.trouble = ""
        self.seconds = 0.0
        """Time spent running, over all resumes, up to the last event."""
        self._clock_runs = False

        self.candidates: dict[str, Candidate] = {}
        self.pending: dict[str, Candidate] = {}
        self.scored: list[Candidate] = []
        self.failed: list[Candidate] = []
        self.founders: list[Candidate] = []
        """Those with no parent."""
        self.groups: dict[str, list[Candidate]] = {}
        self.best: Candidate | None = None
        self.untested_ties = deque[Candidate](maxlen=_TIES_KEPT)
        """Level with the best, and not yet measured on fresh seeds."""
        self.milestones: list[Milestone] = []
        self.fingerprints: dict[str, str] = {}
        self.heldout: dict[str, events.Measured] = {}
        self.measuring_steps = {"fresh": 0, "heldout": 0}
        self.last_recorded: events.Recorded | None = None
        self.lines: dict[str, Line] = {}
        """The lines of tuning that are open, by name."""
        self.next_turns: dict[str, RestartState] = {}

        self.total = Usage()
        self.by_operator = defaultdict[str, Usage](Usage)
        self.by_model = defaultdict[str, Usage](Usage)
        self.decisions: list[events.Decided] = []
        self.open_questions: dict[str, events.Consulted] = {}
        self.moves = 0
        """How many answers the search has given; each has its own random stream."""
        self.requests = deque[commands.Request]()
        self.last_choice: events.Asked | None = None
        """The latest order that a controller gave its reasons for."""
        self.steered: set[str] = set()
        self.warnings: dict[str, None] = {}

    @property
    def proposals(self) -> int:
        return 0 if self.study else max(0, len(self.candidates) - 1)

    @property
    def method(self) -> str:
        if self.study:
            return f"train {self.study.name}" if self.study.kind == "train" else "experiment"
        return self.spec.search

    @property
    def is_lab(self) -> bool:
        """A lab's programs only illustrate it: none of them is a winner."""
        return self.study is not None and self.study.kind == "lab"

    @property
    def is_noisy(self) -> bool:
        """Whether fresh seeds can tell more than the search's own."""
        return bool(self.spec.evaluation.heldout_seeds) and not self.task.holds_out_data

    @property
    def unpriced_models(self) -> list[str]:
        return [name for name, usage in self.by_model.items() if usage.unpriced_calls]

    @property
    def cannot_count_dollars(self) -> bool:
        return self.budget.dollars is not None and self.total.unpriced_calls > 0

    @property
    def spent(self) -> Spent:
        total = self.total
        return Spent(total.settled - 1, total.episodes, total.calls, self.seconds, total.dollars)

    @property
    def best_heldout(self) -> events.Measured | None:
        return self.heldout.get(self.best.id) if self.best else None

    def line_of_descent(self, candidate: Candidate) -> list[Candidate]:
        """From its founder down to itself, through first parents."""
        line = [candidate]
        while parents := line[-1].order.parents:
            line.append(self.candidates[parents[0]])
        return line[::-1]

    def seconds_at(self, now: float) -> float:
        running = self._clock_runs and not self.paused
        return self.seconds + (max(0.0, now - self.updated) if running else 0.0)

    def used(self, now: float) -> budget.Used:
        minutes = self.seconds_at(now) / 60
        return budget.Used(self.proposals, self.total.episodes, minutes, self.total.dollars)

    def confirmed_fitness(self, candidate: Candidate) -> float:
        fresh = candidate.confirmation
        return -math.inf if fresh is None or fresh.score is None else self.task.sign * fresh.score

    def meets_target(self, fitness: float) -> bool:
        return self.budget.target is not None and fitness >= self.task.sign * self.budget.target

    def target_reached(self) -> bool:
        """On the search seeds, and on fresh ones by more than luck explains."""
        if self.best is None or not self.meets_target(self.best.fitness):
            return False
        if not self.is_noisy:
            return True
        scores = self.best.confirmation.scores if self.best.confirmation else ()
        error = statistics.stdev(scores) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0
        return self.meets_target(self.confirmed_fitness(self.best) - _ONE_SIDED_95 * error)

    def apply(self, event: Event) -> None:
        # A notice or a command may be a new engine's first word, long after the last one died.
        if not isinstance(event, events.Opened | events.Noticed | events.Steered):
            self.seconds, self.updated = self.seconds_at(event.time), event.time
        self.seq = event.seq
        if self.study:
            self.findings.apply(event)
        match event:
            case events.Asked():
                self._order(event)
            case events.Written():
                self._write(event)
            case events.Scored():
                self._score(event)
            case events.Replied():
                self._pay(event)
            case events.Rejected():
                candidate = self._charge(event)
                candidate.problem, candidate.unread = event, None
                if event.kind not in ("reply", "truncated"):
                    candidate.defect = event
            case events.Failed():
                self.failed.append(self.candidates[event.candidate])
                self._settle(self.failed[-1], "failed", event.error)
            case events.Skipped():
                self._settle(self._charge(event), "skipped", event.reason)
            case events.Measured():
                self._measure(event)
            case events.Recorded():
                self.last_recorded = event
            case events.Decided():
                self._decide(event)
            case events.Consulted():
                self.open_questions[event.topic] = event
                self.moves += 1
            case events.Steered():
                self._steer(event)
            case events.Opened():
                self.sandbox, self.stopped, self.paused = event.sandbox, None, False
                self.updated, self._clock_runs, self.device = event.time, True, event.device
            case events.Stopped():
                self.stopped, self._clock_runs, self.trouble = event, False, ""
            case events.Noticed(level="trouble"):
                self.trouble = event.text
            case events.Noticed(level="warning"):
                self.warnings[event.text] = None

    def _accounts(self, order: events.Asked) -> list[Usage]:
        model = [self.by_model[order.model]] if order.model else []
        return [self.total, self.by_operator[order.operator], *model]

    def _order(self, event: events.Asked) -> None:
        candidate = Candidate(order=event, number=len(self.candidates), spent=self.spent)
        self.candidates[candidate.id] = self.pending[candidate.id] = candidate
        if event.requested:
            candidate.request = self.requests.popleft()
        if event.values:
            self.last_choice = event
        siblings = self.candidates[event.parents[0]].children if event.parents else self.founders
        siblings.append(candidate)
        if event.group:
            self.groups.setdefault(event.group, []).append(candidate)
        if event.line:
            self.lines.setdefault(event.line, Line(candidate)).tip = candidate
        for usage in self._accounts(event):
            usage.asked += 1
        self.moves += 1

    def _decide(self, event: events.Decided) -> None:
        self.decisions.append(event)
        self.moves += 1
        if event.group:
            self.groups.setdefault(event.group, [])
        if event.kind == "reseed":  # An island that starts again drops its tuning too.
            for name, line in list(self.lines.items()):
                if line.tip.order.group in event.data and line.tip.status != "pending":
                    del self.lines[name]

    def _charge(
        self, event: events.Written | events.Rejected | events.Scored | events.Skipped
    ) -> Candidate:
        candidate = self.candidates[event.candidate]
        if fingerprint := getattr(event, "fingerprint", None):
            self.fingerprints.setdefault(fingerprint, candidate.id)
        for usage in self._accounts(candidate.order):
            usage.episodes += event.episodes
            usage.steps += event.steps
        return candidate

    def _pay(self, event: events.Replied) -> None:
        if event.candidate is None:
            del self.open_questions[str(event.topic)]
            accounts = [self.total, self.by_operator[event.purpose], self.by_model[event.model]]
        else:
            candidate = self.candidates[event.candidate]
            candidate.repairs += event.purpose == "repair"
            candidate.retries += event.purpose == "retry"
            candidate.unread = event
            accounts = self._accounts(candidate.order)
        for usage in accounts:
            usage.calls += 1
            usage.input_tokens += event.input_tokens
            usage.output_tokens += event.output_tokens
            usage.dollars += event.dollars or 0.0
            usage.unpriced_calls += event.dollars is None
        if event.candidate:
            self.candidates[event.candidate].spent = self.spent
        self.trouble = ""

    def _write(self, event: events.Written) -> None:
        candidate = self._charge(event)
        candidate.code, candidate.unpruned = event.code, event.unpruned
        if line := candidate.order.line:
            self.lines[line].tuning = event.tuning
        candidate.name = event.name or candidate.name
        candidate.description = event.description or candidate.description
        candidate.unread = candidate.problem = candidate.defect = None

    def _settle(self, candidate: Candidate, status: Status, error: str | None = None) -> None:
        candidate.status, candidate.error = status, error
        candidate.unread = candidate.problem = candidate.defect = None
        del self.pending[candidate.id]
        if name := candidate.order.line:
            self._carry_on(name, candidate)
        gain = 0.0
        if status == "scored" and candidate.id != START:
            bar = max(self.candidates[id].fitness for id in (START, *candidate.order.parents[:1]))
            gain = min(max(0.0, candidate.fitness - bar), 1e100)
        for usage in self._accounts(candidate.order):
            usage.settled += 1
            usage.failed += status == "failed"
            usage.gain += gain

    def _carry_on(self, name: str, tip: Candidate) -> None:
        line, start = self.lines[name], self.candidates[START].fitness
        if tuning := line.tuning:
            if tip.result and (
                more := carried_on(tuning, tip.fitness, start, is_noisy=self.is_noisy)
            ):
                line.tuning = more
                return
            best = max(tip.fitness, (self.best or tip).fitness)
            record = max(tip.fitness, start if tuning.record is None else tuning.record)
            self.next_turns[name] = tuning.turn.following(record, best_improved=best > tuning.bar)
        del self.lines[name]

    def _score(self, event: events.Scored) -> None:
        candidate = self._charge(event)
        candidate.result, candidate.fitness = event, self.task.sign * event.score
        self.scored.append(candidate)
        self._settle(candidate, "scored")
        candidate.spent = self.spent._replace(
            calls=candidate.spent.calls, dollars=candidate.spent.dollars
        )
        if self.is_lab:
            return
        if self.best is None or candidate.fitness > self.best.fitness:
            self.best, candidate.was_best = candidate, True
            self.untested_ties.clear()
            self.milestones.append(Milestone(candidate.id, event.score, candidate.spent))
        elif candidate.fitness == self.best.fitness and self.is_noisy:
            self.untested_ties.append(candidate)

    def _measure(self, event: events.Measured) -> None:
        candidate = self.candidates[event.candidate]
        self.measuring_steps[event.panel] += event.steps
        if event.panel == "heldout":
            self.heldout[candidate.id] = event
            return
        candidate.confirmation = event
        self.total.episodes += event.episodes
        self.total.steps += event.steps
        if candidate in self.untested_ties:
            self.untested_ties.remove(candidate)
            assert self.best
            self.best = max(
                self.best, candidate, key=lambda c: (self.confirmed_fitness(c), -c.size)
            )

    def _steer(self, event: events.Steered) -> None:
        self.steered.add(event.id)
        match event.command:
            case commands.Extend(more):
                used, reached = self.used(self.updated), self.target_reached()
                self.budget = budget.extend(self.budget, more, used, target_reached=reached)
            case commands.Breed() | commands.Submit() as request:
                self.requests.append(request)
            case commands.Hint(text):
                self.hint = text
            case commands.Pause() | commands.Continue():
                self.seconds, self.updated = self.seconds_at(event.time), event.time
                self.paused = isinstance(event.command, commands.Pause)
