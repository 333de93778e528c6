"""Says how each new tuning chain runs CMA-ES, from the move that began it and those before.

- Polishing starts from the best program, with whole episodes and many seeds, or narrow steps.
- Widening starts from the best program, with wide steps and no reward for staying alive.
- A steady restart takes mirrored steps that narrow slowly, and pays off in about 10,000 episodes.
- A thorough restart has a large population whose seeds keep doubling, and needs about 100,000.

Each kind of restart is tried once if the budget allows, and then mostly the better.
"""

from msgspec import Struct
from msgspec.structs import replace

from rsi_engine.proposing.moves import Move
from rsi_engine.tuning.cma_config import MAX_SEEDS, CMAConfig

# This one is quick, and gets out of shallow traps. Its steps span an action's whole range, since
# timid policies learn to keep still.
_STEADY = CMAConfig(
    explores=True,
    step_size=1.0,
    population=3,
    groups=4,
    min_rounds=120,
    horizon=300,
    short_horizon=150,
    floor=1.0,
    mirrored=True,
    remeasures=True,
    ignores_bonus=True,
)
# This one is slow, but learns which weights must move together, and so ends higher.
_THOROUGH = CMAConfig(
    explores=True,
    step_size=1.0,
    population=5,
    seeds=2,
    adds_seeds=True,
    min_rounds=400,
    horizon=300,
)
_EXPLORING = (_STEADY, _THOROUGH)
# A quantity must be about right, and not only on the right side of zero, so its steps must narrow.
_FOR_A_QUANTITY = CMAConfig(
    explores=True, step_size=0.5, population=2, seeds=3, min_rounds=80, horizon=300
)
_WIDENING = _STEADY._replace(explores=False, step_size=0.6, ignores_penalty=True)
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
_MAX_GROWTH = 4  # Each pair of restarts doubles the population, up to this factor.
_EXACT_STEP_SIZES = (0.03, 0.1, 0.01)
_RETRY_THE_SECOND_EVERY = 5


class RestartState(Struct, frozen=True):
    """Counts the chains that came before one. Stored runs depend on the names of its fields.

    An explorer is a form of the starting program, with the steady or the thorough settings. Its
    number is twice the form's, plus 1 if it is thorough.
    """

    polishes: bool = False
    explored: int = 0
    polished: int = 0
    records: dict[int, float] = {}  # The best fitness of each explorer so far.
    max_seeds: int = MAX_SEEDS  # The budget allows this chain no more for each sample.
    widens: bool = False
    forms: int = 1
    is_frugal: bool = False  # Whether the budget allows this chain only the cheapest explorer.

    @property
    def move(self) -> Move:
        """Returns the move that began this chain."""
        if self.polishes:
            return "polish"
        return "widen" if self.widens else "restart"

    @property
    def form(self) -> int:
        """Returns the form of the starting program that a restart takes."""
        return self._explorer // 2

    def config(self, *, is_noisy: bool) -> CMAConfig:
        """Returns the settings of this chain."""
        if not is_noisy:
            return self._exact_config()
        if self.polishes:
            config = _POLISHING[self.polished % 2] if self.explored else _FIRST_POLISHING
            return config._replace(seeds=min(config.seeds, self.max_seeds))
        if self.widens:
            return _WIDENING
        if self.form and self._explorer % 2 == 0:
            return _FOR_A_QUANTITY
        if self.is_frugal:
            return _STEADY
        config = _EXPLORING[self._explorer % 2]
        doublings = max(self.explored - self.forms + 1, 0) // 2
        return config._replace(population=min(2**doublings, _MAX_GROWTH) * config.population)

    def affords(self, episodes: float, constants: int) -> bool:
        """Says whether so many episodes are enough for this restart on a noisy task to pay off."""
        return episodes >= self.config(is_noisy=True).episodes_to_pay_off(constants)

    def within(self, episodes: float, constants: int) -> "RestartState":
        """Fits a chain on a noisy task to the episodes that are left."""
        if not self.polishes:
            return replace(self, is_frugal=not self.affords(episodes, constants))
        config = self.config(is_noisy=True)
        seeds = episodes / (config.population_for(constants) * max(config.min_rounds, 1))
        return replace(self, max_seeds=max(int(min(seeds, MAX_SEEDS)), 1))

    def following(self, move: Move, record: float) -> "RestartState":
        """Returns the state for the next chain, given the best fitness that this one reached."""
        records = self.records
        if self.move == "restart":
            used = self._explorer
            records = records | {used: max(record, records.get(used, record))}
        return RestartState(
            polishes=move == "polish",
            widens=move == "widen",
            explored=self.explored + (not self.polishes),
            polished=self.polished + self.polishes,
            records=records,
            forms=self.forms,
        )

    def _exact_config(self) -> CMAConfig:
        if self.polishes:
            step_size = _EXACT_STEP_SIZES[self.polished % 3]
            return CMAConfig(explores=False, step_size=step_size, population=2)
        if self.widens:
            return CMAConfig(explores=True, step_size=0.3, population=6)
        return CMAConfig(explores=True, step_size=0.6 if self.explored else 0.3, population=2)

    @property
    def _explorer(self) -> int:
        """Tries each form steadily, then the best form thoroughly, then mostly the best of all."""
        for form in range(self.forms):
            if 2 * form not in self.records:
                return 2 * form
        best, *others = sorted(self.records, key=self.records.__getitem__, reverse=True)
        steady = best - best % 2
        if self.is_frugal:
            return steady
        if steady + 1 not in self.records:
            return steady + 1
        if self.explored % _RETRY_THE_SECOND_EVERY == 0:
            return others[0]
        return best
