"""Holds small tools for living in someone else's process without disturbing it."""

from __future__ import annotations

import json
import os
import random
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MAX_FILE_BYTES = 96 << 20
# A test may replace these with mocks.
_open = os.open
_write = os.write
_close = os.close
_status = os.fstat
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def hidden(function: _Function) -> _Function:
    """Makes `warnings` look past a function's frames, as it does past those of an import."""
    function.__code__ = function.__code__.replace(co_filename="<rsi importlib._bootstrap>")
    return function


def append_line(path: str, message: object) -> bool:
    """Adds a line of JSON to a file that many processes share. Returns False if it is full."""
    line = _to_json(message).encode() + b"\n"
    descriptor = _open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        if _status(descriptor).st_size + len(line) > _MAX_FILE_BYTES:
            return False
        _write(descriptor, line)
        return True
    finally:
        _close(descriptor)


def seed_library(name: str, seed: int) -> None:
    """Seeds the global generator of `random`, `numpy.random` or `torch`, if it is imported."""
    module = sys.modules.get(name)
    if name == "random":
        random.seed(seed)
    elif name == "numpy.random" and module:
        module.seed(seed % 2**32)
    elif name == "torch" and module:
        module.default_generator.manual_seed(seed % 2**32)


def seed_everything(seed: int) -> None:
    """Seeds each global random generator that the program has imported."""
    for name in ("random", "numpy.random", "torch"):
        seed_library(name, seed)
