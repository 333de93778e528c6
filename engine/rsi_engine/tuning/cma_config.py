"""Defines the settings of one run of CMA-ES. It loads no NumPy, so an engine starts quickly."""

import math
from typing import NamedTuple

MAX_SEEDS = 32
_ROUNDS_TO_HALVE_FLOOR = 60
_ROUNDS_TO_DOUBLE_SEEDS = 100
_ROUNDS_TO_PAY_OFF = 250


class CMAConfig(NamedTuple):
    """Says how one chain of `tune` proposals runs CMA-ES."""

    explores: bool
    step_size: float  # The size of the first steps, relative to the constants that they change.
    population: float  # The population's size, as a multiple of CMA-ES's usual one.
    groups: int = 1  # How many groups the population is split into. Each has seeds of its own.
    seeds: int = 1
    adds_seeds: bool = False
    """Whether the seeds keep doubling, since later gains are smaller beside the noise."""
    min_rounds: int = 0  # The chain runs this many rounds even if it gains nothing.
    horizon: int | None = None
    """Episodes are cut after this many steps in the first round, and one later in each round."""
    short_horizon: int | None = None  # It replaces that if an idle policy does not last so long.
    floor: float = 0.0
    """The smallest step at first, relative to the mean. Noise alone would shrink it too soon."""
    mirrored: bool = False  # Whether samples come in pairs, on opposite sides of the mean.
    remeasures: bool = False
    """Whether the inputs' spreads are measured again as the policy changes."""
    ignores_bonus: bool = False  # Whether what a policy earns for each step alive is left out.
    ignores_penalty: bool = False  # Whether what it pays for an early end is left out.

    @property
    def limits_mean(self) -> bool:
        """Says whether the mean is kept from growing, as it is while exploring a noisy task."""
        return self.explores and self.horizon is not None

    def population_for(self, constants: int) -> int:
        """Returns the samples in a round, rounded up so that each group holds whole pairs."""
        usual = 4 + int(3 * math.log(max(constants, 2)))
        unit = 2 * self.groups
        return unit * math.ceil(round(self.population * usual) / unit)

    def episodes_to_pay_off(self, constants: int) -> int:
        """Estimates the episodes that a fresh start needs before it is worth making."""
        seeds = sum(self.seeds_at(rounds) for rounds in range(_ROUNDS_TO_PAY_OFF))
        return self.population_for(constants) * seeds

    def seeds_at(self, rounds: int) -> int:
        """Returns how many seeds score each sample, after this many rounds."""
        if not self.adds_seeds:
            return min(self.seeds, MAX_SEEDS)
        doublings = min(rounds / _ROUNDS_TO_DOUBLE_SEEDS, math.log2(MAX_SEEDS))
        return min(int(self.seeds * 2**doublings), MAX_SEEDS)

    def horizon_at(self, rounds: int) -> int | None:
        """Returns the limit on an episode's steps, after this many rounds."""
        if self.horizon is None:
            return None
        return self.horizon + rounds

    def floor_at(self, rounds: int) -> float:
        """Returns the smallest step, after this many rounds."""
        return self.floor / (1 + rounds / _ROUNDS_TO_HALVE_FLOOR)
