"""Knows the units that programs print after a measurement, such as `ms` and `GiB/s`."""

import re

_SECONDS = {
    r"ps|picos(ec(ond)?s?)?": 1e-12,
    r"ns|nsecs?|nanos(ec(ond)?s?)?": 1e-9,
    r"[uµμ]s(ecs?)?|micros(ec(ond)?s?)?": 1e-6,
    r"ms|(?i:msecs?|millis(ec(ond)?s?)?)": 1e-3,
    r"s|(?i:sec(ond)?s?)": 1.0,
    r"(?i:min(ute)?s?)": 60.0,
    r"h|(?i:hrs?|hours?)": 3600.0,
    r"(?i:days?)": 86400.0,
}
_PREFIXES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_PREFIXES |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9, "tera": 1e12}
_PREFIXES |= {"thousand": 1e3, "million": 1e6, "billion": 1e9}
_SMALL_PREFIXES = {"m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9}
# These come alone or before a symbol. `mb` is megabytes, and `misses` and `nodes` are words.
_SMALL = re.compile(r"([muµμn])(|[AC-Zglm]|Hz|Wh)")
_PROSE = re.compile(
    r"(?i)a|after|and|as|at|before|by|for|from|in|is|of|on|over|so|to|vs|was|when|with"
    r"|best|better|worse|new|improved|saved|saving|done|final|ok|not|no|took"
)
_SYNONYMS = {"byte": "B", "bit": "b"}


def is_time(word: str) -> bool:
    return any(re.fullmatch(pattern, word) for pattern in _SECONDS)


def quantity(unit: str) -> str | None:
    """Says whether a unit is of a `time`, a `rate` or a `size`. Any other word gives None."""
    top, slash, bottom = _split(unit)[0].partition("/")
    if top == "s":
        return "time"
    if (slash and bottom == "s") or top.lower() in ("hz", "bps", "flop"):
        return "rate"
    return "size" if top in ("B", "b") else None


def ratio(unit: str, wanted: str) -> float | None:
    """Returns how many of `wanted` make one `unit`, or None if they measure different things."""
    unit = "" if _PROSE.fullmatch(unit) else unit  # As in "0.3 after 5 epochs".
    wanted = "" if _PROSE.fullmatch(wanted) else wanted
    if {unit.lower(), wanted.lower()} == {"k", "m"} and "m" in (unit, wanted):
        return None  # Beside thousands, it is as likely to mean millions.
    for has_metres in (False, True):
        ours, our_size = _split(unit, has_metres=has_metres)
        theirs, their_size = _split(wanted, has_metres=has_metres)
        if _singular(ours) == _singular(theirs):
            return our_size / their_size
    return None


def _singular(word: str) -> str:
    return re.sub(r"(?<=\w\w)(ies|y|[es]+)$", "", word)


def _split(unit: str, *, has_metres: bool = False) -> tuple[str, float]:
    """Returns a unit's base, and its size in that base: `MB/s` is a million `B/s`."""
    top, slash, bottom = unit.partition("/")
    if slash:
        top, size = _split(top, has_metres=has_metres)
        bottom, per = _split(bottom, has_metres=has_metres)
        return f"{top}/{bottom}", size / per
    for pattern, seconds in _SECONDS.items():
        if re.fullmatch(pattern, unit):
            return "s", seconds
    small = _SMALL.fullmatch(unit)
    if small and not (has_metres and unit == "m"):
        return small[2], _SMALL_PREFIXES[small[1]]
    prefix = max((each for each in _PREFIXES if unit.startswith(each)), key=len)
    base = unit.removeprefix(prefix)
    if len(base) > 2 and base.lower() != "bps":
        base = base.lower().removesuffix("s")
    return _SYNONYMS.get(base, base), _PREFIXES[prefix]
