"""Writes the expression that turns a policy's weighted sums into an action."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.tasks.policies.names import Names, leaves, values_of
from rsi_sandbox.protocol import Space


class ActionCode(NamedTuple):
    """Holds an action's expression, and the sums that it reads."""

    expression: str
    offsets: dict[str, float]  # By the name of each sum, its value before any tuning.


def can_be_quantity(space: Space) -> bool:
    """Says whether a discrete action has so many values that their order could matter."""
    discrete = (leaf.space for leaf in leaves(space) if leaf.space.kind != "Box")
    return any(len(values_of(each, n)) > 2 for each in discrete for n in range(len(each.low)))


def action_code(space: Space, names: Names, *, as_quantity: bool) -> ActionCode:
    """Writes an action. A discrete one is the highest of several sums, or one sum, rounded."""
    writer = _Writer(iter(names.action), names.choices, as_quantity)
    return ActionCode(writer.expression(space), writer.offsets)


class _Writer:
    def __init__(self, names: Iterator[str], choices: list[str], as_quantity: bool) -> None:
        self.offsets: dict[str, float] = {}
        self._names = names
        self._choices = choices
        self._as_quantity = as_quantity

    def expression(self, space: Space) -> str:
        if space.parts:
            parts = [self.expression(part) for part in space.parts]
            if space.keys:
                return "{" + ", ".join(map("{}: {}".format, space.keys, parts)) + "}"
            return f"({', '.join(parts)},)"
        if space.kind == "Discrete":
            return self._discrete(values_of(space))
        if space.kind == "Box":
            array = self._box(space)
        else:
            values = [self._discrete(values_of(space, n)) for n in range(len(space.low))]
            array = f"np.array([{', '.join(values)}], dtype=np.{space.dtype})"
        if len(space.shape) != 1:
            array = f"np.reshape({array}, {space.shape})"
        return array

    def _discrete(self, values: range) -> str:
        name = next(self._names)
        if len(values) == 2:
            name = self._choices[1] if self._choices else name
            self.offsets[name] = 0.0
            return f"{values[1]} if {name} > 0 else {values[0]}"
        if self._as_quantity:
            self.offsets[name] = (values[0] + values[-1]) / 2
            return f"min(max(round({name}), {values[0]}), {values[-1]})"
        sums = self._choices or [f"{name}_is_{value}".replace("-", "minus_") for value in values]
        self.offsets |= dict.fromkeys(sums, 0.0)
        code = f"int(np.argmax([{', '.join(sums)}]))"
        return f"{code} + {values.start}" if values.start else code

    def _box(self, space: Space) -> str:
        sums = list(itertools.islice(self._names, len(space.low)))
        self.offsets |= dict.fromkeys(sums, 0.0)
        dtype = f"dtype=np.{space.dtype}"
        low = space.low[0]
        high = space.high[0]
        is_uniform = len({*zip(space.low, space.high, strict=True)}) == 1
        if is_uniform and low is not None and high is not None and "float" in space.dtype:
            return _squashed(f"[{', '.join(sums)}], {dtype}", low, high)
        values = map(_bounded, sums, space.low, space.high)
        return f"np.array([{', '.join(values)}], {dtype})"


def _bounded(name: str, low: float | None, high: float | None) -> str:
    """Writes the expression that keeps a sum within whichever bounds it has."""
    if low is not None and high is not None:
        return _squashed(name, low, high)
    if low is not None:
        return f"max({name}, {low:g})"
    if high is not None:
        return f"min({name}, {high:g})"
    return name


def _squashed(arguments: str, low: float, high: float) -> str:
    middle = (high + low) / 2
    scale = (high - low) / 2
    code = f"np.tanh({arguments})"
    if scale != 1:
        code = f"{scale:g} * {code}"
    if middle:
        code = f"{middle:g} + {code}"
    return code
