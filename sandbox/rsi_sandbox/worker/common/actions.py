"""Encodes a policy's actions as raw numbers in the guest, and checks them in the scorer.

An action is sent as a row of float64, or as one int64 if its space is `Discrete`.
"""

import math
import reprlib
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rsi_sandbox.worker.common.errors import ProgramFailure, TaskError, malformed_reply

Space = spaces.Space[Any]
_SIMPLE_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class BadAction(Exception):
    """Reports an action outside the space. `position` is its index in the step's list."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def width(space: Space) -> int:
    """Count the numbers in one action of the space."""
    if isinstance(space, spaces.Tuple):
        return sum(map(width, space.spaces))
    if isinstance(space, spaces.Dict):
        return sum(map(width, space.spaces.values()))
    if not isinstance(space, _SIMPLE_SPACES):
        advice = "Use Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
        raise TaskError(f"{type(space).__name__} action spaces are not supported. {advice}")
    return math.prod(space.shape or ())


def encode(space: Space, actions: list[Any]) -> bytes:
    try:
        if type(space) is spaces.Discrete:
            return array("q", actions).tobytes()
        if type(space) is spaces.Box:
            stacked = np.array(actions)
            if stacked.shape[1:] == space.shape and stacked.dtype.kind == "f":
                return stacked.astype(np.float64).tobytes()
    except (TypeError, ValueError, OverflowError):
        pass  # The slower path below finds the action at fault.
    rows: list[NDArray[np.float64]] = []
    for position, action in enumerate(actions):
        try:
            rows += _flatten(space, action)
            if type(space) is spaces.Discrete:
                _unflatten(space, rows[-1][None])
        except BadAction as bad:
            raise BadAction(str(bad), position) from None
    flat = np.concatenate(rows)
    return (flat.astype(np.int64) if type(space) is spaces.Discrete else flat).tobytes()


def _flatten(space: Space, action: Any) -> list[NDArray[np.float64]]:
    if isinstance(space, spaces.Tuple):
        if isinstance(action, tuple | list) and len(action) == len(space):
            parts = zip(space.spaces, action, strict=True)
            return [row for part in parts for row in _flatten(*part)]
    elif isinstance(space, spaces.Dict):
        if isinstance(action, Mapping) and set(action) == set(space.spaces):
            return [row for key in space.spaces for row in _flatten(space[key], action[key])]
    else:
        try:
            values = np.asarray(action)
        except (TypeError, ValueError):
            values = np.asarray(None)
        fits = values.shape == space.shape or values.size == width(space) == 1
        if fits and values.dtype.kind in "biuf":
            return [values.astype(np.float64).ravel()]
    raise BadAction(f"act returned {reprlib.repr(action)}, which is not an action of {space}")


class ActionDecoder:
    """Turns a guest's bytes into actions of the space, or raises `ProgramFailure`."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._width = width(space)
        self._discrete_range = None
        if type(space) is spaces.Discrete:
            self._discrete_range = (int(space.start), int(space.start + space.n))

    def __call__(self, data: bytes, episodes: list[int]) -> list[Any]:
        if len(data) != 8 * self._width * len(episodes):
            raise malformed_reply()
        if self._discrete_range:
            actions = array("q", data).tolist()
            if self._discrete_range[0] <= min(actions) and max(actions) < self._discrete_range[1]:
                return actions
            rows = np.array(actions, np.float64)[:, None]
        else:
            rows = np.frombuffer(data).reshape(len(episodes), self._width)
        try:
            return _unflatten(self._space, rows)
        except BadAction as bad:
            raise ProgramFailure("invalid", str(bad), episode=episodes[bad.position]) from None


def _unflatten(space: Space, rows: NDArray[np.float64]) -> list[Any]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = list(space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces)
        columns = np.split(rows, np.cumsum([width(part) for part in parts])[:-1], axis=1)
        actions = zip(*map(_unflatten, parts, columns), strict=True)
        if isinstance(space, spaces.Dict):
            return [dict(zip(space.spaces, action, strict=True)) for action in actions]
        return list(actions)

    values = rows.reshape(len(rows), *(space.shape or ()))
    if isinstance(space, spaces.Box):
        _require(np.isfinite(values), values, "is not finite")
        return list(np.minimum(np.maximum(values, space.low), space.high).astype(space.dtype))
    low: Any = 0
    count: Any = 2
    if isinstance(space, spaces.Discrete):
        low = space.start
        count = space.n
    elif isinstance(space, spaces.MultiDiscrete):
        low = space.start
        count = space.nvec
    known = (values == np.floor(values)) & (low <= values) & (values < low + count)
    _require(known, values, f"is not an action of {space}")
    integers = values.astype(space.dtype)
    return list(integers.tolist() if isinstance(space, spaces.Discrete) else integers)


def _require(is_valid: NDArray[np.bool_], values: NDArray[np.float64], problem: str) -> None:
    if not is_valid.all():
        position = int(np.argmin(is_valid.reshape(len(is_valid), -1).all(axis=1)))
        shown = np.array2string(values[position], threshold=12, formatter={"all": "{:g}".format})
        raise BadAction(f"act returned {shown}, which {problem}", position)
