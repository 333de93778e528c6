"""Writes a measured amount as people read it, such as `3.1 ms` for 0.0031 s."""

from rsi_sandbox.worker.commands import units

_TIMES = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_LARGEST_IN_FULL = 1e15


def amount(value: float, unit: str | None, digits: int = 4) -> str:
    """Rounds to so many significant digits. A time gets the unit that suits its size."""
    if unit and value and units.is_time(unit):
        seconds = float(f"{value * (units.ratio(unit, 's') or 1.0):.{digits}g}")
        if abs(seconds) < 1 or unit not in ("min", "h"):
            unit = next((name for name, size in _TIMES.items() if abs(seconds) >= size), "ns")
            value = seconds / _TIMES[unit]
    number = f"{value:.{digits}g}"
    if "e+" in number and abs(value) < _LARGEST_IN_FULL:
        number = f"{value:,.0f}"
    return f"{number} {unit}" if unit else number
