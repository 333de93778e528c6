"""Reads a named number, such as `val_loss: 0.31`, from what a command printed.

Colour codes, exponents, `1,234.5`, `900 ± 10 ms` and `tensor([0.2])` are read. A last value that is
not one plain number, such as `nan`, `1,5`, `9/10` or `1:30`, fails the candidate.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rsi_sandbox.worker.commands import units

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B")
_NUMBER = (
    r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d,]\d|\d)(?:\.\d+)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
)
_NOT_A_NUMBER = r"(?i:[-+]?(?:nan|inf(?:inity)?|none|null|n/a))\b"
# NumPy and torch print their own scalars as `np.float64(0.5)` and `tensor([0.5])`.
_AMOUNT = rf"(?:[\w.]+\()?(?P<lead>[\[($<>~≈≤≥]{{0,4}})(?P<number>{_NUMBER}|{_NOT_A_NUMBER})"
_SIGN = r"""["']?[ \t]*[:=][ \t]*["']?"""
_VALUE = _SIGN + _AMOUNT
_LOOSE_VALUE = rf"(?:{_SIGN}|[ \t]+(?![\[(])){_AMOUNT}"  # As in `val loss 1.88`.
_ANY_NAME = re.compile(rf"(?<![\w./@-])([A-Za-z_][\w./@-]{{0,60}}){_VALUE}")
_SPREAD = rf"[ \t]*\(?(?:±|\+/?-)[ \t]*{_NUMBER}(?:[ \t]*%)?\)?"
_UNIT = re.compile(
    rf"(?:{_SPREAD})?[ \t]*[(\[]?(%|[A-Za-zµμ]+(?:/[A-Za-zµμ]+)?)(?![\w/]|[ \t]*[:=])"
)
_GOES_ON = re.compile(r"[,:._/'’]\d|x[\da-f]| ?(h|m|min) ?\d")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}[^\S\t]\d{3}(?!\d)")
_NEXT_AMOUNT = re.compile(r",? ?(?:and )?[\d.]+ ?([A-Za-zµμ]+)(?![\w/])")
_TIMING = re.compile(r"(?<![\w.])\d+\.?\d* ?(?:[mnuµμ]?s|m?sec(?:ond)?s?)\b")
_MAX_NAMES = 20
_MAX_CHARS_SCANNED = 20_000


class NoMetric(Exception):
    """Says why the output holds no usable value of the metric."""


class Reading(NamedTuple):
    """Holds a metric's value, the word after it (which may be a unit) and its whole line."""

    value: float
    unit: str
    line: str

    def in_unit(self, unit: str) -> float:
        """Converts the value, since tools that print 1.2 s go on to print 900 ms."""
        ratio = units.ratio(self.unit, unit)
        if ratio is None:
            found = self.unit or "no unit"
            wanted = unit or "no unit"
            raise NoMetric(f"the metric came with {found}, and the start's with {wanted}")
        return self.value * ratio


