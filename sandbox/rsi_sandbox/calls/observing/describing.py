"""Describes any value as bounded JSON, which `worker.comparing.differences` compares.

A description is a dictionary with some of these keys:

    type         the name of the value's type
    form         its length, or its dtype and shape
    exact        text that must be equal
    floats       numbers that must be close, with their `scale` and their width in `bits`
    parts        descriptions that must match one by one
    fields       descriptions that must match by name
    attributes   the same, but that the other side may have more, or only list one in `names`
    unknown      present if nothing can be said of the value
"""

from __future__ import annotations

import collections
import enum
import functools
import io
import itertools
import re
import types
from collections.abc import Iterable, Iterator, Mapping, Sized
from collections.abc import Set as AbstractSet
from typing import Any

from ..common.repository import Repository
from .arrays import Description, describe_floats, describe_library_value, digest, is_instance

_MAX_NODES = 1500
_MAX_DEPTH = 40
_MAX_PARTS = 200
_MAX_CELLS = 5_000_000
_CELLS_PER_NODE = 10
_MAX_FIELDS = 16
_EXACT = {int, str, bytes, bool, type(None)}
_FLOATS = {"float", "complex", "float64", "complex128"}
_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}")
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial)
_LOOK_ALIKES: tuple[Any, ...] = (list, tuple, dict, str, bytes, int, float)


class Drained:
    """Holds what an iterator gave, and the name of the exception that ended it, if any."""

    def __init__(self, kind: str, items: list[Any], raised: str | None) -> None:
        self.kind = kind
        self.items = items
        self.raised = raised


