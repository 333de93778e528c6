"""Defines a tuning chain: a run of `tune` proposals that share one CMA-ES optimiser.

A chain either explores, with wide steps from a fresh start, or polishes the best program so far. It
ends when it stops gaining. A polishing chain follows any chain during which the best improved.
"""

import msgspec
from msgspec import Struct, field

from rsi_engine.tuning.cma_config import MAX_SEEDS, CMAConfig

_MIN_PATIENCE = 15  # A chain ends after this many rounds with no gain.
_NOISY_PATIENCE = 35
_NOTABLE_GAIN = 0.005
"""On a noisy task, a gain below this share of the lead over the start counts as no gain."""
_NOTABLE_EXACT_GAIN = 0.002
"""The same share for an exact task. It is scaled by the step size: finer steps find finer gains."""


# The first is steady and gets out of shallow traps. Its steps span an action's whole range, since
# timid policies learn to keep still. The second is slow, but learns which weights must move
# together, and so ends higher.
_EXPLORING = (
    CMAConfig(
        explores=True,
        step_size=1.0,
        population=3,
        groups=4,
        min_rounds=120,
        horizon=300,
        floor=1.0,
        mirrored=True,
        remeasures=True,
    ),
    CMAConfig(
        explores=True,
        step_size=1.0,
        population=5,
        seeds=2,
        adds_seeds=True,
        min_rounds=400,
        horizon=300,
    ),
)
# This one comes first if someone wrote the program's constants.
_FIRST_POLISHING = CMAConfig(
    explores=False, step_size=0.25, population=4, groups=4, seeds=2, horizon=600
)
# A rare failure only moves the samples' ranks if steps are wide and seeds are many. So these keep
# a floor under their steps, and have as many seeds as the budget allows.
_POLISHING = (
    CMAConfig(
        explores=False,
        step_size=0.25,
        population=2,
        groups=4,
        seeds=8,
        min_rounds=250,
        floor=0.3,
        mirrored=True,
    ),
    CMAConfig(
        explores=False,
        step_size=0.1,
        population=2,
        groups=4,
        seeds=16,
        min_rounds=150,
        floor=0.15,
        mirrored=True,
    ),
)
_MAX_GROWTH = 4  # Each pair of exploring chains doubles the population, up to this factor.
_CLOSE_TO_BEST = 0.97  # A chain is close if it has this share of the best's lead over the start.
_ROUNDS_TO_CATCH_UP = 100  # One that is not close by then loses the rest of its `min_rounds`.
_EXACT_STEP_SIZES = (0.03, 0.1, 0.01)
_RETRY_THE_WORSE_EVERY = 5


class RestartState(Struct, frozen=True):
    """Counts the chains that came before one, which decides how that one runs CMA-ES."""

    polishes: bool = False
    explored: int = 0
    polished: int = 0
    records: dict[int, float] = {}  # The best fitness of each exploring configuration so far.
    max_seeds: int = MAX_SEEDS  # The budget allows this chain no more for each sample.

    def config(self, *, is_noisy: bool) -> CMAConfig:
        """Returns the settings of the chain that comes next."""
        if is_noisy and self.polishes:
            config = _POLISHING[self.polished % 2] if self.explored else _FIRST_POLISHING
            return config._replace(seeds=min(config.seeds, self.max_seeds))
        if is_noisy:
            config = _EXPLORING[self._explorer]
            growth = min(2 ** (self.explored // 2), _MAX_GROWTH)
            return config._replace(population=growth * config.population)
        if self.polishes:
            step_size = _EXACT_STEP_SIZES[self.polished % 3]
            return CMAConfig(explores=False, step_size=step_size, population=2)
        return CMAConfig(explores=True, step_size=0.3, population=6 if self.explored else 2)

    def within(self, episodes: float, constants: int) -> "RestartState":
        """Fits a chain on a noisy task to the episodes that are left, once there is a gain."""
        config = self.config(is_noisy=True)
        if config.explores and episodes >= config.episodes_to_pay_off(constants):
            return self
        polishing = msgspec.structs.replace(self, polishes=True)
        config = polishing.config(is_noisy=True)
        seeds = episodes / (config.population_for(constants) * max(config.min_rounds, 1))
        return msgspec.structs.replace(polishing, max_seeds=max(int(min(seeds, MAX_SEEDS)), 1))

    def following(self, record: float, *, best_improved: bool) -> "RestartState":
        """Returns the state for the next chain, given the best fitness that this one reached."""
        if self.polishes:
            return RestartState(best_improved, self.explored, self.polished + 1, self.records)
        used = self._explorer
        records = self.records | {used: max(record, self.records.get(used, record))}
        # The first chain always improves on the start, and there may be better places to polish.
        polishes = self.explored > 0 and (best_improved or not self.polished)
        return RestartState(polishes, self.explored + 1, self.polished, records)

    @property
    def _explorer(self) -> int:
        """Picks each exploring configuration once, and after that mostly the better one."""
        if self.explored < len(_EXPLORING):
            return self.explored
        better = max(self.records, key=self.records.__getitem__)
        if self.explored % _RETRY_THE_WORSE_EVERY == 0:
            return 1 - better
        return better


class TuningChain(Struct, frozen=True, kw_only=True):
    """Holds a chain's progress after a burst. Stored runs depend on the encoded field names."""

    origin: str  # The id of the candidate whose constants are tuned.
    places: tuple[int, ...]  # The indices of the tuned constants among all of that candidate's.
    restart: RestartState = field(default=RestartState(), name="turn")
    best_at_start: float = field(name="bar")
    scales: bytes = b""
    optimiser: bytes = b""  # Its saved state: empty until a round's samples have differed in score.
    average: bytes = b""  # A running average of the optimiser's mean, as the constants' values.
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
        is_close = self.record - start >= _CLOSE_TO_BEST * (self.best_at_start - start)
        min_rounds = config.min_rounds
        if not is_close:
            min_rounds = min(min_rounds, _ROUNDS_TO_CATCH_UP)
        if self.rounds < min_rounds or self.stale_rounds < patience:
            return self
        return None
