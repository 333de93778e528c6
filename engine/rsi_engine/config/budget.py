"""What a run has used, against what it may use."""

from dataclasses import dataclass

import msgspec

from rsi_engine.config.spec import Budget

AMOUNTS = ("proposals", "episodes", "minutes", "dollars")


@dataclass(frozen=True)
class Used:
    proposals: int
    episodes: int
    minutes: float
    dollars: float


def shares_used(budget: Budget, used: Used) -> dict[str, float]:
    """For each limit that is set, how much of it is gone: 1 or more means all."""
    limits = {name: getattr(budget, name) for name in AMOUNTS}
    # Rounded, so that ten calls at $0.10 use up $1.
    return {name: round(getattr(used, name) / cap, 9) for name, cap in limits.items() if cap}


def extend(budget: Budget, more: Budget, used: Used, *, target_reached: bool) -> Budget:
    """Adds `more`, and lifts limits that are spent, which would end the run again at once.

    A limit on dollars is never lifted: only its own flag raises it.
    """
    limits = msgspec.structs.asdict(budget)
    for name, share in shares_used(budget, used).items():
        if share >= 1 and name != "dollars":
            limits[name] = None
    for name in AMOUNTS:
        if amount := getattr(more, name):
            limits[name] = max(getattr(budget, name) or 0, getattr(used, name)) + amount
    if more.target is not None or target_reached:
        limits["target"] = more.target
    return Budget(**limits)
