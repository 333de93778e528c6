"""Turns one live call into a step, with a stand-in for each thing that a pickle cannot hold."""

from __future__ import annotations

import enum
import sys
import types
from typing import Any

from ..common import steps
from ..common.repository import EDITABLE, PROTECTED, Repository
from ..common.steps import Arguments, Built, Earlier, Named, Unrecordable
from .objects import Call, Known, Objects, attributes_of
from .wrapping import Entry

_MAX_STEP_BYTES = 32 << 20


class Packer:
    """Packs one call. Afterwards, `used` lists the known objects among its arguments."""

    def __init__(
        self, repository: Repository, objects: Objects, names: dict[int, tuple[Named, Any]]
    ) -> None:
        self.used: list[Known] = []
        self._repository = repository
        self._objects = objects
        self._names = names
        self._imports: dict[str, str | None] = {}

    def pack(self, entry: Entry, arguments: Arguments) -> dict[str, Any]:
        """Returns the step, but for its `uses`. Any exception means that there can be none."""
        data = steps.pack(arguments, self._stand_in)
        if len(data) > _MAX_STEP_BYTES:
            raise Unrecordable
        return {**entry._asdict(), "data": data, "imports": list(self._imports.items())}

    def call(self, step: dict[str, Any]) -> Call:
        """Returns the step as a call that comes after all that happened to the objects it uses."""
        histories = [known.history for known in self.used]
        return Call(step, [each.origin for each in histories], [each.latest for each in histories])

    def _stand_in(self, value: Any) -> Any:
        if id(value) in self._names:
            return self._imported(self._names[id(value)][0])
        kind = type(value)
        is_definition = kind is types.FunctionType or issubclass(kind, type)
        if is_definition:
            named = self._name_of(value)
            if named:
                self._imported(named)
                return named if named.file else None
        known = self._objects.find(value)
        if known:
            self.used.append(known)
            return Earlier(len(self.used) - 1, known.path)
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.ModuleType or issubclass(kind, types.ModuleType):
            name = value.__name__
            return self._imported(Named(name, self._repository.file_of_module(name)))
        if self._repository.owns(kind):
            return self._object(value)
        return None

    def _imported(self, named: Named) -> Named:
        self._imports[named.module] = named.file
        return named

    def _name_of(self, definition: Any) -> Named | None:
        module_name = definition.__module__
        found: Any = sys.modules.get(module_name)
        for name in definition.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is not definition:
            return None
        file = self._repository.file_of_module(module_name)
        return Named(module_name, file, definition.__qualname__)

    def _function(self, function: types.FunctionType) -> Any:
        kind = self._repository.kind_of(function.__code__.co_filename)
        module = function.__globals__.get("__name__", "")
        if kind == EDITABLE or module.startswith(__name__.partition(".")[0]):
            raise Unrecordable
        if kind == PROTECTED or module not in sys.modules or module == "__main__":
            return steps.function_by_value(function, None)
        return steps.function_by_value(function, self._imported(Named(module, None)))

    def _object(self, value: Any) -> Built:
        """Rebuilds an editable object whose making was not seen, if its class has no state."""
        cls: Any = type(value)
        if isinstance(value, enum.Enum):
            return Built(cls, (value.value,))
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            return Built(cls, tuple(value))
        if has_no_constructor(cls) and not attributes_of(value) and not hasattr(cls, "__slots__"):
            return Built(cls, ())
        raise Unrecordable


def has_no_constructor(cls: Any) -> bool:
    """Says whether making an object of this class runs no code that could be wrapped."""
    return cls.__init__ is object.__init__ and cls.__new__ is object.__new__
