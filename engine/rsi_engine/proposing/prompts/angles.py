"""Gives each of the proposals that are made side by side its own hot spot or tactic."""

from collections.abc import Sequence

from rsi_engine.runs.hot_spots import HotSpot

_SMALLEST_SHARE = 0.08
_MAX_SPOTS = 3
_TACTICS = (
    "",
    "Look for a better algorithm or data structure there.",
    "Look for work there that is done twice, or whose result is not needed.",
    "Look for a way to call it less often, or to do its usual case more cheaply.",
    "Look for copies, allocations and conversions there that can go.",
)


def angle(spots: Sequence[HotSpot], number: int) -> str:
    """Returns advice for the proposal with this number, or nothing if there is no profile."""
    editable = [spot for spot in spots if spot.is_editable]
    if not editable:
        return ""
    notable = [spot for spot in editable[:_MAX_SPOTS] if spot.own >= _SMALLEST_SHARE]
    notable = notable or editable[:_MAX_SPOTS]
    turn, place = divmod(number, len(notable))
    spot = notable[place]
    aim = f"Begin with `{spot.function}` in {spot.place}, which takes {spot.own:.0%} of the time."
    return f"{aim} {_TACTICS[turn % len(_TACTICS)]}".strip()
