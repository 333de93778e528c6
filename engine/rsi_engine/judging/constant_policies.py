"""Writes the policies that ignore their observations: constant actions, and random ones."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rsi_sandbox.protocol import Space

RANDOM_POLICY = """\
class Solution:
    def __init__(self, observation_space, action_space):
        self.action_space = action_space

    def act(self, observation):
        return self.action_space.sample()
"""
_DIGITS = 3
_TRIES_FOR_EACH = 4

Action = tuple[float, ...]
"""Holds one value for each pair of bounds that a `Space` and its parts list."""


class _Axis(NamedTuple):
    low: float
    high: float
    is_whole: bool

    def at(self, share: float) -> float:
        value = self.low + share * (self.high - self.low)
        if self.is_whole:
            return round(value)
        return min(max(float(f"{value:.{_DIGITS}g}"), self.low), self.high)


def constant_actions(space: Space, most: int, rng: random.Random) -> list[Action]:
    """Returns every action if there are no more than `most`, or else a spread of them."""
    axes = list(_axes(space))
    if all(axis.is_whole for axis in axes):
        choices = [range(int(axis.low), int(axis.high) + 1) for axis in axes]
        if math.prod(each.stop - each.start for each in choices) <= most:
            return list(itertools.product(*choices))
    count = 3
    if len(axes) == 1:
        count = max(most - 1 + most % 2, count)  # An odd count includes the middle.
    shares = [n / (count - 1) for n in range(count)]
    actions = dict.fromkeys(tuple(axis.at(share) for axis in axes) for share in shares)
    for _ in range(_TRIES_FOR_EACH * most):
        if len(actions) >= most:
            break
        reach = rng.choice([0.1, 0.25, 0.5])  # Large actions often have a price.
        actions[tuple(axis.at(0.5 + rng.uniform(-reach, reach)) for axis in axes)] = None
    return list(actions)


def action_code(space: Space, action: Action) -> str:
    """Writes an action as a Python expression."""
    return _code(space, iter(action))


def constant_policy(space: Space, action: Action) -> str:
    """Writes the program that always takes one action."""
    code = action_code(space, action)
    imports = "import numpy as np\n\n" if "np." in code else ""
    return f"{imports}class Solution:\n    def act(self, observation):\n        return {code}\n"


def _axes(space: Space) -> Iterator[_Axis]:
    for part in space.parts:
        yield from _axes(part)
    is_whole = space.kind != "Box" or not space.dtype.startswith("float")
    for low, high in zip(space.low, space.high, strict=True):
        if low is None:
            low = -1.0 if high is None else min(high - 2, -1.0)
        if high is None:
            high = max(low + 2, 1.0)
        yield _Axis(low, high, is_whole)


def _code(space: Space, values: Iterator[float]) -> str:
    if space.parts:
        parts = [_code(part, values) for part in space.parts]
        if space.keys:
            return "{" + ", ".join(map("{}: {}".format, space.keys, parts)) + "}"
        return f"({', '.join(parts)},)"
    own = list(itertools.islice(values, len(space.low)))
    if len(own) != math.prod(space.shape):  # A very large space has one pair of bounds.
        return f"np.full({space.shape}, {own[0]})"
    return _nested(own, space.shape)


def _nested(values: Sequence[float], shape: tuple[int, ...]) -> str:
    if not shape:
        return repr(values[0])
    size = len(values) // shape[0]
    rows = (_nested(values[at : at + size], shape[1:]) for at in range(0, len(values), size))
    return f"[{', '.join(rows)}]"
