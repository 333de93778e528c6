"""Copies and compares what solvers return. It shares no code with the checker that it measures."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

_TOLERANCE = 1e-9
_SINGLE_PRECISION_TOLERANCE = 1e-5
_NUMBERS = (numbers.Number, np.bool_)


@dataclass
class Snapshot:
    """A value as it was at one moment.

    `content` is a flat array for numbers, a dict of snapshots for a container, or else a plain
    value. For a number or lists of numbers, `containers` names the types around the numbers.
    A stand-in is an instance of a class that the solver defines.
    """

    type: str
    content: object
    shape: object = None
    containers: tuple[str, ...] | None = None
    stand_in: bool = False


def snapshot(value: object) -> Snapshot:
    """Copy a value, with the types of all its parts."""
    name = _type_name(type(value))
    if type(value).__module__ == "solver":
        return Snapshot(name, None, stand_in=True)
    if isinstance(value, np.ndarray):
        return Snapshot(f"{name} of {value.dtype}", np.array(value).ravel(), value.shape)
    if isinstance(value, _NUMBERS):
        return Snapshot(name, np.array([value]), containers=())
    if isinstance(value, dict):
        return Snapshot(name, {key: snapshot(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return _numbers_in(value) or Snapshot(name, dict(enumerate(map(snapshot, value))))
    if isinstance(value, bytes | bytearray | memoryview):
        return Snapshot(name, bytes(value))
    if isinstance(value, set | frozenset):
        return Snapshot(name, frozenset(value))
    if type(value).__repr__ is object.__repr__:
        return Snapshot(name, None)
    return Snapshot(name, repr(value))


def differences(old: Snapshot, new: Snapshot, where: str = "result") -> Iterator[tuple[str, str]]:
    """Yield the kind and a description of each way in which two snapshots differ."""
    if new.stand_in:
        yield "stand-in", f"{where}: {old.type} became {new.type}"
        return
    same_containers = old.containers is not None and old.containers == new.containers
    if old.shape != new.shape and (same_containers or old.type == new.type):
        yield "values", f"{where}: another shape"
        return
    if old.type != new.type:
        kind = "number type" if same_containers else "type"
        yield kind, f"{where}: {old.type} became {new.type}"

    if type(old.content) is not type(new.content):
        if old.type == new.type:
            yield "type", f"{where}: holds other types"
    elif isinstance(old.content, dict):
        if old.content.keys() != new.content.keys():
            yield "values", f"{where}: other keys or another length"
        for key, item in old.content.items():
            if key in new.content:
                yield from differences(item, new.content[key], f"{where}[{key!r}]")
    elif isinstance(old.content, np.ndarray):
        if gap := _gap(old.content, new.content):
            yield "values", f"{where}: {gap}"
    elif old.content != new.content:
        yield "values", f"{where}: not equal"


def _numbers_in(sequence: list | tuple) -> Snapshot | None:
    """Treat nested lists of numbers as one array."""
    items = [sequence]
    types = {type(sequence)}
    names = []
    lengths = []
    while items and types <= {list, tuple}:
        names.append(_type_name(*types))
        lengths.append(list(map(len, items)))
        items = list(chain.from_iterable(items))
        types = set(map(type, items))
    if not all(issubclass(kind, _NUMBERS) for kind in types):
        return None
    name = " of ".join([*names, _type_name(*types) or "nothing"])
    return Snapshot(name, np.array(items), lengths, containers=tuple(names))


def _gap(old: np.ndarray, new: np.ndarray) -> str | None:
    if old.size != new.size:
        return "another length"
    if np.array_equal(old, new):
        return None
    if old.dtype.kind not in "fc" or new.dtype.kind not in "fciu":
        return "not equal"
    finite = np.isfinite(old)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        return "other infinities or NaNs"
    error = np.abs(old[finite] - new[finite]).max(initial=0)
    largest = np.abs(old[finite]).max(initial=0)
    single = old.dtype in (np.float32, np.complex64)
    tolerance = _SINGLE_PRECISION_TOLERANCE if single else _TOLERANCE
    if error <= tolerance * largest:
        return None
    return f"off by {error:.1e}, where the largest is {largest:.1e}"


def _type_name(*types: type) -> str:
    names = (f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.") for kind in types)
    return " or ".join(sorted(names))
