"""Keeps the calls that a scorer makes to a program, and says in words what went in and out."""

import collections
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from rsi_sandbox.worker.common.errors import clean_text
from rsi_sandbox.worker.common.in_place import Arguments

_FIRST_CALLS = 4
_LAST_CALLS = 2
_MAX_FUNCTIONS = 8
_MAX_VALUE_CHARS = 200


class _Preview(reprlib.Repr):
    """Shortens a value, and marks each cut with an ellipsis."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = 12
        self.maxstring = 80
        self.maxlevel = 3

    def repr_ndarray(self, value: Any, level: int) -> str:
        text = np.array2string(value, precision=4, threshold=16, edgeitems=3, separator=", ")
        return f"array({' '.join(text.split())})"


class CallLog:
    """Holds the first and last few calls, and the shapes in each function's first."""

    def __init__(self) -> None:
        self._contract: dict[str, str] = {}
        self._first: list[str] = []
        self._last = collections.deque[tuple[str, Arguments, Any]](maxlen=_LAST_CALLS)
        self._count = 0

    def add(self, name: str, arguments: Arguments, result: Any) -> None:
        self._count += 1
        if name not in self._contract and len(self._contract) < _MAX_FUNCTIONS:
            self._contract[name] = _call(name, arguments, result, _shape)
        if len(self._first) < _FIRST_CALLS:
            self._first.append(_call(name, arguments, result, _preview))
        else:
            self._last.append((name, arguments, result))

    @property
    def contract(self) -> str:
        return "\n".join(self._contract.values())

    @property
    def text(self) -> str:
        left_out = self._count - len(self._first) - len(self._last)
        gap = [f"[… {left_out:,} more calls …]"] if left_out else []
        calls = [*self._first, *gap, *(_call(*each, _preview) for each in self._last)]
        return "\n".join(["Its calls in its worst case:", *calls]) if calls else ""


def _call(name: str, arguments: Arguments, result: Any, show: Callable[[Any], str]) -> str:
    shown = [*map(show, arguments[0]), *(f"{key}={show(v)}" for key, v in arguments[1].items())]
    return clean_text(f"{name}({', '.join(shown[:8])}) -> {show(result)}")


def _preview(value: Any) -> str:
    text = _Preview().repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= _MAX_VALUE_CHARS else f"{text[:_MAX_VALUE_CHARS]}…"


def _shape(value: Any, depth: int = 0) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} array of shape {value.shape}"
    if isinstance(value, tuple) and len(value) <= 6 and depth < 2:
        return f"({', '.join(_shape(item, depth + 1) for item in value)})"
    if isinstance(value, list | tuple | set) and value and depth < 3:
        return f"{type(value).__name__}[{len(value):,} × {_shape(next(iter(value)), depth + 1)}]"
    return f"dict of {len(value):,}" if isinstance(value, dict) else type(value).__name__
