"""Tracks one family of programs in the lineage search, and whether it is still improving."""

import math
import statistics
from dataclasses import dataclass, field

from rsi_engine.runs.state.candidates import Candidate, ranked
from rsi_engine.search.algorithms.lineage.voting import Plan


@dataclass
class Family:
    """Holds the programs that share one idea. `members` are those not culled, best first.

    The `incumbent` is the program to beat. `stale_batches` lists the kinds of batch since it won.
    """

    name: str
    idea: str = ""
    approaches: Plan = field(default_factory=list)
    members: list[Candidate] = field(default_factory=list)
    incumbent: Candidate | None = None
    batches: int = 0
    stale_batches: list[str] = field(default_factory=list)
    recent_gain: float = 0.0
    is_active: bool = True

    @property
    def next_batch_kind(self) -> str:
        """Starts with new programs, then takes turns to refine them and to pivot to new methods."""
        if self.batches == 0:
            return "initial"
        if self.batches % 2 == 1:
            return "refine"
        return "pivot"

    def is_stagnant(self, patience: int) -> bool:
        """Says whether `patience` batches in a row, one of them a pivot, brought no clear gain."""
        return len(self.stale_batches) >= patience and "pivot" in self.stale_batches

    def add_batch(self, children: list[Candidate], sign: int) -> None:
        """Takes in a finished batch. Its best clear improvement becomes the incumbent."""
        scored = ranked(child for child in children if child.result)
        old = self.incumbent
        better = [child for child in scored if old is None or is_clearly_better(child, old, sign)]
        gain = 0.0
        if better:
            self.incumbent = better[0]
            self.stale_batches = []
            if old:
                gain = better[0].fitness - old.fitness
        else:
            self.stale_batches.append(self.next_batch_kind)
        self.recent_gain = min(gain, 1e100) + self.recent_gain / 2
        self.members = ranked(self.members + scored)
        self.batches += 1

    def guidance(self, position: int) -> str:
        """Writes the prompt's instructions for the child at this position in the next batch."""
        kind = self.next_batch_kind
        lines = []
        if self.idea:
            lines.append(f'This program belongs to the family "{self.name}": {self.idea}')
        if kind == "refine":
            lines.append("Refine it: keep its mechanism, and mend its weakest part.")
        if kind == "pivot":
            lines.append("Pivot: stay within its family of methods, but change the mechanism.")
        if kind != "refine" and self.approaches:
            approach = self.approaches[(self.batches + position) % len(self.approaches)]
            lines.append("Try this approach.")
            lines += [f"- {name}: {text}" for name, text in approach.items() if text]
        return "\n".join(lines)


def is_clearly_better(challenger: Candidate, incumbent: Candidate, sign: int) -> bool:
    """Says whether the mean gain, paired by seed, is more than twice its standard error."""
    assert challenger.result and incumbent.result
    pairs = zip(challenger.result.scores, incumbent.result.scores, strict=True)
    # The gains are clipped, so that their squares cannot overflow.
    gains = [min(max(sign * (ours - theirs), -1e150), 1e150) for ours, theirs in pairs]
    error = 0.0
    if len(gains) > 1:
        error = statistics.stdev(gains) / math.sqrt(len(gains))
    return statistics.fmean(gains) > 2 * error
