"""Lines of tuning: `tune` proposals that each go on from the last, with one optimiser.

A line ends when it stalls. It either explores, from afresh and with wide steps, or polishes the
best program so far. Polishing follows any line during which the best got better.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct

_LEAST_PATIENCE, _NOISY_PATIENCE = 15, 35
_COOLING_ROUNDS = 60
"""These halve the floor. An exploring line gets twice as many, however little it gains."""
_NOTABLE_GAIN = 0.005
"""Of the lead over the starting program. With noise, less than this is a stall."""
_NOTABLE_EXACT_GAIN = 0.002
"""The same without noise, for a reach of 1: a line with finer steps looks for finer gains."""


class CMAConfig(NamedTuple):
    explores: bool
    reach: float
    """The first steps, as a share of what they move."""
    population: float
    """As a multiple of CMA-ES's usual one."""
    groups: int = 1
    """Parts of the population that each get seeds of their own, so that a round sees more."""
    seeds: int = 1
    horizon: int | None = None
    """Where episodes are cut short at first. Each round adds a step."""
    floor: float = 0.0
    """The least steps at first, as a share of the mean. Noise alone would shrink them too soon."""
    mirrored: bool = False
    centred: bool = True
    """Whether a weight turns about its input's mean. If not, offsets hardly move: most
    environments put zero somewhere that matters."""
    remeasures: bool = False
    """Whether the inputs' spreads are measured again as the policy changes."""

    def horizon_at(self, rounds: int) -> int | None:
        return self.horizon and self.horizon + rounds

    def floor_at(self, rounds: int) -> float:
        return self.floor / (1 + rounds / _COOLING_ROUNDS)


# The first is steady and gets out of shallow traps. Its steps span an action's whole range, since
# timid policies learn to keep still. The second is quick, and seldom ends up twice in one place.
_EXPLORING = (
    CMAConfig(True, 1.0, 3, groups=4, horizon=300, floor=1.0, mirrored=True, remeasures=True),
    CMAConfig(True, 0.3, 1.3, seeds=6, horizon=300, centred=False),
)
_POLISHING = (
    CMAConfig(False, 0.25, 4, groups=4, seeds=2, horizon=600),
    CMAConfig(False, 0.15, 2, groups=2, seeds=4),
    CMAConfig(False, 0.1, 2, groups=2, seeds=8),
)
_EXACT_REACHES = (0.03, 0.1, 0.01)
_TURNS_A_SECOND_CHANCE = 5


class RestartState(Struct, frozen=True):
    """A line's place among the lines of its name."""

    polishes: bool = False
    explored: int = 0
    polished: int = 0
    records: dict[int, float] = {}
    """The best that each way of exploring has reached."""

    def style(self, *, is_noisy: bool) -> CMAConfig:
        if is_noisy:
            return _POLISHING[self.polished % 3] if self.polishes else _EXPLORING[self._way]
        if self.polishes:
            return CMAConfig(False, _EXACT_REACHES[self.polished % 3], 2)
        return CMAConfig(True, 0.3, 6 if self.explored else 2)

    def following(self, record: float, *, best_improved: bool) -> "RestartState":
        if self.polishes:
            return RestartState(best_improved, self.explored, self.polished + 1, self.records)
        records = self.records | {self._way: max(record, self.records.get(self._way, record))}
        # The first line always improves on the start, and there may be better places to polish.
        return RestartState(
            best_improved and self.explored > 0, self.explored + 1, self.polished, records
        )

    @property
    def _way(self) -> int:
        """Each once; then mostly the one that has done better."""
        if self.explored < len(_EXPLORING):
            return self.explored
        better = max(self.records, key=self.records.__getitem__)
        return 1 - better if self.explored % _TURNS_A_SECOND_CHANCE == 0 else better


class TuningChain(Struct, frozen=True, kw_only=True):
    """Where a line stands after a burst."""

    origin: str
    """The candidate whose constants these are."""
    places: tuple[int, ...]
    """Which of its constants."""
    turn: RestartState = RestartState()
    bar: float
    """The run's best fitness when it began."""
    scales: bytes = b""
    optimiser: bytes = b""
    """Empty until some round has told its samples apart."""
    rounds: int = 0
    record: float | None = None
    """The fitness of the last child that was notably better than those before it."""
    stale_rounds: int = 0


def carried_on(
    line: TuningChain, fitness: float, start: float, *, is_noisy: bool
) -> TuningChain | None:
    """The line once its latest child is scored, or None if it is over."""
    style = line.turn.style(is_noisy=is_noisy)
    share = _NOTABLE_GAIN if is_noisy else _NOTABLE_EXACT_GAIN * style.reach
    if line.record is None or fitness > line.record + share * abs(fitness - start):
        return msgspec.structs.replace(line, record=fitness, stale_rounds=0)
    patience = _NOISY_PATIENCE if is_noisy else max(_LEAST_PATIENCE, len(line.places))
    is_cooling = style.explores and style.floor and line.rounds < 2 * _COOLING_ROUNDS
    return line if is_cooling or line.stale_rounds < patience else None
