"""Defines a tuning chain: a run of `tune` proposals that share one CMA-ES optimiser.

A chain either explores, with wide steps from a fresh start, or polishes the best program so far. It
ends when it stops gaining. A polishing chain follows any chain during which the best improved.
"""

from typing import NamedTuple

import msgspec
from msgspec import Struct, field

_MIN_PATIENCE, _NOISY_PATIENCE = 15, 35
_COOLING_ROUNDS = 60
"""So many rounds halve the step floor. An exploring chain gets twice as many, gain or no gain."""
_NOTABLE_GAIN = 0.005
"""On a noisy task, a gain below this share of the lead over the start counts as no gain."""
_NOTABLE_EXACT_GAIN = 0.002
"""The same share for an exact task. It is scaled by the step size: finer steps find finer gains."""


class CMAConfig(NamedTuple):
    """Says how one chain runs CMA-ES."""

    explores: bool
    step_size: float  # The size of the first steps, relative to the constants that they change.
    population: float  # The population's size, as a multiple of CMA-ES's usual one.
    groups: int = 1  # The population is split into so many groups, each scored on seeds of its own.
    seeds: int = 1
    horizon: int | None = None
    """Episodes are cut after this many steps in the first round, and one later in each round."""
    floor: float = 0.0
    """The smallest step at first, relative to the mean. Noise alone would shrink it too soon."""
    mirrored: bool = False
    centred: bool = True
    """Whether a change to a weight also moves the offset, to make up for the input's mean."""
    remeasures: bool = (
        False  # Whether the inputs' spreads are measured again as the policy changes.
    )

    def horizon_at(self, rounds: int) -> int | None:
        return self.horizon and self.horizon + rounds

    def floor_at(self, rounds: int) -> float:
        return self.floor / (1 + rounds / _COOLING_ROUNDS)


# The first is steady and gets out of shallow traps. Its steps span an action's whole range, since
# timid policies learn to keep still. The second is quick, and seldom ends up twice in one place. It
# hardly moves offsets, since most environments put zero somewhere that matters.
_EXPLORING = (
    CMAConfig(True, 1.0, 3, groups=4, horizon=300, floor=1.0, mirrored=True, remeasures=True),
    CMAConfig(True, 0.3, 1.3, seeds=6, horizon=300, centred=False),
)
_POLISHING = (
    CMAConfig(False, 0.25, 4, groups=4, seeds=2, horizon=600),
    CMAConfig(False, 0.15, 2, groups=2, seeds=4),
    CMAConfig(False, 0.1, 2, groups=2, seeds=8),
)
_EXACT_STEP_SIZES = (0.03, 0.1, 0.01)
_RETRY_THE_WORSE_EVERY = 5


class RestartState(Struct, frozen=True):
    """Counts the chains that came before one, which decides how that one runs CMA-ES."""

    polishes: bool = False
    explored: int = 0
    polished: int = 0
    records: dict[int, float] = {}  # The best fitness of each exploring configuration so far.

    def config(self, *, is_noisy: bool) -> CMAConfig:
        if is_noisy:
            return _POLISHING[self.polished % 3] if self.polishes else _EXPLORING[self._explorer]
        if self.polishes:
            return CMAConfig(False, _EXACT_STEP_SIZES[self.polished % 3], 2)
        return CMAConfig(True, 0.3, 6 if self.explored else 2)

    def following(self, record: float, *, best_improved: bool) -> "RestartState":
        """Returns the state for the next chain, given the best fitness that this one reached."""
        if self.polishes:
            return RestartState(best_improved, self.explored, self.polished + 1, self.records)
        used = self._explorer
        records = self.records | {used: max(record, self.records.get(used, record))}
        # The first chain always improves on the start, and there may be better places to polish.
        polishes = best_improved and self.explored > 0
        return RestartState(polishes, self.explored + 1, self.polished, records)

    @property
    def _explorer(self) -> int:
        """Picks each exploring configuration once, and after that mostly the better one."""
        if self.explored < len(_EXPLORING):
            return self.explored
        better = max(self.records, key=self.records.__getitem__)
        return 1 - better if self.explored % _RETRY_THE_WORSE_EVERY == 0 else better


class TuningChain(Struct, frozen=True, kw_only=True):
    """Holds a chain's progress after a burst. Stored runs depend on the encoded field names."""

    origin: str  # The id of the candidate whose constants are tuned.
    places: tuple[int, ...]  # The indices of the tuned constants among all of that candidate's.
    restart: RestartState = field(default=RestartState(), name="turn")
    best_at_start: float = field(name="bar")
    scales: bytes = b""
    optimiser: bytes = b""  # Its saved state: empty until a round's samples have differed in score.
    rounds: int = 0
    record: float | None = None  # The fitness of the last proposal that made a notable gain.
    stale_rounds: int = 0

    def after_score(self, fitness: float, start: float, *, is_noisy: bool) -> "TuningChain | None":
        """Returns the chain once its latest proposal is scored, or None if the chain should end."""
        config = self.restart.config(is_noisy=is_noisy)
        share = _NOTABLE_GAIN if is_noisy else _NOTABLE_EXACT_GAIN * config.step_size
        if self.record is None or fitness > self.record + share * abs(fitness - start):
            return msgspec.structs.replace(self, record=fitness, stale_rounds=0)
        patience = _NOISY_PATIENCE if is_noisy else max(_MIN_PATIENCE, len(self.places))
        is_cooling = config.explores and config.floor and self.rounds < 2 * _COOLING_ROUNDS
        return self if is_cooling or self.stale_rounds < patience else None