def without_escapes(text: str) -> str:
    """Removes colour codes, and puts each redrawing of a progress bar on its own line."""
    return _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def as_shown(text: str) -> str:
    """Removes colour codes, and leaves of each progress bar only what was drawn last."""
    text = _ESCAPES.sub("", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def key_word(name: str) -> str:
    """Returns a part of a name that is on each line that gives the metric, however it is spelt."""
    return max(re.split("[ _]", name.rpartition(".")[2]), key=len)


def is_printed(output: str, name: str) -> bool:
    """Says whether the output gives the metric any value."""
    return any(places for _, places in printings(output, name))


def printings(output: str, name: str) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Yields each line, with the start and the end of each value that it gives the metric."""
    pattern = _loose_pattern(name)
    word = key_word(name)
    if word not in output:
        return
    field = re.compile(rf"{re.escape(name.rpartition('.')[2])}{_VALUE}")
    for line in _lines(output):
        fields = _json_fields(line) if word in line else {}
        if fields is None:
            yield line, [match.span() for match in pattern.finditer(line)]
        elif name in fields:
            match = field.search(line)
            yield line, [match.span() if match else (0, len(line))]
        else:
            yield line, []


def read_metric(output: str, name: str) -> Reading:
    """Returns the last value of `name` in the output, or raises `NoMetric`.

    Only if no `:` or `=` ever follows that very name does `val loss 1.88` count as `val_loss`.
    """
    lines = _lines(output)
    word = key_word(name)
    likely = [line for line in lines if word in line]
    exact = re.compile(rf"(?<![\w./@-]){re.escape(name)}{_VALUE}")
    reading = _last_reading(likely, name, exact) or _last_reading(
        likely, name, _loose_pattern(name)
    )
    if reading:
        return reading
    names = list(dict.fromkeys(each for line in lines[-2000:] for each in _names_in(line)))
    others = (
        f"only {', '.join(names[-_MAX_NAMES:])}"
        if names
        else f"and it must print a line such as {name}: 1.5"
    )
    raise NoMetric(f"the command printed no {name}, {others}")


def read_every_metric(output: str) -> dict[str, Reading]:
    """Returns the last value of each name that the end of the output gives a plain number."""
    lines = without_escapes(output[-_MAX_CHARS_SCANNED:]).split("\n")
    last_lines = {name: line for line in lines for name in _names_in(line)}
    readings = {}
    for name in list(last_lines)[-_MAX_NAMES:]:
        with contextlib.suppress(NoMetric):
            readings[name] = read_metric(last_lines[name], name)
    return readings


def without_measurements(output: str, names: Sequence[str]) -> str:
    """Removes the values of these metrics from the output, and whatever looks like a timing."""
    for name in names:
        last_part = _either_spelling(name.rpartition(".")[2])
        output = re.sub(rf"(?<![\w/@-]){last_part}{_LOOSE_VALUE}", "", output)
    return _TIMING.sub("", output)


def _lines(output: str) -> list[str]:
    return without_escapes(output).replace("\N{MINUS SIGN}", "-").split("\n")


def _either_spelling(name: str) -> str:
    return "[ _]".join(map(re.escape, re.split("[ _]", name)))


def _loose_pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w./@-]){_either_spelling(name)}{_LOOSE_VALUE}")


def _last_reading(lines: list[str], name: str, pattern: re.Pattern[str]) -> Reading | None:
    for line in reversed(lines):
        fields = _json_fields(line)
        if fields is None:
            matches = list(pattern.finditer(line))
            if matches:
                return _reading(name, matches[-1], line)
        elif name in fields:
            return _reading(name, pattern.match(f"{name}={fields[name]}"), line)
    return None


def _reading(name: str, match: re.Match[str] | None, line: str) -> Reading:
    line = line.strip() if len(line) < 300 or not match else match.string[match.start() :][:300]
    if (
        match is None
        or re.fullmatch(_NOT_A_NUMBER, match["number"])
        or math.isinf(value := float(match["number"].replace(",", "")))
    ):
        raise NoMetric(f"the last {name} is not a finite number: {line[:300]}")
    unit = _UNIT.match(match.string, match.end())
    if not _is_plain(match, unit):
        raise NoMetric(f"the last {name} is not one plain number, such as 1.5: {line}")
    return Reading(value, unit[1] if unit else "", line)


def _is_plain(value: re.Match[str], unit: re.Match[str] | None) -> bool:
    """Says whether a number stands alone, unlike those in `[1, 2]`, `<0.1` or `1s 200ms`."""
    text = value.string
    lead = value["lead"].removesuffix("$")
    closing = "".join({"[": "]", "(": ")"}.get(mark, "\n") for mark in reversed(lead))
    if not text.startswith(closing, value.end()) or _GOES_ON.match(text, value.end()):
        return False
    if _SPACED_THOUSANDS.match(text, value.start("number")):
        return False
    more = _NEXT_AMOUNT.match(text, unit.end()) if unit and units.is_time(unit[1]) else None
    return not (more and units.is_time(more[1]))


def _json_fields(line: str) -> dict[str, object] | None:
    """Returns a JSON line's fields, with nested ones under dotted names, or None for other text."""
    if line.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return dict(_flattened(json.loads(line), ""))
    return None


def _flattened(table: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _names_in(line: str) -> list[str]:
    fields = _json_fields(line)
    if fields is None:
        return [match[1] for match in _ANY_NAME.finditer(line[:2000])]
    return [name[:60] for name, value in fields.items() if type(value) in (int, float)]
