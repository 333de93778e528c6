"""Adds up what a run has spent and gained: in total, by operator and by model."""

from collections import defaultdict
from dataclasses import dataclass

from rsi_engine.core import events
from rsi_engine.core.candidates import START, Candidate, CandidateIndex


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
    unpriced_calls: int = 0
    episodes: int = 0
    steps: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def known_dollars(self) -> float | None:
        return None if self.unpriced_calls else round(self.dollars, 9)


class UsageTotals:
    """Charges each event to the run, and to the operator and the model that caused it."""

    def __init__(self, candidates: CandidateIndex) -> None:
        self._candidates = candidates
        self.total = Usage()
        self.by_operator = defaultdict[str, Usage](Usage)
        self.by_model = defaultdict[str, Usage](Usage)

    @property
    def unpriced_models(self) -> list[str]:
        return [name for name, usage in self.by_model.items() if usage.unpriced_calls]

    def apply(self, event: events.Event) -> None:
        for usage in self._charged_for(event):
            usage.episodes += getattr(event, "episodes", 0)
            usage.steps += getattr(event, "steps", 0)
            if isinstance(event, events.Asked):
                usage.asked += 1
            elif isinstance(event, events.Settled):
                usage.settled += 1
                usage.failed += isinstance(event, events.Failed)
                usage.gain += self._gain(self._candidates[event.candidate])
            elif isinstance(event, events.Replied):
                usage.calls += 1
                usage.input_tokens += event.input_tokens
                usage.output_tokens += event.output_tokens
                usage.dollars += event.dollars or 0.0
                usage.unpriced_calls += event.dollars is None

    def _charged_for(self, event: events.Event) -> list[Usage]:
        if isinstance(event, events.Repeated):
            return [self.total]
        if isinstance(event, events.Measured):  # Held-out scores are outside the budget.
            return [self.total] if event.panel == "fresh" else []
        if id := getattr(event, "candidate", None):
            order = self._candidates[id].order
            model = [self.by_model[order.model]] if order.model else []
            return [self.total, self.by_operator[order.operator], *model]
        if isinstance(event, events.Replied):
            return [self.total, self.by_operator[event.purpose], self.by_model[event.model]]
        return []

    def _gain(self, candidate: Candidate) -> float:
        if candidate.result is None:
            return 0.0
        bar = max(self._candidates[START].fitness, self._candidates.first_parent(candidate).fitness)
        return min(max(0.0, candidate.fitness - bar), 1e100)
