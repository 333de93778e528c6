"""Writes a measured amount as people read it, such as `3.1 ms` for 0.0031 s."""

import math

from rsi_sandbox.worker.commands import units

_TIMES = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_LARGEST_IN_FULL = 1e15
_DIGITS_OF_A_MARGIN = 2
_MOST_DIGITS = 6
_DIGITS_WITH_A_UNIT = 4


def amount(value: float, unit: str | None, digits: int = 4, *, keeps_zeros: bool = False) -> str:
    """Rounds to so many significant digits. A time gets the unit that suits its size."""
    if unit and value and units.is_time(unit):
        seconds = float(f"{value * (units.ratio(unit, 's') or 1.0):.{digits}g}")
        if abs(seconds) < 1 or unit not in ("min", "h"):
            unit = next((name for name, size in _TIMES.items() if abs(seconds) >= size), "ns")
            value = seconds / _TIMES[unit]
    number = f"{value + 0.0:.{digits}g}"
    if keeps_zeros and value:
        number = f"{value:#.{digits}g}".removesuffix(".")
    if "e+" in number and abs(value) < _LARGEST_IN_FULL:
        number = f"{value:,.0f}"
    return f"{number} {unit}" if unit else number


def measured(value: float, margin: float | None, unit: str | None = None, fewest: int = 2) -> str:
    """Writes a value down to the second digit of its margin of error, since the rest is noise."""
    if not (value and margin and math.isfinite(value) and math.isfinite(margin)):
        return amount(value, unit, _DIGITS_WITH_A_UNIT if unit else _MOST_DIGITS)
    digits = _magnitude(value) - _magnitude(margin) + _DIGITS_OF_A_MARGIN
    if digits > _MOST_DIGITS:
        return amount(value, unit, _MOST_DIGITS)
    return amount(value, unit, max(digits, fewest), keeps_zeros=True)


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))
