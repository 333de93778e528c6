"""Remembers the numbers that functions have returned, to tell which one a printed value came from.

Each line of the output is `{"called": path, "function": name}`, for a function's first call.
"""

from __future__ import annotations

import itertools
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..common.process import append_line
from ..common.repository import LIBRARY, Repository

_CALLS_FOLLOWED = 2000  # Of each function. One that is called more often is not the scorer.
_RETURNS_KEPT = 256
_CALLS_OF_A_LOADER = 20
_ITEMS_SEEN = 8
_DISTINCTIVE_DIGITS = 3


class Returned(NamedTuple):
    """Describes one call that returned numbers. A library's call counts as its caller's."""

    order: int
    numbers: list[float]
    place: tuple[str, str]
    data: list[str]  # The files that made, or that hold, the data that it was given.
    rows: int | None


class Returns:
    """Follows the repository's functions, and the library functions that they call."""

    def __init__(self, repository: Repository, output: str) -> None:
        self._repository = repository
        self._output = output
        self._counts: Counter[CodeType] = Counter()
        self._returns: dict[CodeType, deque[Returned]] = {}
        self._loaded: dict[tuple[int, int], str] = {}  # The maker of data, by its id and length.
        self._paths: dict[str, str] = {}
        self._order = itertools.count()

    def install(self) -> None:
        """Starts to follow calls."""
        threading.settrace(self._begin)
        sys.settrace(self._begin)

    def source_of(self, is_match: Callable[[float], bool], digits: int) -> Returned | None:
        """Returns the first call that gave a printed value, or whose values add up to it."""
        matches = []
        for returns in list(self._returns.values()):
            calls = list(returns)
            # The best of several epochs is printed late, and a short number may match by chance.
            recent = calls if digits >= _DISTINCTIVE_DIGITS else calls[-1:]
            matches += [call for call in recent if any(map(is_match, call.numbers))]
        if not matches and digits >= _DISTINCTIVE_DIGITS:
            for returns in list(self._returns.values()):
                total = sum(call.numbers[0] for call in returns)
                if len(returns) > 1 and (is_match(total) or is_match(total / len(returns))):
                    matches.append(returns[-1])
        return min(matches, default=None)

    def place_of(self, frame: FrameType) -> tuple[str, str] | None:
        """Returns the path and the name of a frame's function, if it is the repository's."""
        code = frame.f_code
        if self._repository.kind_of(code.co_filename) == LIBRARY:
            return None
        if code.co_filename not in self._paths:
            self._paths[code.co_filename] = self._repository.path_of(code.co_filename) or ""
        return self._paths[code.co_filename], code.co_name

    def _begin(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        count = self._counts[code]
        if count >= _CALLS_FOLLOWED:
            return None
        own_place = self.place_of(frame)
        place = own_place or (self.place_of(frame.f_back) if frame.f_back else None)
        self._counts[code] += 1
        if place is None or code.co_name.startswith("<"):
            return None
        if own_place and not count:
            append_line(self._output, {"called": place[0], "function": place[1]})
        given = list(_arguments(frame))
        lengths = [_length(each) for each in given]
        data = self._data_among(given)
        rows = max((n for n in lengths if n and lengths.count(n) > 1), default=None)
        is_loader = bool(own_place) and count < _CALLS_OF_A_LOADER and all(map(_is_plain, given))

        def end(frame: FrameType, event: str, result: Any) -> Any:
            if event == "return":
                if is_loader:
                    self._note_data(result, place[0])
                self._note_numbers(code, Returned(next(self._order), [], place, data, rows), result)
            return end

        frame.f_trace_lines = False
        return end

    def _note_numbers(self, code: CodeType, call: Returned, result: Any) -> None:
        for part in _parts(result):
            number = _number(part)
            if number is not None:
                call.numbers.append(number)
        if call.numbers:
            self._returns.setdefault(code, deque(maxlen=_RETURNS_KEPT)).append(call)

    def _note_data(self, result: Any, path: str) -> None:
        for part in (result, *_parts(result)):
            length = _length(part)
            if length:
                self._loaded.setdefault((id(part), length), path)

    def _data_among(self, given: list[Any]) -> list[str]:
        """Returns where the data among some arguments is from, if one of them is not such data.

        That other one is what is being scored. A lone argument is never taken for the data.
        """
        objects = [each for each in given if not _is_plain(each)]
        makers = [self._loaded.get((id(each), _length(each) or 0)) for each in objects]
        return sorted({maker for maker in makers if maker}) if None in makers else []


def _arguments(frame: FrameType) -> Iterator[Any]:
    code = frame.f_code
    values = frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    yield from (values.get(name) for name in code.co_varnames[:count])
    has_star_args = code.co_flags & 0x04
    if has_star_args and type(values.get(code.co_varnames[count])) is tuple:
        yield from values[code.co_varnames[count]][:_ITEMS_SEEN]


def _is_plain(value: Any) -> bool:
    kind = type(value)
    return value is None or kind in (bool, int, float, str) or kind.__name__ == "PosixPath"


def _parts(result: Any) -> list[Any]:
    """Returns a result's fields if it is a short tuple, a dict or a dataclass, or else itself."""
    kind = type(result)
    if hasattr(kind, "__dataclass_fields__"):
        result = getattr(result, "__dict__", {})
        kind = dict
    if issubclass(kind, dict):
        return list(itertools.islice(dict.values(result), 4 * _ITEMS_SEEN))
    if issubclass(kind, tuple) and len(result) <= _ITEMS_SEEN:
        return list(result)
    return [result]


def _shape(value: Any) -> tuple[Any, ...] | None:
    """Returns an array's shape. It runs no code of the repository's own classes."""
    if type(value).__module__.partition(".")[0] not in ("numpy", "torch", "pandas", "jaxlib"):
        return None
    try:
        return tuple(value.shape)
    except Exception:  # It is no array, or is still being made.
        return None


def _length(value: Any) -> int | None:
    if type(value) in (list, tuple):
        return len(value)
    shape = _shape(value)
    return shape[0] if shape else None


def _number(value: Any) -> float | None:
    try:
        if type(value) in (int, float):
            return float(value)
        return float(value.item()) if _shape(value) == () else None
    except Exception:  # It is too large, or holds no number.
        return None
