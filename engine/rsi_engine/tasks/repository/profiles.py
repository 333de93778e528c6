"""Turns a sandbox's samples into a repository's hot spots, by function and by line."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from rsi_engine.files.file_set import FileSet
from rsi_engine.files.functions import Function, function_at, functions_in
from rsi_engine.runs.hot_spots import HotSpot
from rsi_sandbox.profile_protocol import Frame, Stack

Language = Literal["python", "compiled"]

_COMPILED = re.compile(r"\.(rs|c|h|cc|cpp|cxx|hh|hpp|hxx|inl|go|zig|f90|swift)$")
_GENERICS = re.compile(r"<[^<>]*>(?!::)|\([^()]*\)$|::\{\{closure\}\}")
_LINES_AROUND_LOOSE_CODE = 10
_MAX_FILES_SEARCHED = 2000
_SMALLEST_SHARE = 0.01
_MAX_BY_OWN_TIME = 12
_MAX_CALLERS = 4
_MAX_LINES_EACH = 3
_MAX_LINE_CHARS = 100


class _Place(NamedTuple):
    path: str
    function: Function


def languages_of(editable: Iterable[str]) -> list[Language]:
    """Says which samplers can see the code that may change."""
    paths = list(editable)
    languages: list[Language] = []
    if any(path.endswith(".py") for path in paths):
        languages.append("python")
    if any(map(_COMPILED.search, paths)):
        languages.append("compiled")
    return languages


def hot_spots(stacks: Iterable[Stack], files: FileSet) -> list[HotSpot]:
    """Lists the functions that take the most time themselves, and then their main callers."""
    locator = _Locator(files)
    own = defaultdict[_Place, float](float)
    total = defaultdict[_Place, float](float)
    lines = defaultdict[_Place, defaultdict[int, float]](lambda: defaultdict(float))
    for stack in stacks:
        located = [(locator.place_of(frame), frame.line) for frame in stack.frames]
        known = [(place, line) for place, line in located if place]
        for place in dict.fromkeys(place for place, _ in known):
            total[place] += stack.share
        if known:
            innermost, line = known[0]
            own[innermost] += stack.share
            lines[innermost][line] += stack.share
    busiest = _largest(own)[:_MAX_BY_OWN_TIME]
    editable = {*files.editable, *files.changed}
    callers = [each for each in _largest(total) if each not in busiest and each.path in editable]
    return [
        HotSpot(
            function=place.function.name,
            path=place.path,
            first_line=place.function.first_line,
            last_line=place.function.last_line,
            own=round(own[place], 4),
            total=round(total[place], 4),
            lines=_busiest_lines(lines[place]),
            is_editable=place.path in editable,
        )
        for place in [*busiest, *callers[:_MAX_CALLERS]]
    ]


def profile_text(spots: Sequence[HotSpot], files: FileSet) -> str:
    """Returns a table of the hot spots, with the text of each one's busiest lines."""
    if not spots:
        return ""
    rows = ["   own   total  function"]
    for spot in spots:
        note = "" if spot.is_editable else " (protected)"
        rows.append(f"{spot.own:6.1%}  {spot.total:6.1%}  {spot.place} {spot.function}{note}")
        source = (files.read(spot.path) or "").split("\n")
        for line, share in spot.lines:
            text = "".join(source[line - 1 : line]).strip()[:_MAX_LINE_CHARS]
            rows.append(f"{share:6.1%}            line {line}: {text}")
    return "\n".join(rows)


def _largest(shares: dict[_Place, float]) -> list[_Place]:
    notable = (place for place, share in shares.items() if share >= _SMALLEST_SHARE)
    return sorted(notable, key=lambda place: -shares[place])


def _busiest_lines(shares: dict[int, float]) -> tuple[tuple[int, float], ...]:
    notable = Counter({line: n for line, n in shares.items() if line and n >= _SMALLEST_SHARE})
    return tuple((line, round(share, 4)) for line, share in notable.most_common(_MAX_LINES_EACH))


class _Locator:
    """Finds the function that a frame is in."""

    def __init__(self, files: FileSet) -> None:
        self._files = files
        self._functions_in = functools.cache(self._read_functions)
        self._loose_code: dict[str, list[Function]] = defaultdict(list)

    def place_of(self, frame: Frame) -> _Place | None:
        """Returns None for a library's function, and for a file that a model may not see."""
        if not frame.path:
            return self._by_name(frame.function)
        if self._files.is_hidden(frame.path) or frame.path not in self._files.paths:
            return None
        function = function_at(self._functions_in(frame.path), frame.line)
        return _Place(frame.path, function or self._around(frame))

    def _around(self, frame: Frame) -> Function:
        """Stands in for the function of a line that is in none, as in a script or a macro."""
        known = self._loose_code[frame.path]
        found = function_at(known, frame.line)
        if found is None:
            first_line = max(frame.line - _LINES_AROUND_LOOSE_CODE, 1)
            found = Function(frame.function, first_line, frame.line + _LINES_AROUND_LOOSE_CODE)
            known.append(found)
        return found

    def _by_name(self, symbol: str) -> _Place | None:
        """Looks up a symbol such as `crate::module::function`. Its path settles a tie."""
        words = re.findall(r"\w+", _GENERICS.sub("", symbol))
        if not words or words[0] in ("core", "std", "alloc"):
            return None
        found = self._compiled_functions.get(words[-1], [])
        if len(found) > 1:
            found = [each for each in found if _module_of(each.path) in words]
        return found[0] if found else None

    @functools.cached_property
    def _compiled_functions(self) -> dict[str, list[_Place]]:
        places = defaultdict(list)
        paths = list(filter(_COMPILED.search, self._files.editable))
        for path in paths[:_MAX_FILES_SEARCHED]:
            for function in self._functions_in(path):
                places[function.name].append(_Place(path, function))
        return places

    def _read_functions(self, path: str) -> list[Function]:
        return functions_in(path, self._files.read(path) or "")


def _module_of(path: str) -> str:
    pure = PurePosixPath(path)
    return pure.parent.name if pure.stem == "mod" else pure.stem
