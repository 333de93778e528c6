"""Compares one line of output with the start's versions of it, leaving out what varies in those."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from rsi_sandbox.worker.commands import units

_FLOAT = r"[-+]?(?:\d+\.\d*(?:[eE][-+]?\d+)?|\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)"
# A token is a time of day, a number that stands alone, a word, or any other single character.
_TOKEN = re.compile(rf"\d+(?::\d\d)+(?:\.\d+)?|{_FLOAT}(?![\w.])|-?\w+(?:\.\d\w*)*|\S")
_IS_FLOAT = re.compile(_FLOAT)
_AMOUNT = re.compile(r"(\d+\.?\d*)([A-Za-zµμ]*)")
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?![\d,])")
_AFTER_NAME = re.compile(r"""( ["'])? [:=]( ["'])?(( [\w.]+)+ \()?( [\[($])*$""")
_LOOPS = re.compile(r"(?i)loops?|runs?|rounds?")
_HAS_DIGIT = re.compile(r"\d")


class Rules(NamedTuple):
    """Says which differences between two outputs are no difference in results."""

    tolerance: float
    measured: frozenset[str]  # The names of printed numbers that are meant to change.
    seconds: float  # A printed time of at most this many seconds may be a timing of the run itself.


class Compared(NamedTuple):
    """Says whether two pieces of output agree, and on how much evidence."""

    agrees: bool
    compared: int  # Whole lines, and numbers on lines in which something else varies.
    masked: int


def shape(line: str) -> tuple[str, ...]:
    """Returns a line's tokens without its numbers and units, by which it is told from others."""
    words = (token for token in _TOKEN.findall(line) if not _HAS_DIGIT.search(token))
    return tuple(word for word in words if not units.quantity(word))


def compare_line(starts: Sequence[str], line: str, rules: Rules) -> Compared:
    """Compares a candidate's line with the same line from each run of the start."""
    *theirs, ours = _tokens_of([*starts, line])
    first = theirs[0]
    if any(len(each) != len(first) for each in theirs):
        return _compare_ends(theirs, ours)
    if len(ours) != len(first):
        return Compared(agrees=False, compared=1, masked=0)
    masked = _masked_places(theirs, rules)
    kept = [(a, b) for n, (a, b) in enumerate(zip(first, ours, strict=True)) if n not in masked]
    # With nothing masked and the same tokens, it is the white space that differs.
    is_respaced = not masked and first == ours and len(set(starts)) == 1 and starts[0] != line
    agrees = not is_respaced and _all_close(kept, rules.tolerance)
    numbers = sum(bool(_HAS_DIGIT.search(token)) for token, _ in kept)
    return Compared(agrees, numbers if masked else bool(first), len(masked))


def are_close(pairs: Sequence[tuple[float, float]], tolerance: float) -> bool:
    """Says whether numbers agree, relative to the largest finite magnitude among the first ones."""
    scale = max((abs(old) for old, _ in pairs if math.isfinite(old)), default=0.0)
    return all(
        old == new or (math.isnan(old) and math.isnan(new)) or abs(old - new) <= tolerance * scale
        for old, new in pairs
    )


def _tokens_of(lines: list[str]) -> list[list[str]]:
    """Splits versions of a line. Commas are read as in 1,234 only if that makes them match up."""
    tokens = [_TOKEN.findall(line) for line in lines]
    if len({len(each) for each in tokens}) == 1:
        return tokens
    joined = (_THOUSANDS.sub(lambda found: found[0].replace(",", ""), line) for line in lines)
    return [_TOKEN.findall(line) for line in joined]


def _masked_places(starts: list[list[str]], rules: Rules) -> set[int]:
    """Finds the tokens that vary in the start or are measurements, and the units after them."""
    first = starts[0]
    masked = set()
    for place, token in enumerate(first):
        following = first[place + 1] if place + 1 < len(first) else ""
        varies = any(each[place] != token for each in starts)
        if varies or _is_timing(token, following, rules) or _is_measured(first, place, rules):
            masked.add(place)
            if units.quantity(following) and _HAS_DIGIT.search(token):
                masked.add(place + 1)
    if any(map(units.is_time, first)):  # A harness that times code chooses how often to run it.
        for place in range(1, len(first)):
            if first[place - 1].isdecimal() and _LOOPS.fullmatch(first[place]):
                masked |= {place - 1, place}
    return masked


def _is_timing(token: str, following: str, rules: Rules) -> bool:
    """Spots a time of the run itself that is too coarse to have varied, such as `0.05 s` of CPU."""
    amount = _AMOUNT.fullmatch(token)
    if amount is None or not units.is_time(amount[2] or following):
        return False
    return float(amount[1]) * (units.ratio(amount[2] or following, "s") or 0) <= rules.seconds


def _is_measured(tokens: list[str], place: int, rules: Rules) -> bool:
    """Says whether a token is the value of the score, or of a metric that has a guard."""
    if not (rules.measured and _HAS_DIGIT.search(tokens[place])):
        return False
    before = " ".join(tokens[max(place - 12, 0) : place])
    label = _AFTER_NAME.sub("", before)
    names = [" ".join(_TOKEN.findall(name)) for name in rules.measured]
    names += [name.replace("_", " ") for name in names] + [name.replace(" ", "_") for name in names]
    return any(f" {label}".endswith(f" {name}") for name in names)


def _compare_ends(starts: list[list[str]], ours: list[str]) -> Compared:
    """Compares only the beginning and the end of a line whose middle varies in length."""
    head = _common(starts)
    tail = _common([each[len(head) :][::-1] for each in starts])
    agrees = ours[: len(head)] == head and ours[::-1][: len(tail)] == tail
    numbers = sum(bool(_HAS_DIGIT.search(token)) for token in (*head, *tail))
    return Compared(agrees, numbers, masked=1)


def _common(versions: list[list[str]]) -> list[str]:
    common = []
    for tokens in zip(*versions, strict=False):
        if len(set(tokens)) > 1:
            break
        common.append(tokens[0])
    return common


def _all_close(pairs: list[tuple[str, str]], tolerance: float) -> bool:
    floats = []
    for old, new in pairs:
        if _IS_FLOAT.fullmatch(old) and _IS_FLOAT.fullmatch(new):
            floats.append((float(old), float(new)))
        elif old != new:
            return False
    return are_close(floats, tolerance)
