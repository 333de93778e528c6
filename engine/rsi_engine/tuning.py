"""Lines of tuning: `tune` proposals that each go on from the last, with one optimiser.

A line ends when it stalls. Lines take turns: one explores, with wide steps and cheap trials, and
the next polishes the best program so far, each time with finer steps and more evidence.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct

_LEAST_PATIENCE, _NOISY_PATIENCE = 15, 30
_COOLING_ROUNDS = 60
"""These halve the floor. An exploring line gets twice as many, however little it gains."""
_NOTABLE_GAIN = 0.015
"""Of the lead over the starting program. With noise, less than this is a stall."""
_NOTABLE_EXACT_GAIN = 0.002
"""The same without noise, for a reach of 1: a line with finer steps looks for finer gains."""


class Style(NamedTuple):
    explores: bool
    reach: float
    """The first steps, as a share of what they move."""
    population: int
    """As a multiple of CMA-ES's usual one."""
    seeds: int = 1
    horizon: int | None = None
    """Where episodes are cut short at first. Each round adds a step."""
    floor: float = 0.0
    """The least steps at first, as a share of the mean. Noise alone would shrink them too soon."""
    mirrored: bool = False

    def horizon_at(self, rounds: int) -> int | None:
        return self.horizon and self.horizon + rounds

    def floor_at(self, rounds: int) -> float:
        return self.floor / (1 + rounds / _COOLING_ROUNDS)


_EXPLORING = (
    Style(True, 0.3, 3, seeds=1, horizon=300, floor=1.0, mirrored=True),
    Style(True, 0.3, 3, seeds=2, horizon=300, floor=0.8),
)
_POLISHING = (
    Style(False, 0.35, 3, seeds=2, horizon=600, floor=0.3, mirrored=True),
    Style(False, 0.2, 3, seeds=4, floor=0.15, mirrored=True),
    Style(False, 0.1, 3, seeds=8, floor=0.05),
)
_EXACT_REACHES = (0.03, 0.1, 0.01)


def style_of(turn: int, *, is_noisy: bool) -> Style:
    cycle, polishes = divmod(turn, 2)
    if is_noisy:
        styles = _POLISHING if polishes else _EXPLORING
        return styles[cycle % len(styles)]
    if polishes:
        return Style(False, _EXACT_REACHES[cycle % len(_EXACT_REACHES)], 2)
    return Style(True, 0.3, 6 if cycle else 2)


class Tuning(Struct, frozen=True, kw_only=True):
    """Where a line stands after a burst."""

    origin: str
    """The candidate whose constants these are."""
    places: tuple[int, ...]
    """Which of its constants."""
    turn: int = 0
    """How many lines of its name came before it."""
    scales: bytes = b""
    optimiser: bytes = b""
    """Empty until some round has told its samples apart."""
    rounds: int = 0
    record: float | None = None
    """The fitness of the last child that was notably better than those before it."""
    stale_rounds: int = 0


def carried_on(line: Tuning, fitness: float, start: float, *, is_noisy: bool) -> Tuning | None:
    """The line once its latest child is scored, or None if it is over."""
    style = style_of(line.turn, is_noisy=is_noisy)
    share = _NOTABLE_GAIN if is_noisy else _NOTABLE_EXACT_GAIN * style.reach
    if line.record is None or fitness > line.record + share * abs(fitness - start):
        return msgspec.structs.replace(line, record=fitness, stale_rounds=0)
    patience = _NOISY_PATIENCE if is_noisy else max(_LEAST_PATIENCE, len(line.places))
    is_cooling = is_noisy and style.explores and line.rounds < 2 * _COOLING_ROUNDS
    return line if is_cooling or line.stale_rounds < patience else None
