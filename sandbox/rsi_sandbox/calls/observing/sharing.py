"""Finds out whether two values share memory, so that changing one would change the other."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from .arrays import is_instance, is_sparse

_MAX_PARTS = 200


class Memory:
    """Holds the lists, dictionaries, sets and arrays that a value is made of."""

    def __init__(self, value: Any) -> None:
        self._containers: dict[int, Any] = {}
        self._arrays: list[Any] = []
        self._storages: set[int] = set()
        waiting = [value]
        for part in itertools.islice(waiting, _MAX_PARTS):
            waiting += itertools.islice(self._add(part), _MAX_PARTS // 10)

    def overlaps(self, other: Memory) -> bool:
        """Says whether any part is also a part of the other value."""
        if self._containers.keys() & other._containers.keys() or self._storages & other._storages:
            return True
        pairs = itertools.product(self._arrays[:20], other._arrays[:20])
        return any(sys.modules["numpy"].may_share_memory(*pair) for pair in pairs)

    def _add(self, value: Any) -> Any:
        """Notes one part, and returns the parts inside it."""
        kind = type(value)
        if issubclass(kind, (list, dict, set, bytearray)):
            self._containers[id(value)] = value
        if issubclass(kind, dict):
            return dict.values(value)
        if kind in (list, tuple):
            return value
        if is_instance(value, "numpy", "ndarray"):
            self._arrays.append(value)
        elif is_instance(value, "torch", "Tensor") and value.numel() and not value.is_sparse:
            self._storages.add(value.data_ptr() - value.storage_offset() * value.element_size())
        elif is_sparse(value):
            return [getattr(value, "data", None)]
        elif is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
            self._containers[id(value)] = value
        return ()
