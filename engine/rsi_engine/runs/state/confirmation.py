"""Follows the end of a search, when a winner is picked and then tested against the start."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rsi_engine.config.budget import Used
from rsi_engine.config.spec import Budget
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.shortening import Shortening

MIN_EVALUATIONS = 30
DEFAULT_SHARE = 0.25
"""By default, confirming gets this share of the evaluations that the search used."""
_POLICY_SHARE_OF_TIME = 0.08  # Episodes are many, and the time is better spent on shortening.
_TEST_SECONDS = 100
_FEWEST_TIMED_PAIRS = 15
_MOST_TIMED_PAIRS = 160
_SECONDS_AROUND_A_RUN = 0.02
_TRIMMING_EVALUATIONS = 40
_MAX_TRIMMING_SHARE = 1 / 6
_TIME_MARGIN = 2
"""More time is kept than the leader's speed suggests, since its rivals may be slower."""


class Reserve(NamedTuple):
    """Holds the part of a budget that the search leaves for confirming its winner."""

    episodes: int
    minutes: float


def reserve(
    budget: Budget,
    before: Used,
    asked: int | None,
    wanted: int,
    minutes_each: float,
    *,
    is_policy: bool,
) -> Reserve:
    """Divides what the budget had left at `before`. `asked` is the user's own `--confirm`.

    By default a fifth is kept, or more for `MIN_EVALUATIONS`. The search always keeps half of the
    time, and half of the episodes unless the user asked for more.
    """
    episodes = max((budget.episodes or 0) - before.episodes, 0)
    minutes = max((budget.minutes or 0) - before.minutes, 0)
    needed = _TIME_MARGIN * wanted * minutes_each
    if asked is not None:
        most = episodes // 2 if before.episodes else episodes
        return Reserve(min(asked, most), min(needed, minutes / 2))
    share = DEFAULT_SHARE / (1 + DEFAULT_SHARE)
    share_of_time = _POLICY_SHARE_OF_TIME if is_policy else share
    usual_minutes = max(share_of_time * minutes, _TIME_MARGIN * MIN_EVALUATIONS * minutes_each)
    usual_episodes = max(int(share * episodes), MIN_EVALUATIONS)
    return Reserve(min(usual_episodes, episodes // 2), min(needed, usual_minutes, minutes / 2))


def timed_pairs(seconds: float) -> int:
    """Says how many pairs a repository's test gets by default, if one pair takes so long."""
    fitting = int(_TEST_SECONDS / (seconds + 2 * _SECONDS_AROUND_A_RUN))
    return min(max(fitting, _FEWEST_TIMED_PAIRS), _MOST_TIMED_PAIRS)


def trimming_reserve(budget: Budget, before: Used, minutes_each: float) -> Reserve:
    """Returns what is kept, beyond the `reserve`, for dropping a patch's needless hunks."""
    episodes = _MAX_TRIMMING_SHARE * max((budget.episodes or 0) - before.episodes, 0)
    minutes = _MAX_TRIMMING_SHARE * max((budget.minutes or 0) - before.minutes, 0)
    wanted = _TRIMMING_EVALUATIONS
    return Reserve(min(wanted, int(episodes)), min(wanted * minutes_each, minutes))


@dataclass
class Confirmation:
    """Holds one attempt to confirm a winner. It is dropped if the search goes on."""

    plan: events.Confirming
    began: float  # The run's running time when it began, in seconds.
    first_round: int  # The index of its first round in `Evidence.rounds`.
    evaluations_used: int = 0
    used_at_pick: int = 0  # What had been used when the present winner was picked.
    verdict: events.Tested | None = None
    ablations: list[events.Ablated] = field(default_factory=list)
    trimmed: dict[str, Candidate] = field(default_factory=dict)  # By the id of the whole winner.
    shortening: Shortening | None = None
    is_extended: bool = False  # Whether more budget has been given since it began.

    @property
    def evaluations_left(self) -> int:
        """Counts the evaluations that picking and testing may still use."""
        return self.plan.evaluations - self.evaluations_used
