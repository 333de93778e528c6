"""Packs a call's arguments so that another version of the repository can use them.

No object of an editable class is ever pickled, since the other version may keep its state another
way. A pickle holds an `Earlier` in its place, which points to the step that made it.

A step has these fields:

    name      the function, as `module:Class.method`
    how       `call`, `method`, `get`, `set`, `again` or `snippet`
    member    the name of the method or attribute
    data      the pickled `Arguments`, or a snippet's source
    uses      the positions in the case of the steps that its `Earlier`s point to
    imports   the modules that it needs, each as a `Named` with no attribute
"""

from __future__ import annotations

import base64
import builtins
import io
import marshal
import pickle
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

Step = dict[str, Any]
Case = list[Step]
PartPath = tuple[tuple[str, Any], ...]
"""Leads from a result to a part of it, by steps such as `("item", 0)` and `("attribute", "x")`."""


class Unrecordable(Exception):
    """Reports a value that cannot be made again in another process."""


class Arguments(NamedTuple):
    """Holds what one call is given. `subject` is the function, or the object of a method."""

    subject: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Earlier:
    """Stands for a part of the result of the step at `uses[index]`."""

    index: int
    path: PartPath = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Earlier, (self.index, self.path)


@dataclass(frozen=True)
class Named:
    """Stands for something that a module holds. `file` is its path in the repository, if any."""

    module: str
    file: str | None
    attribute: str = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return Named, (self.module, self.file, self.attribute)


@dataclass(frozen=True)
class Built:
    """Stands for `maker(*parts)`."""

    maker: Any
    parts: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return Built, (self.maker, self.parts)


@dataclass(frozen=True)
class Function:
    """Stands for a lambda or a local function. Its globals are `names`, or else its module's."""

    code: bytes
    names: tuple[tuple[str, Any], ...] | Named
    cells: tuple[Any, ...]
    defaults: tuple[Any, ...] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.code, self.names, self.cells, self.defaults)


StandIn = (Earlier, Named, Built, Function)


def pack(arguments: Arguments, replace: Callable[[Any], Any] = lambda _: None) -> str:
    """Pickles arguments as text. `replace` returns a value's stand-in, or None if it needs none."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if type(value) in StandIn or (type(value) is type and value in StandIn):
                return NotImplemented
            stand_in = replace(value)
            return NotImplemented if stand_in is None else stand_in.__reduce__()

    file = io.BytesIO()
    Pickler(file, protocol=4).dump(tuple(arguments))
    return base64.b64encode(file.getvalue()).decode()


def unpack(step: Step) -> Arguments:
    """Returns a step's arguments, with the stand-ins still in them."""
    return Arguments(*pickle.loads(base64.b64decode(step["data"])))


def unpack_live(step: Step, results: list[Any], look_up: Callable[[Named], Any]) -> Arguments:
    """Returns a step's real arguments, given the results of the steps before it."""

    def earlier(index: int, path: PartPath) -> Any:
        return follow(results[step["uses"][index]], path)

    def named(*fields: Any) -> Any:
        return look_up(Named(*fields))

    makers = {"Earlier": earlier, "Named": named, "Built": _build, "Function": _make_function}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return makers[name] if module == __name__ else super().find_class(module, name)

    return Arguments(*Unpickler(io.BytesIO(base64.b64decode(step["data"]))).load())


def follow(value: Any, path: PartPath) -> Any:
    """Returns the part of a value that a path leads to."""
    for kind, key in path:
        value = value[key] if kind == "item" else getattr(value, key)
    return value


def function_by_value(function: types.FunctionType, module: Named | None) -> Function:
    """Returns the stand-in for a function that no module holds by name."""
    used = sorted(global_names(function.__code__) & function.__globals__.keys())
    names = module or tuple((name, function.__globals__[name]) for name in used)
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    if function.__kwdefaults__ or any(cell is function for cell in cells):
        raise Unrecordable
    return Function(marshal.dumps(function.__code__), names, cells, function.__defaults__)


def global_names(code: types.CodeType) -> set[str]:
    """Returns the names that some code, or any function inside it, may look up."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= global_names(constant)
    return names


def _build(maker: Any, parts: tuple[Any, ...]) -> Any:
    return maker(*parts)


def _make_function(code: bytes, names: Any, cells: Any, defaults: Any) -> types.FunctionType:
    is_module = isinstance(names, types.ModuleType)
    namespace = vars(names) if is_module else {"__builtins__": builtins, **dict(names)}
    closure = tuple(types.CellType(value) for value in cells)
    return types.FunctionType(marshal.loads(code), namespace, None, defaults, closure)
