"""Carries back to the scorer what a function has done to its arguments.

That is done only for a call that is made for its effect. Otherwise a program could empty its
input, and so pass any check that the scorer makes of its result against that input.
"""

import dis
import pickle
from types import FrameType
from typing import Any

import numpy as np

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Changes = list[tuple[int | str, Any]]  # Each changed argument's position or name, and new value.
CHANGED = b"\xff\xff\xff\xff"
"""Begins a reply that holds a result and its `Changes`. Any other begins with a real length."""
_SIMPLE = frozenset({int, float, bool, str, bytes, type(None)})
_CONTAINERS = (list, dict, set, tuple, bytearray, np.ndarray)


def is_result_dropped(caller: FrameType) -> bool:
    """Says whether the call that a frame is making is a statement on its own."""
    code = caller.f_code.co_code
    later = (code[at] for at in range(caller.f_lasti + 2, len(code), 2))
    return next(each for each in later if each != dis.opmap["CACHE"]) == dis.opmap["POP_TOP"]


def can_change(arguments: Arguments) -> bool:
    """Says whether any argument is more than a number or a text."""
    kinds = map(type, (*arguments[0], *arguments[1].values()))
    return not _SIMPLE.issuperset(kinds)


def changes(before: Arguments, after: Arguments) -> Changes:
    """Lists the arguments that differ."""
    old = _by_place(before)
    return [
        (place, bytes(new) if isinstance(new, bytearray) else new)
        for place, new in _by_place(after).items()
        if isinstance(new, _CONTAINERS) and pickle.dumps(new) != pickle.dumps(old[place])
    ]


def apply(arguments: Arguments, changed: Changes) -> None:
    """Makes the scorer's own arguments what the program's became."""
    own = _by_place(arguments)
    for place, new in changed:
        _update(own[place], new)


def _by_place(arguments: Arguments) -> dict[int | str, Any]:
    return {**dict(enumerate(arguments[0])), **arguments[1]}  # type: ignore[dict-item]


def _update(old: Any, new: Any) -> None:
    if isinstance(old, np.ndarray):
        old[...] = new
    elif isinstance(old, list | bytearray):
        old[:] = new
    elif isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif isinstance(old, tuple):
        for part, new_part in zip(old, new, strict=True):
            _update(part, new_part)
