"""Compares one stream or file of a candidate with the start's, as text, as an array or as bytes."""

import array
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rsi_sandbox.worker.commands.metric import without_escapes
from rsi_sandbox.worker.outputs.lines import Rules, are_close, compare_line, shape

_SHOWN_CHARS = 80
_NUMPY_HEADER = re.compile(rb"\x93NUMPY.{4,6}\{'descr': '<f([48])'[^\n]*\n", re.DOTALL)
_FLOAT32_ROUNDING = 1e-5


class Result(NamedTuple):
    """Says how an output differs, if it does, and how much of it was compared and left out."""

    difference: str | None
    compared: int
    masked: int


def compare_content(starts: Sequence[bytes], content: bytes, rules: Rules) -> Result:
    """Compares a candidate's output with the same output of each run of the start."""
    if b"\0" not in starts[0]:
        *theirs, ours = (_lines(each) for each in (*starts, content))
        return _compare_text(theirs, ours, rules)
    if len(set(starts)) > 1:
        return Result(None, compared=0, masked=1)
    if content == starts[0] or _is_same_array(starts[0], content, rules.tolerance):
        return Result(None, compared=1, masked=0)
    return Result("has other bytes", compared=1, masked=0)


def _lines(content: bytes) -> list[str]:
    """Returns the lines as a terminal leaves them: a progress bar shows only its last state."""
    text = content.decode(errors="backslashreplace").replace("\r\n", "\n")
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")]
    if not lines[-1]:
        lines.pop()
    return [without_escapes(line) if "\x1b" in line else line for line in lines]


def _compare_text(starts: list[list[str]], ours: list[str], rules: Rules) -> Result:
    masked = 0
    if len({len(each) for each in starts}) > 1:  # Some lines come and go, as progress reports do.
        total = len(starts[0])
        *starts, ours = _steady_lines(starts, ours)
        masked = max(total - len(starts[0]), 1)
    if _is_reordered(starts):
        *starts, ours = (sorted(each, key=_in_order) for each in (*starts, ours))
    compared = 0
    for number, (line, *theirs) in enumerate(zip(ours, *starts, strict=False), 1):
        if compared and all(each == line for each in theirs):  # Most lines need no closer look.
            continue
        result = compare_line(theirs, line, rules)
        compared += result.compared
        masked += result.masked
        if not result.agrees:
            old, new = _excerpts(theirs[0], line)
            return Result(f"had `{old}` on line {number}, and now has `{new}`", compared, masked)
    return Result(_other_length(starts[0], ours), compared, masked)


def _steady_lines(starts: list[list[str]], ours: list[str]) -> list[list[str]]:
    """Keeps the kinds of line of which every run of the start has the same number."""
    counts = [Counter(map(shape, each)) for each in starts]
    steady = {kind for kind in counts[0] if all(each[kind] == counts[0][kind] for each in counts)}
    return [[line for line in lines if shape(line) in steady] for lines in (*starts, ours)]


def _is_reordered(starts: list[list[str]]) -> bool:
    """Says whether the start prints its lines in a changing order, as threads do."""
    first, *others = starts
    if all(each == first for each in others):
        return False
    if all(Counter(each) == Counter(first) for each in others):
        return True
    shapes = [list(map(shape, each)) for each in starts]
    is_shuffled = any(each != shapes[0] for each in shapes)
    return is_shuffled and all(Counter(each) == Counter(shapes[0]) for each in shapes)


def _in_order(line: str) -> tuple[tuple[str, ...], str]:
    return shape(line), line


def _other_length(theirs: list[str], ours: list[str]) -> str | None:
    if len(ours) < len(theirs):
        return f"now ends before line {len(ours) + 1}, `{theirs[len(ours)][:_SHOWN_CHARS]}`"
    if len(ours) > len(theirs):
        return f"now has a line {len(theirs) + 1}, `{ours[len(theirs)][:_SHOWN_CHARS]}`"
    return None


def _excerpts(old: str, new: str) -> tuple[str, str]:
    """Shortens two long lines to the place where they first differ."""
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    start = max(min(same, len(new)) - _SHOWN_CHARS // 2, 0)

    def shown(line: str) -> str:
        opening = "…" if start else ""
        ending = "…" if len(line) > start + _SHOWN_CHARS else ""
        return opening + line[start : start + _SHOWN_CHARS] + ending

    return shown(old), shown(new)


def _is_same_array(old: bytes, new: bytes, tolerance: float) -> bool:
    """Compares two of NumPy's files of floats, if that is what they are, within the tolerance."""
    header = _NUMPY_HEADER.match(old)
    if header is None or len(old) != len(new) or not new.startswith(header[0]):
        return False
    width = int(header[1])
    if (len(old) - header.end()) % width:
        return False
    code = "d" if width == 8 else "f"
    values = [array.array(code, each[header.end() :]) for each in (old, new)]
    least = 0.0 if width == 8 else _FLOAT32_ROUNDING
    return are_close(list(zip(values[0], values[1], strict=True)), max(tolerance, least))
