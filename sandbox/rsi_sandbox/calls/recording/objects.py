"""Remembers which calls made and changed each editable object, so that it can be made again."""

from __future__ import annotations

import contextlib
import itertools
import types
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import Any

from ..common.repository import Repository
from ..common.steps import Case, PartPath, Step

_MAX_STEPS = 200
_MAX_CASE_BYTES = 40 << 20
_CHANGES_PER_METHOD = 40
_MAX_OBJECTS = 20_000
_MAX_KEPT_BYTES = 128 << 20
_MAX_PARTS = 100
_ATOMS = {int, float, str, bytes, bool, type(None)}
_SIZED = {list, dict, set, bytearray}
_serial_numbers = itertools.count()


class Call:
    """Holds a step, with the calls whose results it `uses`, and all that must come `after`."""

    def __init__(self, step: Step, uses: list[Call], after: list[Call]) -> None:
        self.step = step
        self.uses = uses
        self.after = after
        self.number = next(_serial_numbers)
        self.depth: int = 1 + max((call.depth for call in after), default=0)
        self.size: int = len(step["data"]) + max((call.size for call in after), default=0)

    def is_too_long(self) -> bool:
        """Says whether nothing more may be built on this call."""
        return self.depth >= _MAX_STEPS or self.size > _MAX_CASE_BYTES

    def case(self) -> Case | None:
        """Returns this step after all that it needs, or None if that is too many."""
        needed = {self}
        waiting = [self]
        while waiting:
            new = set(waiting.pop().after) - needed
            needed |= new
            waiting += new
            if len(needed) > 2 * _MAX_STEPS:
                return None
        calls = sorted(needed, key=lambda call: call.number)
        positions = {call: position for position, call in enumerate(calls)}
        return [{**call.step, "uses": [positions[each] for each in call.uses]} for call in calls]


class History:
    """Holds the call that made some objects, and the last call that changed any of them."""

    def __init__(self, origin: Call) -> None:
        self.origin = origin
        self.latest = origin
        self._changes: Counter[str] = Counter()

    def has_room_for(self, name: str) -> bool:
        """Says whether one more change by this function would be kept."""
        return self._changes[name] < _CHANGES_PER_METHOD and not self.latest.is_too_long()

    def add_change(self, call: Call) -> None:
        """Makes every later use of the objects come after this call."""
        if self.has_room_for(call.step["name"]):
            self._changes[call.step["name"]] += 1
            self.latest = call


class Known:
    """Says where one object came from. `attributes` is how its last call left them."""

    def __init__(self, value: Any, history: History, path: PartPath) -> None:
        self.history = history
        self.path = path
        self.attributes = attribute_marks(value)
        try:
            self.get: Any = weakref.ref(value)
        except TypeError:  # It is kept alive, or another object might take its id.
            self.get = lambda: value


class Objects:
    """Finds the history of an object. Those that were used longest ago are forgotten."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._known: OrderedDict[int, Known] = OrderedDict()
        self._bytes = 0

    def find(self, value: Any) -> Known | None:
        """Returns what is known of an object."""
        known = self._known.get(id(value))
        if known is None or known.get() is not value:
            return None
        self._known.move_to_end(id(value))
        return known

    def add(self, result: Any, call: Call) -> bool:
        """Notes the editable objects in a call's result. Returns whether there were any."""
        if type(result) in _ATOMS or call.is_too_long():
            return False
        history = History(call)
        is_found = False
        for part, path in itertools.islice(_parts(result), _MAX_PARTS):
            if self._needs_history(part, path) and not self.find(part):
                self._remember(part, Known(part, history, path))
                is_found = True
        return is_found

    def _needs_history(self, value: Any, path: PartPath) -> bool:
        kind = type(value)
        if kind is types.FunctionType or issubclass(kind, type):
            return not path
        if kind is types.GeneratorType:
            return not path
        return self._repository.owns(kind)

    def _remember(self, value: Any, known: Known) -> None:
        self._forget(id(value))
        self._known[id(value)] = known
        self._bytes += known.history.origin.size
        while len(self._known) > _MAX_OBJECTS or self._bytes > _MAX_KEPT_BYTES:
            self._forget(next(iter(self._known)))

    def _forget(self, key: int) -> None:
        known = self._known.pop(key, None)
        if known:
            self._bytes -= known.history.origin.size


def attributes_of(value: Any) -> dict[str, Any]:
    """Returns an object's own attributes, without running any of its code."""
    if issubclass(type(value), (type, types.FunctionType, types.ModuleType)):
        return {}
    with contextlib.suppress(AttributeError, TypeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def attribute_marks(value: Any) -> dict[str, tuple[int, int]]:
    """Sums up each attribute by its identity and length, which most changes alter."""
    return {
        name: (id(each), len(each) if type(each) in _SIZED else 0)
        for name, each in attributes_of(value).items()
    }


def _parts(result: Any) -> Iterator[tuple[Any, PartPath]]:
    """Yields a result and what can be reached from it in public, nearest first."""
    waiting: list[tuple[Any, PartPath]] = [(result, ())]
    for value, path in waiting:
        yield value, path
        children: Any
        if type(value) in (list, tuple):
            children = ((("item", index), item) for index, item in enumerate(value))
        elif type(value) is dict:
            children = ((("item", key), item) for key, item in value.items() if type(key) in _ATOMS)
        else:
            public = (each for each in attributes_of(value).items() if each[0][:1] != "_")
            children = ((("attribute", name), item) for name, item in public)
        for link, child in itertools.islice(children, _MAX_PARTS):
            if type(child) not in _ATOMS:
                waiting.append((child, (*path, link)))
