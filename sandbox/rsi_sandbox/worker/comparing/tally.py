"""Counts the calls that were compared and those that could not be."""

from collections import Counter
from dataclasses import dataclass, field

from rsi_sandbox.worker.comparing.differences import Seen, is_opaque

REASONS = {
    "unrecordable": "a value cannot be recorded",
    "unreplayable": "the call cannot be made again on its own",
    "varies": "the start varies",
    "unconfirmed": "a difference was not seen again",
    "missing": "the function is gone",
    "effects": "the call writes files, or starts a process or a connection",
    "unfinished": "the command or the check did not finish while it was recorded",
    "late": "there was no time",
}


@dataclass
class Tally:
    """Holds the counts. `hits` has the candidate's probes that ran in a call that agreed."""

    recorded: int = 0
    fresh: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    hits: set[int] = field(default_factory=set)
    where_start_crashes: set[int] = field(default_factory=set)  # Those that ran for such an input.
    in_doubt: set[int] = field(default_factory=set)  # These ran for an odd input that differed.

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts calls that say nothing either way. `reason` is a key of `REASONS`."""
        if count > 0:
            self.skipped[REASONS.get(reason, REASONS["unreplayable"])] += count

    def agree(self, start: Seen, candidate: Seen, *, is_fresh: bool) -> None:
        """Counts a call on which no difference was found."""
        if is_opaque(start):
            self.skip("unrecordable", 0 if is_fresh else 1)
            return
        self.hits.update(candidate["hits"])
        if is_fresh:
            self.fresh += 1
        else:
            self.recorded += 1
