"""Parses the extra budget that a user types into the app, such as `5 minutes`."""

from rsi_engine.config.options import convert_known
from rsi_engine.config.spec import Budget
from rsi_engine.util.errors import UsageError


def parse_budget(typed: str) -> Budget:
    """Reads pairs of a number and a unit, as in `200 proposals, 2 dollars`."""
    words = typed.lower().replace(", ", " ").split()
    pairs = zip(words[::2], words[1::2], strict=False)
    given = {unit.removesuffix("s") + "s": amount for amount, unit in pairs}
    budget = Budget(**convert_known(Budget, given))  # This removes the units that it knows.
    if given or len(words) % 2 or not words:
        raise UsageError("Give a number and a unit: proposals, episodes, minutes or dollars.")
    return budget
