"""Chooses the method and the settings of each restart, by how the earlier ones did.

CMA-ES does best where every result gets a score, and annealing where a result can break a rule.
"""

import math
import random
from collections.abc import Sequence

from msgspec import Struct

_MAX_NUMBERS_FOR_CMA = 150
_SHARE_OF_BETTER_METHOD = 0.9
# The length of an annealing run is its count of evaluations for each number.
_GREEDY_LENGTH = 100
_FIRST_LENGTH = 500
_MAX_LENGTH = 16000
_POLISH_LENGTH = 2000
_FIRST_TEMPERATURES = (0.1, 0.02, 0.3)  # These are shares of what a large change costs.


class Restart(Struct, frozen=True, kw_only=True):
    """Holds one run of a method, which may take several proposals. Runs store these fields."""

    method: str
    settings: dict[str, float]
    function: str = ""
    state: bytes = b""
    fitness: float | None = None
    typical_loss: float = 0.0
    suits_cma: bool = False

    @property
    def temperature(self) -> float:
        """Returns the first temperature of an annealing run, and 0 for any other."""
        return self.settings.get("temperature", 0.0)

    @property
    def polishes(self) -> bool:
        """Says whether the run only cools, to refine the best result."""
        return bool(self.settings.get("polishes"))

    @property
    def title(self) -> str:
        """Names the method for the user."""
        if self.polishes:
            return "polishing"
        return "CMA-ES" if self.method == "cma" else "annealing"


def suits_cma(count: int, *, is_whole: bool) -> bool:
    """Says whether CMA-ES is worth trying on a result with this many numbers."""
    return 1 < count <= _MAX_NUMBERS_FOR_CMA and not is_whole


def next_restart(
    finished: Sequence[Restart], running: Sequence[Restart], rng: random.Random
) -> Restart:
    """Tries each method a few times, and after that mostly the one that has done better."""
    greedy = [each for each in finished if each.typical_loss]
    if not greedy:  # A greedy run gains at once, and measures a unit for the temperature.
        return _annealing(_GREEDY_LENGTH, 0.0)
    begun = [*finished, *running]
    anneals = [each for each in begun if each.temperature and not each.polishes]
    cmas = [each for each in begun if each.method == "cma"]
    best = max(finished, key=_fitness)
    last = finished[-1]
    is_long = last in anneals and last.settings["length"] >= 2 * _POLISH_LENGTH
    if last is best and is_long and not any(each.polishes for each in running):
        return _annealing(_POLISH_LENGTH, last.temperature / 10, polishes=1)
    if last.suits_cma and len(cmas) < 2:
        return _cma(4 if cmas else 2, 0.3)
    if len(anneals) < len(_FIRST_TEMPERATURES):
        temperature = _FIRST_TEMPERATURES[len(anneals)] * greedy[-1].typical_loss
        return _annealing(_FIRST_LENGTH, temperature)
    best_anneal = max(anneals, key=_fitness)
    prefers_cma = bool(cmas) and _fitness(max(cmas, key=_fitness)) >= _fitness(best_anneal)
    if last.suits_cma and prefers_cma == (rng.random() < _SHARE_OF_BETTER_METHOD):
        return _cma(rng.uniform(3, 8), rng.choice((0.2, 0.4, 0.8)))
    return _annealing_after(
        best_anneal, doublings=len(anneals) - len(_FIRST_TEMPERATURES) + 1, rng=rng
    )


def _annealing_after(best: Restart, doublings: int, rng: random.Random) -> Restart:
    length = min(_FIRST_LENGTH * 2 ** min(doublings, 10), _MAX_LENGTH)
    if length > best.settings["length"]:  # A longer run can afford to be warmer.
        return _annealing(length, 2 ** rng.uniform(0.7, 1.5) * best.temperature)
    return _annealing(length, 2 ** rng.uniform(-0.6, 1) * best.temperature)


def _annealing(length: int, temperature: float, **more: float) -> Restart:
    settings = {"length": length, "temperature": temperature, **more}
    return Restart(method="annealing", settings=settings)


def _cma(population: float, step_size: float) -> Restart:
    return Restart(method="cma", settings={"population": population, "step_size": step_size})


def _fitness(restart: Restart) -> float:
    return -math.inf if restart.fitness is None else restart.fitness
