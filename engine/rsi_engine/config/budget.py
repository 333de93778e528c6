"""Compares what a run has used with its budget, and adds to a budget."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from rsi_engine.config.spec import Budget

AMOUNTS = ("proposals", "episodes", "minutes", "dollars")


class Used(NamedTuple):
    """Holds how much a run has used of each amount that a budget can limit."""

    proposals: int
    episodes: int
    minutes: float
    dollars: float


def shares_used(budget: Budget, used: Used) -> dict[str, float]:
    """Returns the used share of each limit that is set. A share of 1 or more means it is spent."""
    shares = {}
    for name in AMOUNTS:
        limit = getattr(budget, name)
        if limit:
            # Rounded, so that ten calls at $0.10 use up $1.
            shares[name] = round(getattr(used, name) / limit, 9)
    return shares


def extend(
    budget: Budget, more: Budget, used: Used, *, target_reached: bool, spent: Collection[str] = ()
) -> Budget:
    """Adds `more`, and removes the limits that are spent, since they would end the run at once.

    `spent` names more limits to count as spent. A limit on dollars is never removed: only its own
    flag raises it.
    """
    limits = msgspec.structs.asdict(budget)
    for name, share in shares_used(budget, used).items():
        if (share >= 1 or name in spent) and name != "dollars":
            limits[name] = None
    for name in AMOUNTS:
        amount = getattr(more, name)
        if amount:
            limits[name] = max(getattr(budget, name) or 0, getattr(used, name)) + amount
    if more.target is not None or target_reached:
        limits["target"] = more.target
    return Budget(**limits)
