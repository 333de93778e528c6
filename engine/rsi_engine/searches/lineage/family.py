"""A family of programs: its living members, its incumbent, and whether it still improves."""

import math
import statistics
from dataclasses import dataclass, field

from rsi_engine.core.candidates import Candidate, ranked
from rsi_engine.searches.lineage.ballot import Draft


@dataclass
class Family:
    name: str
    idea: str = ""
    approaches: Draft = field(default_factory=list)
    members: list[Candidate] = field(default_factory=list)
    incumbent: Candidate | None = None
    batches: int = 0
    stale: list[str] = field(default_factory=list)
    """The kinds of its batches since it last gained."""
    recent_gain: float = 0.0
    is_active: bool = True

    @property
    def next_kind(self) -> str:
        return "found" if not self.batches else "refine" if self.batches % 2 else "pivot"

    def is_stagnant(self, patience: int) -> bool:
        return len(self.stale) >= patience and "pivot" in self.stale

    def take_batch(self, children: list[Candidate], sign: int) -> None:
        scored = ranked(child for child in children if child.result)
        old = self.incumbent
        better = [child for child in scored if old is None or is_clearly_better(child, old, sign)]
        self.incumbent = better[0] if better else old
        gain = better[0].fitness - old.fitness if better and old else 0.0
        self.recent_gain = min(gain, 1e100) + self.recent_gain / 2
        self.stale = [] if better else [*self.stale, self.next_kind]
        self.members = ranked(self.members + scored)
        self.batches += 1

    def guidance(self, position: int) -> str:
        kind = self.next_kind
        words = [f'This program belongs to the family "{self.name}": {self.idea}'] * bool(self.idea)
        if kind == "refine":
            words.append("Refine it: keep its mechanism, and mend its weakest part.")
        if kind == "pivot":
            words.append("Pivot: stay within its family of methods, but change the mechanism.")
        if kind != "refine" and self.approaches:
            approach = self.approaches[(self.batches + position) % len(self.approaches)]
            words += ["Try this approach.", *(f"- {k}: {v}" for k, v in approach.items() if v)]
        return "\n".join(words)


def is_clearly_better(challenger: Candidate, incumbent: Candidate, sign: int) -> bool:
    """By more than two standard errors of the gain, paired by seed."""
    assert challenger.result and incumbent.result
    pairs = zip(challenger.result.scores, incumbent.result.scores, strict=True)
    gains = [min(max(sign * (ours - theirs), -1e150), 1e150) for ours, theirs in pairs]
    error = statistics.stdev(gains) / math.sqrt(len(gains)) if len(gains) > 1 else 0.0
    return statistics.fmean(gains) > 2 * error
