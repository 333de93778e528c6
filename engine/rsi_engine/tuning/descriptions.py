"""Says in one line which constants of a program have moved, and how far."""

import re
from collections.abc import Sequence

from rsi_engine.tuning.constants import Constant

_MAX_NAMED = 3
_FACTOR = r"(?:abs\([\w.]+\)|\([\w. =-]+\)|[\w.]+(?:\[\w+\])?)"
_WEIGHTED = re.compile(rf"\)? \* ({_FACTOR}(?: ?\*\*? ?{_FACTOR})*)")
# It matches the start of a statement, and captures the name if the statement assigns one.
_ASSIGNED = re.compile(r"(?m)^ *(?:(\w+) \+?= |[a-z]+ (?![-+*/]))")
_MAX_SUM_CHARS = 2000
_NAMED = re.compile(r"([\w.]+)\s*(?:[-+*]?=|[<>]=?)\s*$")


def describe_constants(code: str, old: Sequence[Constant], new: Sequence[Constant]) -> str:
    """Names the constants of `code` that moved most. `new` are its own, in the order of `old`."""
    if len(old) != len(new):
        return ""
    moved = [(a.value, b) for a, b in zip(old, new, strict=True) if a.value != b.value]
    moved.sort(key=lambda pair: -abs(pair[1].value - pair[0]))
    named = [f"{_label(code, b)} {a:.4g} → {b.value:.4g}" for a, b in moved[:_MAX_NAMED]]
    description = ", ".join(named)
    if len(moved) > _MAX_NAMED:
        description += f" and {len(moved) - _MAX_NAMED} more"
    return description


def _label(code: str, constant: Constant) -> str:
    """Names a constant by what it multiplies, or by its variable, or else by its line."""
    weighted = _WEIGHTED.match(code, constant.end)
    if weighted:
        return _label_of_weight(code, constant, factor=weighted[1])
    line_start = code.rfind("\n", 0, constant.start) + 1
    named = _NAMED.search(code[line_start : constant.start][-80:])
    if named:
        return named[1]
    total = _name_of_sum(code, constant)
    if total and constant.form == "term":
        return f"offset of {total}:"
    line = code.count("\n", 0, constant.start) + 1
    return f"line {line}:"


def _label_of_weight(code: str, constant: Constant, factor: str) -> str:
    total = _name_of_sum(code, constant)
    return f"{factor} in {total}:" if total else f"weight of {factor}:"


def _name_of_sum(code: str, constant: Constant) -> str:
    """Returns the variable that a constant's statement assigns, if it assigns one."""
    names = _ASSIGNED.findall(code, max(constant.start - _MAX_SUM_CHARS, 0), constant.start)
    return names[-1] if names else ""
