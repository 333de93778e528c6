"""Estimates what a policy earns for merely staying alive, so that a search can look past it.

Some environments pay a bonus for each step, and others charge a penalty for falling over. Either
can make standing still hard to beat. Both show in the episodes of a policy that does nothing.
Mania, Guy and Recht (2018) take the bonus out of the reward in the same way, but are told its size.
"""

from msgspec import Struct

_REMOVED_SHARE = 0.95  # The rest still ranks policies if survival is all that is paid for.
_MUCH_LONGER = 2


class Survival(Struct, frozen=True):
    """Holds the mean fitness and the mean length of an idle policy's episodes."""

    fitness: float = 0.0
    length: float = 1.0
    ends_early: bool = False

    @property
    def bonus(self) -> float:
        """Returns what each step earns."""
        return max(self.fitness / self.length, 0.0)

    @property
    def penalty(self) -> float:
        """Returns what an early end costs."""
        return max(-self.fitness, 0.0) if self.ends_early else 0.0

    def ends_before(self, steps: int) -> bool:
        """Says whether the idle policy's episodes are over within so many steps."""
        return self.ends_early and self.length < steps

    def removed_bonus(self, length: float) -> float:
        """Returns how much to take off the fitness of an episode of this length."""
        return _REMOVED_SHARE * self.bonus * length

    def share_of_gain(self, fitness: float, length: float) -> float:
        """Returns how much of a policy's lead over the idle one comes from living longer."""
        gain = fitness - self.fitness
        if gain <= 0 or length < _MUCH_LONGER * self.length:
            return 0.0
        return min((self.bonus * (length - self.length) + self.penalty) / gain, 1.0)
