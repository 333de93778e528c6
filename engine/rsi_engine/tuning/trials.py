"""Defines a trial, which is what a sampler knows of one set of values."""

from typing import Literal, NamedTuple

from rsi_engine.config.space import Value

Values = dict[str, Value]  # By the name of the setting.


class Trial(NamedTuple):
    """Holds a higher `fitness` for a better score. One that broke a guard has failed with one."""

    values: Values
    status: Literal["scored", "failed", "pending"]
    fitness: float | None = None