class Describer:
    """Describes one value. If `is_passive`, it runs no editable code, not even a property."""

    def __init__(
        self, repository: Repository, *, is_passive: bool = False, nodes: int = _MAX_NODES
    ) -> None:
        self._repository = repository
        self._is_passive = is_passive
        self._nodes_left = nodes
        self._open: list[int] = []  # The values that the one being described is a part of.
        self._objects_open = 0  # How many of those are editable objects.

    def describe(self, value: Any) -> Description:
        """Returns the description. It never raises."""
        kind = type(value)
        if kind in _EXACT:
            return {"type": kind.__name__, "exact": _exact(value)}
        if kind is float:
            return {"type": "float", **describe_floats([value])}
        self._nodes_left -= 1
        if self._nodes_left < 0 or len(self._open) > _MAX_DEPTH or id(value) in self._open:
            return {"unknown": True}
        self._open.append(id(value))
        try:
            return {"type": kind.__name__, **self._contents(value)}
        except Exception:
            return {"type": kind.__name__, "unknown": True}
        finally:
            self._open.pop()

    def _contents(self, value: Any) -> Description:
        kind = type(value)
        if kind in (list, tuple):
            return self._nested(value)
        if kind is dict:
            return self._mapping(value)
        if kind in (set, frozenset):
            return self._set(value)
        if kind is complex:
            return describe_floats([value.real, value.imag])
        if kind in (bytearray, memoryview):
            return {"exact": _exact(bytes(value))}
        if kind is Drained:
            items = self._nested(value.items)
            return {"type": value.kind, "exact": str(value.raised), "parts": [items]}
        if issubclass(kind, type):
            return {"type": "class", "exact": value.__name__}
        if issubclass(kind, (*_FUNCTIONS, types.ModuleType)) or hasattr(kind, "cache_info"):
            return {"type": "function", "unknown": True}
        if issubclass(kind, enum.Enum):
            return {"exact": str(value._name_)}
        if kind in (io.StringIO, io.BytesIO):
            return {"exact": _exact(value.getvalue())}
        if hasattr(kind, "__next__") and not self._repository.owns(kind):
            return {"type": "iterator", "unknown": True}
        return describe_library_value(value, self.describe) or self._object(value)

    def _nested(self, value: Any) -> Description:
        """Describes lists within lists level by level, so that all their floats share a scale."""
        outline: list[Any] = []
        floats: list[float] = []
        others: list[Any] = []
        level = [value]
        cells = 0
        for _ in range(_MAX_DEPTH):
            cells += len(level)
            if not level or cells > _MAX_CELLS:
                break
            level = _next_level(level, outline, floats, others)
        if level:
            return {"form": f"length {len(value)}", "unknown": True}
        self._nodes_left -= min(cells // _CELLS_PER_NODE, _MAX_NODES // 50)
        gap = 1 + len(others) // _MAX_PARTS
        description = {"form": f"length {len(value)}", "exact": digest(ascii(outline).encode())}
        parts = {"parts": [self.describe(each) for each in others[::gap]]} if others else {}
        return {**description, **parts, **(describe_floats(floats) if floats else {})}

    def _mapping(self, value: Mapping[Any, Any]) -> Description:
        if is_record(value):
            return {"fields": {name: self.describe(each) for name, each in value.items()}}
        parts = [self._nested(list(value)), self._nested(list(value.values()))]
        return {"form": f"length {len(value)}", "parts": parts}

    def _set(self, value: Iterable[Any]) -> Description:
        items = list(value)
        if set(map(type, items)) <= {*_EXACT, float, tuple}:
            return self._nested(sorted(items, key=repr))
        parts = [Describer(self._repository, is_passive=True).describe(each) for each in items]
        return {"form": f"length {len(items)}", "parts": sorted(parts, key=repr)[:_MAX_PARTS]}

    def _object(self, value: Any) -> Description:
        kind = type(value)
        is_editable = self._repository.owns(kind)
        if is_editable and self._objects_open and kind.__name__.startswith("_"):
            return {"type": "private", "unknown": True}
        may_run = not (is_editable and self._is_passive)
        attributes = _stored_attributes(value)
        description: Description = {}
        if is_editable:
            description["names"] = [name for name in dir(kind) if name[:1] != "_"]
        if is_editable and may_run:
            attributes = {**attributes, **self._properties(value)}
        self._objects_open += is_editable
        try:
            contents = self._held(value) if may_run else None
            described = {name: self.describe(attributes[name]) for name in sorted(attributes)}
        finally:
            self._objects_open -= is_editable
        if contents is not None:
            description["parts"] = [contents]
        elif not attributes:
            text = _text_of(value) if may_run else None
            if text is not None:
                description["exact"] = _exact(text)
            elif not is_editable:  # An editable object's methods are compared as they are called.
                description["unknown"] = True
        return {**description, "attributes": described}

    def _held(self, value: Any) -> Description | None:
        """Describes what a container of any class holds, or the plain value that it extends."""
        if isinstance(value, Mapping):
            items = dict(itertools.islice(value.items(), _MAX_CELLS))
            if isinstance(value, collections.OrderedDict):
                return self._nested(list(items.items()))
            if not isinstance(value, dict):  # Other mappings promise no order.
                items = dict(sorted(items.items(), key=lambda item: repr(item[0])))
            return self._mapping(items)
        if isinstance(value, AbstractSet):
            return self._set(value)
        for base in _LOOK_ALIKES:
            if isinstance(value, base):
                return self.describe(base(value))
        is_collection = isinstance(value, Sized) and isinstance(value, Iterable)
        if is_collection and not isinstance(value, Iterator):
            return self._nested(list(itertools.islice(value, 100_000)))
        return None

    def _properties(self, value: Any) -> dict[str, Any]:
        """Reads the public properties, but not of an object that is a part of another."""
        if self._objects_open:
            return {}
        found = {}
        for name in dir(type(value)):
            member = None if name[:1] == "_" else getattr(type(value), name, None)
            if isinstance(member, (property, functools.cached_property)):
                try:
                    found[name] = getattr(value, name)
                except Exception:
                    continue
        return found


def is_record(value: Mapping[Any, Any]) -> bool:
    """Says whether a dictionary is a few named fields, whose order then does not matter."""
    return len(value) <= _MAX_FIELDS and all(type(key) is str for key in value)


def _next_level(
    level: list[Any], outline: list[Any], floats: list[float], others: list[Any]
) -> list[Any]:
    """Sorts one level's items into the three lists, and returns the items inside them."""
    kinds = set(map(type, level))
    if kinds == {float}:
        outline.append(("floats", len(level)))
        floats += level
        return []
    if kinds <= _EXACT - {int} or (kinds == {int} and max(map(abs, level)) < 1 << 64):
        outline.append(level)
        return []
    inside: list[Any] = []
    marks: list[Any] = []
    for item in level:
        kind = type(item)
        if kind in _EXACT:
            marks.append((kind.__name__, _exact(item)))
        elif kind is list or kind is tuple:
            marks.append((kind.__name__, len(item)))
            inside += item
        elif kind is dict and is_record(item):
            marks.append(sorted(item))
            inside += [item[key] for key in marks[-1]]
        elif kind.__name__ in _FLOATS:
            marks.append(kind.__name__)
            floats += [item.real, item.imag] if isinstance(item, complex) else [item]
        elif is_instance(item, "numpy", "integer") or is_instance(item, "numpy", "bool_"):
            marks.append((kind.__name__, int(item)))
        else:
            marks.append(None)
            others.append(item)
    outline.append(marks)
    return inside


def _exact(value: Any) -> str:
    text = hex(value) if type(value) is int else ascii(value)  # Decimal text has a length limit.
    return text if len(text) <= 40 else digest(text.encode())


def _stored_attributes(value: Any) -> dict[str, Any]:
    try:
        stored = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        stored = {}
    for cls in type(value).__mro__:
        for name in vars(cls) if "__slots__" in vars(cls) else ():
            if type(vars(cls)[name]) is types.MemberDescriptorType and hasattr(value, name):
                stored[name] = getattr(value, name)
    return {name: each for name, each in stored.items() if name[:1] != "_"}


def _text_of(value: Any) -> str | None:
    """Returns a value's `repr` if that sums it up, as it does a date or a `Decimal`."""
    if isinstance(value, (re.Pattern, BaseException)):  # Their wording is no part of behaviour.
        return None
    text = repr(value)
    return None if _ADDRESS.search(text) else text
