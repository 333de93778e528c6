"""Compares two observations of one case. `calls.observing.describing` explains their values."""

import array
import base64
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

Seen = dict[str, Any]
Aspect = Literal["ending", "result", "arguments", "sharing"]

DEFAULT_TOLERANCE = 1e-9
_ROUNDING_ERRORS = {16: 2e-2, 32: 2e-5}  # By the width in bits. They allow for long sums.
_NOISE_FACTOR = 100


class Difference(NamedTuple):
    """Says where two observations differ. `size` is relative for floats, and otherwise infinite."""

    step: int
    aspect: Aspect
    path: str = ""
    detail: str = ""
    size: float = math.inf


def differences(
    start: Seen, other: Seen, tolerance: float | None, *, is_fresh: bool = False
) -> list[Difference]:
    """Lists how `other` differs from `start`, earliest step first."""
    if "ended" in start or "ended" in other:
        is_same = start.get("ended") == other.get("ended")
        return [] if is_same else [Difference(-1, "ending")]
    found: list[Difference] = []
    for number, (was, now) in enumerate(zip(start["steps"], other["steps"], strict=False)):
        if was["raised"] != now["raised"]:
            return [*found, Difference(number, "ending")]
        if "result" not in was or "result" not in now:
            continue
        # A made-up input may cancel out exactly, and leave nothing but rounding error.
        floor = 1e-13 * max(_largest(was["arguments"]), 1.0) if is_fresh else 0.0
        comparison = _Comparison(tolerance, floor)
        aspects: tuple[Aspect, ...] = ("result",) if was["raised"] else ("result", "arguments")
        for aspect in aspects:
            for each in comparison.of(was[aspect], now[aspect], ""):
                found.append(Difference(number, aspect, *each))
        for kind in now.get("sharing", ()):
            if kind not in was["sharing"]:
                found.append(Difference(number, "sharing", kind))
    return found


def is_noise(difference: Difference, noise: list[Difference]) -> bool:
    """Says whether the start differs from itself in the same way, or about as much."""
    for each in noise:
        if each.aspect == "ending":
            return True
        if (each.step, each.aspect) != (difference.step, difference.aspect):
            continue
        is_same_place = each.path == difference.path
        if math.isinf(each.size) or (
            is_same_place and _NOISE_FACTOR * each.size >= difference.size
        ):
            return True
    return False


def is_opaque(seen: Seen) -> bool:
    """Says whether nothing but its type is known of a case's result."""
    return bool(seen["steps"][-1].get("result", {}).get("unknown"))


class _Comparison(NamedTuple):
    tolerance: float | None
    floor: float  # Floats that are no further apart than this are the same.

    def of(self, was: Seen, now: Seen, path: str) -> Iterator[tuple[str, str, float]]:
        """Yields the path, the detail and the size of each difference between two descriptions."""
        if "private" in (was.get("type"), now.get("type")):
            return
        for key in ("type", "form"):
            if key in was and key in now and was[key] != now[key]:
                yield path, f"{was[key]} became {now[key]}", math.inf
                return
        if was.get("unknown") or now.get("unknown"):
            return
        if not _have_same_outline(was, now):
            yield path, "", math.inf
            return
        if "floats" in was:
            size = self._distance(was, now)
            if size:
                yield path, f"off by {size:.2g} of the largest value", size
        for number, part in enumerate(was.get("parts", ())):
            yield from self.of(part, now["parts"][number], f"{path}/{number}")
        for name, part in was.get("fields", {}).items():
            yield from self.of(part, now["fields"][name], f"{path}[{name!r}]")
        for name, part in was.get("attributes", {}).items():
            if name in now.get("attributes", {}):
                yield from self.of(part, now["attributes"][name], f"{path}.{name}")
            elif name not in now.get("names", ()):
                yield f"{path}.{name}", f"it has no {name}", math.inf

    def _distance(self, was: Seen, now: Seen) -> float:
        """Returns how far apart two runs of floats are, or 0 if that is within the tolerance."""
        if was["floats"] == now["floats"]:
            return 0.0
        gap = max(map(_gap, _floats(was), _floats(now)))
        if math.isinf(gap):
            return gap
        size: float = gap / (max(was["scale"], now["scale"]) or 1.0)
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = _ROUNDING_ERRORS.get(was["bits"], DEFAULT_TOLERANCE)
        return size if size > tolerance and gap > self.floor else 0.0


def _have_same_outline(was: Seen, now: Seen) -> bool:
    if "attributes" in was:  # An object may have gained attributes, a `repr` or an `__iter__`.
        is_same_text = "exact" not in was or was["exact"] == now.get("exact", was["exact"])
        return is_same_text and ("parts" in now or "parts" not in was)
    return (
        was.get("exact") == now.get("exact")
        and len(was.get("floats", "")) == len(now.get("floats", ""))
        and len(was.get("parts", ())) == len(now.get("parts", ()))
        and was.get("fields", {}).keys() == now.get("fields", {}).keys()
    )


def _floats(description: Seen) -> "array.array[float]":
    return array.array("d", base64.b64decode(description["floats"]))


def _gap(first: float, second: float) -> float:
    if first == second or (math.isnan(first) and math.isnan(second)):
        return 0.0
    gap = abs(first - second)
    return math.inf if math.isnan(gap) else gap


def _largest(description: Seen) -> float:
    inside = [*description.get("parts", ()), *description.get("fields", {}).values()]
    return float(max([description.get("scale", 0.0), *map(_largest, inside)]))
