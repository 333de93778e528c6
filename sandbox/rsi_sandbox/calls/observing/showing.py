"""Writes values and calls as short text, for people and for models."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from typing import Any

from ..common.steps import Arguments
from .arrays import is_instance, is_sparse
from .describing import Drained

_MAX_CHARS = 4000
_MAX_ITEMS = 300
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    dict: ("{", "}"),
}
_ATOMS = (int, float, complex, str, bytes, bool, type(None))
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class _Writer:
    def __init__(self, names: dict[int, str], *, is_passive: bool) -> None:
        self._names = names
        self._is_passive = is_passive
        self._items_left = _MAX_ITEMS

    def write(self, value: Any) -> str:
        self._items_left -= 1
        try:
            return self._write(value)[:_MAX_CHARS]
        except Exception:
            return f"<{type(value).__name__}>"

    def _write(self, value: Any) -> str:
        kind: Any = type(value)
        if kind in _ATOMS:
            return repr(value)
        if id(value) in self._names:
            return self._names[id(value)]
        if kind in _BRACKETS and value:
            return self._container(value)
        if kind is Drained:
            ending = f" and then {value.raised}" if value.raised else ""
            return f"<{value.kind} of {self.write(value.items)}{ending}>"
        if is_instance(value, "numpy", "ndarray") or is_instance(value, "torch", "Tensor"):
            start = value[:_MAX_ITEMS] if value.ndim else value
            name = "array" if kind.__name__ == "ndarray" else kind.__name__.lower()
            dtype = "" if str(value.dtype) in ("float64", "int64") else f", dtype={value.dtype}"
            return f"{name}({self.write(start.tolist())}{dtype})"
        if is_sparse(value) and max(value.shape) < 20:
            return f"{kind.__name__}({self.write(value.toarray().tolist())})"
        if is_instance(value, "pandas", "DataFrame"):
            return f"DataFrame({self.write(value.head(_MAX_ITEMS).to_dict('list'))})"
        if callable(value) and hasattr(value, "__name__"):
            return str(value.__name__)
        if self._is_passive and kind not in _BRACKETS:
            return f"<{kind.__name__}>"
        if kind.__repr__ is object.__repr__:
            public = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[:1] != "_"}
            return f"<{kind.__name__} {self.write(public)}>" if public else f"<{kind.__name__}>"
        return " ".join(_ADDRESS.sub("", repr(value)).split())

    def _container(self, value: Any) -> str:
        if self._items_left < 0:
            return "..."
        if type(value) is list and len(value) > 5 and len(set(map(id, value))) == 1:
            return f"[{self.write(value[0])}] * {len(value)}"
        texts = []
        for item in itertools.islice(value, _MAX_ITEMS):
            if self._items_left < 0:
                break
            text = self.write(item)
            texts.append(f"{text}: {self.write(value[item])}" if type(value) is dict else text)
        if len(texts) < len(value):
            texts.append("...")
        opening, closing = _BRACKETS[type(value)]
        comma = "," if type(value) is tuple and len(value) == 1 else ""
        return f"{opening}{', '.join(texts)}{comma}{closing}"


def show(value: Any, names: dict[int, str] | None = None) -> str:
    """Writes a value much as `repr` does. `names` gives some objects, by id, a variable's name."""
    return _Writer(names or {}, is_passive=False).write(value)


def show_passively(value: Any) -> str:
    """Writes a value without running any of the program's code."""
    return _Writer({}, is_passive=True).write(value)[:300]


def call_text(function: str, arguments: Arguments, write: Callable[[Any], str]) -> str:
    """Writes a call, with each long argument cut short."""
    texts = [_cut(write(value), value) for value in arguments.args]
    texts += [f"{name}={_cut(write(value), value)}" for name, value in arguments.kwargs.items()]
    return f"{function}({', '.join(texts)})"


def _cut(text: str, value: Any) -> str:
    if len(text) <= 200:
        return text
    if type(value) in (list, tuple, str, bytes, set):
        return f"{text[:80]}... (length {len(value)})"
    return f"{text[:200]}..."
