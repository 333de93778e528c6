"""Guesses the values to try for a parameter, and checks the values that a user gives it.

The first of these applies: what the source declares, the usual range for a well-known name, both
values of a boolean, or a range around the present value. That range is logarithmic, or on a logit
scale for a number just under 1.
"""

import math

from rsi_engine.config.space import Choices, Domain, Range, Value, as_number, spelt
from rsi_engine.tuning.known import usual_domains
from rsi_engine.tuning.parameters import Parameter

_FACTOR = 30
_WHOLE_FACTOR = 4  # A count often sets the cost, and a command may take 5 times the start's time.
_FACTOR_FOR_SPEED = 32
_SMALLEST_ALIGNED_SIZE = 8


def guess_domain(parameter: Parameter, *, has_metric: bool) -> Domain | None:
    """Returns what the source declares, or else the name's usual range, or one around the value."""
    if parameter.declared:
        return parameter.declared if parameter.declared.size > 1 else None
    if isinstance(parameter.value, bool):
        return Choices((False, True))
    for domain in usual_domains(parameter):
        if _suits(domain, parameter):
            return domain
    number = as_number(parameter.value)
    if number is None:
        return None
    if isinstance(parameter.value, int) and parameter.number_type is not float:
        return _whole_around(parameter.value, _WHOLE_FACTOR if has_metric else _FACTOR_FOR_SPEED)
    return _around(number)


def fitted(domain: Domain, parameter: Parameter) -> Domain:
    """Returns the domain as the parameter takes it. Raises `ValueError` if it cannot."""
    if isinstance(domain, Range):
        _check_range(domain, parameter)
        return domain
    values = tuple(_as_the_source_has_it(value, parameter) for value in domain.values)
    for value in values:
        _check_choice(value, parameter)
    return Choices(values)


def _suits(domain: Domain, parameter: Parameter) -> bool:
    if isinstance(domain, Choices):
        return domain.holds(parameter.value)
    if not parameter.is_number:
        return parameter.value == "scale"  # Only scikit-learn's gamma has this word for a number.
    if domain.is_whole:
        return isinstance(parameter.value, int) and domain.holds(parameter.value)
    if parameter.number_type is int:
        return False
    is_off = parameter.value == 0 and domain.scale == "log"
    return is_off or domain.holds(parameter.value)


def _whole_around(value: int, factor: int) -> Domain:
    if value == 0:
        return Choices((0, 1, 3, 10, 30, 100, 300, 1000))
    if value < 0:
        return Range(value * factor, -1)
    low = max(value // factor, 1)
    high = value * factor
    if value >= _SMALLEST_ALIGNED_SIZE and value.bit_count() == 1:
        powers = range(low.bit_length() - 1, high.bit_length())
        return Choices(tuple(2**power for power in powers))
    return Range(low, high, "log")


def _around(value: float) -> Range:
    if abs(value) < 1e-300:
        return Range(0.0, 1.0)
    if value < 0:
        return Range(_short(value * _WHOLE_FACTOR), 0.0)
    if 0.75 <= value < 1:  # Its distance from 1 is what matters, as for a momentum.
        digits = -math.floor(math.log10(1 - value)) + 1
        return Range(0.5, 1 - 10 ** -min(digits, 15), "logit")
    return Range(_short(value / _FACTOR), _short(value * _FACTOR), "log")


def _short(value: float) -> float:
    return float(f"{value:.1g}")


def _as_the_source_has_it(value: Value, parameter: Parameter) -> Value:
    """Reads `none` or `16` as text, if that is what the source has in this place."""
    declared = parameter.declared
    own = declared.values if isinstance(declared, Choices) else ()
    if Choices(own).holds(value):
        return value
    for each in (*own, parameter.value):
        if isinstance(each, str) and not isinstance(value, str) and each.lower() == spelt(value):
            return each
    is_number_as_text = isinstance(parameter.value, str) and parameter.value.isdecimal()
    if is_number_as_text and as_number(value) is not None:
        return spelt(value)
    return value


def _check_range(domain: Range, parameter: Parameter) -> None:
    declared = parameter.declared
    if isinstance(parameter.value, bool):
        raise ValueError("it is true or false, so give it true,false and not a range.")
    if parameter.number_type is int and not domain.is_whole:
        raise ValueError("it is declared to be whole, so write both ends whole, as in 2..12.")
    if isinstance(declared, Range) and declared.holds(domain.low) and declared.holds(domain.high):
        return
    if isinstance(declared, Choices) and domain.size <= declared.size:
        values = range(int(domain.low), int(domain.high) + 1)
        if all(map(declared.holds, values)):
            return
    if declared:
        raise ValueError(f"{parameter.path} allows only {declared}.")


def _check_choice(value: Value, parameter: Parameter) -> None:
    is_number = as_number(value) is not None
    if parameter.declared and not parameter.declared.holds(value) and value != parameter.value:
        raise ValueError(f"{parameter.path} allows only {parameter.declared}, not {spelt(value)}.")
    if parameter.syntax in ("numbers", "typed") and not is_number:
        raise ValueError(f"only numbers can be written in {parameter.path}, not {spelt(value)}.")
    if parameter.syntax == "toml" and value is None:
        raise ValueError("TOML has no none. For the word, put it in quotes.")
    if parameter.number_type and isinstance(value, str):
        raise ValueError(f"it is declared to be a number, and {spelt(value)} is not one.")
    if parameter.number_type is int and isinstance(value, float):
        raise ValueError(f"it is declared to be whole, and {spelt(value)} is not.")
