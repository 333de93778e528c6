"""Defines what can follow each burst of `tune`, and what a controller knows when it chooses.

- `continue` goes on with the same optimiser.
- `polish` starts a new one from the best program, with narrow steps.
- `widen` does so with wide steps.
- `restart` discards the best program's constants.
"""

from typing import Literal, NamedTuple

Move = Literal["continue", "polish", "widen", "restart"]
MOVES: tuple[Move, ...] = ("continue", "polish", "widen", "restart")


class ChainProgress(NamedTuple):
    """Describes a chain after its latest burst. Nothing here depends on the score's units."""

    began_with: Move
    may_continue: bool  # It may not if its latest proposal got no score.
    is_noisy: bool
    rounds: int
    min_rounds: int  # How many rounds its settings need before they can be judged.
    staleness: float  # Its rounds since a notable gain, as a multiple of what is usual.
    share_of_best: float  # Its lead over the start, as a share of the best's when it began.
    best_improved: bool  # Whether the run's best has improved since it began.
    last_gain: float  # Its latest burst's gain, as a share of the best's lead over the start.
    noise: float  # The standard error of its latest score, as the same share.
    survival_share: float  # The share of its gain that a policy gets for merely staying alive.
    explored: int  # How many chains before it were not polishing ones.
    polished: int
    budget_left: float
    affords_planned_restart: bool  # Whether the rest of the budget pays for the restart in turn.
    affords_cheap_restart: bool

    @property
    def offered(self) -> tuple[Move, ...]:
        """Returns the moves that are possible."""
        return MOVES if self.may_continue else MOVES[1:]
