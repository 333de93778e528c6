"""Adds up what a run has spent and gained: in total, by operator and by model."""

from collections import defaultdict
from dataclasses import dataclass

from rsi_engine.config.rates import Rates, Tokens
from rsi_engine.config.spec import Models
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.candidates import START, Candidate, CandidateIndex

_Work = events.Written | events.Rejected | events.Scored | events.Skipped
_MAX_GAIN = 1e100  # It keeps the sum of the gains finite.


@dataclass(slots=True)
class Usage:
    """Counts the proposals, model calls and evaluations of one operator, model or run."""

    asked: int = 0
    settled: int = 0
    failed: int = 0
    gain: float = 0.0
    """The sum of the margins by which candidates beat both their parent and the start."""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    lost_calls: int = 0  # These broke off or reported no usage, and may have been billed.
    lost_dollars: float = 0.0  # The most that they cost. It is part of `dollars`.
    unpriced_calls: int = 0
    longest_cut_off: int = 0  # The most tokens of a reply that ran into its limit.
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0  # Of work in the sandbox and in the engine. Waiting does not count.

    @property
    def tokens(self) -> int:
        """Counts the input and output tokens together."""
        return self.input_tokens + self.output_tokens

    @property
    def known_dollars(self) -> float | None:
        """Returns the dollars spent, or None if some call's price is unknown."""
        return None if self.unpriced_calls else round(self.dollars, 9)

    def add_call(self, event: events.Replied | events.Unanswered) -> None:
        """Counts one model call, whether or not it was answered."""
        dollars = event.dollars or 0.0
        self.dollars += dollars
        if isinstance(event, events.Replied):
            self.calls += 1
            self.input_tokens += event.input_tokens
            self.output_tokens += event.output_tokens
            if event.dollars is None:
                self.unpriced_calls += 1
            if event.truncated and not event.failure:
                self.longest_cut_off = max(self.longest_cut_off, event.output_tokens)
        if dollars and (isinstance(event, events.Unanswered) or event.is_upper_bound):
            self.lost_calls += 1
            self.lost_dollars += dollars


class UsageTotals:
    """Charges each event to the run, and to the operator and the model that caused it."""

    def __init__(self, candidates: CandidateIndex) -> None:
        self._candidates = candidates
        self.total = Usage()
        self.by_operator = defaultdict[str, Usage](Usage)
        self.by_model = defaultdict[str, Usage](Usage)
        self.open_calls: dict[str | None, events.Sent] = {}  # By their candidate or topic.
        self._unpriced = defaultdict[str, list[tuple[Tokens, list[Usage]]]](list)
        """Lists, by model, each unpriced call's tokens, and whom to charge for them."""

    @property
    def unpriced_models(self) -> list[str]:
        """Names the models that have answered calls for which no price is known."""
        return list(self._unpriced)

    def apply(self, event: events.Event) -> None:
        """Adds what an event spent or gained to the totals that it belongs to."""
        match event:
            case events.Asked():
                for usage in self._charged_for(event):
                    usage.asked += 1
            case events.Written() | events.Rejected():
                _add_work(event, self._charged_for(event))
            case events.Scored() | events.Skipped():
                gain = self._gain(self._candidates[event.candidate])
                charged = self._charged_for(event)
                _add_work(event, charged)
                for usage in charged:
                    usage.settled += 1
                    usage.gain += gain
            case events.Failed():
                for usage in self._charged_for(event):
                    usage.settled += 1
                    usage.failed += 1
            case events.Repeated() | events.Ablated() | events.Measured(panel="fresh"):
                self.total.episodes += event.episodes  # Held-out scores are outside the budget.
                self.total.steps += event.steps
            case events.Shortened() | events.Compared():
                self.total.episodes += event.episodes
                self.total.steps += event.steps
            case events.Sent():
                self.open_calls[event.candidate or event.topic] = event
            case events.Replied() | events.Unanswered():
                self._add_call(event)
            case events.Steered(command=commands.Change(spec)):
                self._price_earlier_calls(spec.models)

    def _add_call(self, event: events.Replied | events.Unanswered) -> None:
        self.open_calls.pop(event.candidate or event.topic, None)
        charged = self._charged_for(event)
        for usage in charged:
            usage.add_call(event)
        if isinstance(event, events.Replied) and event.dollars is None:
            tokens = Tokens(
                input=event.input_tokens,
                output=event.output_tokens,
                cached=event.cached_tokens,
                written=event.cache_write_tokens,
            )
            self._unpriced[event.model].append((tokens.clipped(), charged))

    def _price_earlier_calls(self, models: Models) -> None:
        """Charges for the unpriced calls of each model whose price is now known."""
        for model in self.unpriced_models:
            price = models.price_of(model)
            if not price:
                continue
            for tokens, charged in self._unpriced.pop(model):
                for usage in charged:
                    usage.dollars += Rates(*price).cost(tokens)
                    usage.unpriced_calls -= 1

    def _charged_for(self, event: events.Event) -> list[Usage]:
        """Returns the totals that an event counts towards."""
        candidate = getattr(event, "candidate", None)
        if candidate:
            order = self._candidates[candidate].order
            charged = [self.total, self.by_operator[order.operator]]
            if order.model:
                charged.append(self.by_model[order.model])
            return charged
        if isinstance(event, events.Replied):
            return [self.total, self.by_operator[event.purpose], self.by_model[event.model]]
        if isinstance(event, events.Unanswered):
            return [self.total, self.by_model[event.model]]
        return []

    def _gain(self, candidate: Candidate) -> float:
        """Returns the margin by which a candidate beats both its parent and the start, or 0."""
        if candidate.result is None:
            return 0.0
        start = self._candidates[START]
        parent = self._candidates.first_parent(candidate)
        margin = candidate.fitness - max(start.fitness, parent.fitness)
        return min(max(0.0, margin), _MAX_GAIN)


def _add_work(event: _Work, charged: list[Usage]) -> None:
    for usage in charged:
        usage.episodes += event.episodes
        usage.steps += event.steps
        usage.seconds += event.seconds
