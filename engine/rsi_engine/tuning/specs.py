"""Reads a `--param`, such as `lr=1e-5..1e-1:log` or `config.yaml:kernel=rbf,linear`."""

import math
import re
from typing import NamedTuple, get_args

from rsi_engine.config.space import WORDS, Choices, Domain, Range, Scale, Value, as_number, spelt
from rsi_engine.util.errors import UsageError

_WHOLE = r"[-+]?\d+(?:_\d{3})*"
_NUMBER = rf"(?:{_WHOLE}(?:\.\d+)?|[-+]?\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.(?!\.)\s*({_NUMBER})\s*(?::\s*(.*))?", re.ASCII)
_CHOICE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,'"]*?))\s*,""")
_FORMS = "Give a range, such as 2..12 or 1e-5..1e-1:log, or choices, such as rbf,linear."
_MAX_NUMBER = 1e12


class ParamSpec(NamedTuple):
    """Holds one `--param`. Without a `domain`, one is guessed."""

    typed: str
    path: str
    pattern: str
    domain: Domain | None

    @property
    def is_glob(self) -> bool:
        """Says whether it asks for every setting that matches, and not for one."""
        return "*" in self.pattern or "?" in self.pattern

    def error(self, cause: str) -> UsageError:
        """Returns an error that starts with the flag as it was typed."""
        return UsageError(f"--param {self.typed}: {cause}")


def parse_spec(typed: str) -> ParamSpec:
    """Reads a `--param`. Raises `UsageError` if its name is missing or its values are unusable."""
    name, equals, values = typed.partition("=")
    path, _, pattern = name.rpartition(":")
    spec = ParamSpec(typed, path.strip().removeprefix("./"), pattern.strip().lstrip("-"), None)
    if not spec.pattern:
        raise spec.error("the setting's name is missing, as in lr=1e-5..1e-1:log.")
    if not equals:
        return spec
    try:
        return spec._replace(domain=parse_domain(values))
    except ValueError as error:
        raise spec.error(str(error)) from None


def parse_domain(text: str) -> Domain:
    """Reads a range or a list of choices. Raises `ValueError`, whose message is a sentence."""
    found = _RANGE.fullmatch(text.strip())
    if found:
        return _range(_number(found[1]), _number(found[2]), found[3])
    return _choices(text)


def _range(low: int | float, high: int | float, written_scale: str | None) -> Range:
    scales: dict[str, Scale] = {name: name for name in get_args(Scale)}
    scale = scales.get("linear" if written_scale is None else written_scale.lower())
    if scale is None:
        raise ValueError(f"there is no scale {written_scale!r}. Choose from {', '.join(scales)}.")
    if low >= high:
        raise ValueError(f"the range is empty, since {spelt(low)} is not below {spelt(high)}.")
    if scale == "log" and low <= 0:
        raise ValueError("a log scale cannot reach zero or below. Start it above 0, or drop :log.")
    if scale == "logit" and not 0 < low < high < 1:
        raise ValueError("a logit scale lies between 0 and 1, and cannot reach either.")
    if math.isclose(low, high, rel_tol=1e-12):
        raise ValueError("the range is too narrow to hold other numbers than its ends.")
    if isinstance(low, int) and isinstance(high, int):
        return Range(low, high, scale)
    return Range(float(low), float(high), scale)


def _choices(text: str) -> Choices:
    values: list[Value] = []
    text += ","
    position = 0
    while position < len(text):
        found = _CHOICE.match(text, position)
        if found is None:
            raise ValueError("a quote is not closed, or does not hold the whole of a choice.")
        position = found.end()
        double_quoted, single_quoted, bare = found.groups()
        value = _bare_value(bare) if bare is not None else double_quoted or single_quoted or ""
        if Choices(tuple(values)).holds(value):
            raise ValueError(f"the choice {spelt(value)} is given twice.")
        values.append(value)
    if len(values) < 2:
        raise ValueError(f"one value leaves nothing to choose. {_FORMS}")
    if Choices(tuple(values)).is_ordered:
        values.sort(key=lambda value: as_number(value) or 0.0)
    return Choices(tuple(values))


def _bare_value(word: str) -> Value:
    if not word:
        raise ValueError(f"a value is missing. {_FORMS}")
    if ".." in word:
        raise ValueError(f"{word} is not a range from one number to another. {_FORMS}")
    if word[0] in "([{" or word[-1] in ")]}":
        raise ValueError("a choice cannot be a list. Tune one item, as in 'widths[0]=16,64'.")
    if re.fullmatch(rf"{_NUMBER}\s*:\w+", word):
        raise ValueError(f"only a range has a scale. {_FORMS}")
    if re.fullmatch(_NUMBER, word, re.ASCII):
        return _number(word)
    return WORDS.get(word.lower(), word)


def _number(word: str) -> int | float:
    if not abs(float(word)) < _MAX_NUMBER:
        raise ValueError(f"{word} is too large. A number must be below {_MAX_NUMBER:g}.")
    return int(word) if re.fullmatch(_WHOLE, word) else float(word)
