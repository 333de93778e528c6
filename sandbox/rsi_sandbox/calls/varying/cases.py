"""Makes new cases from old: with other arguments, with more steps, or with fewer."""

from __future__ import annotations

import contextlib
import functools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..common.steps import Case, Step, pack, unpack
from . import places
from .habits import Habits
from .resizing import Resize, sizes_in
from .values import Variator, jiggled

_CALLS_LEARNT = 150
_BYTES_LEARNT = 3 << 20
_LARGE_BYTES = 30_000  # A larger case is mostly cut down, since small ones are tried much faster.
_MAX_STEPS = 60
_MAX_SIZE = 70_000
_SMALL_SIZES = (0, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 17)
Edit = Callable[[places.Given, Habits], places.Given]


class Variation(NamedTuple):
    """Holds a new case. It `is_unusual` if it breaks a habit of the recorded callers."""

    case: Case
    is_unusual: bool


class Cases:
    """Varies cases in the light of all the recorded ones."""

    def __init__(self, recorded: list[Case], constants: list[Any], rng: random.Random) -> None:
        self._constants = constants
        self._rng = rng
        self._habits: dict[str, Habits] = {}
        self._steps: dict[str, dict[str, Step]] = defaultdict(dict)
        self._changes: dict[str, list[Step]] = defaultdict(list)  # By what made their object.
        for case in recorded:
            for position, step in enumerate(case):
                is_new = step["data"] not in self._steps[step["name"]]
                self._steps[step["name"]][step["data"]] = step
                if is_new and len(step["uses"]) == 1 and _is_change(case, position):
                    self._changes[case[step["uses"][0]]["name"]].append(step)
        whole = [each for each in constants if type(each) is int and 2 < each <= _MAX_SIZE]
        self._first_thresholds = [each for each, _ in Counter(whole).most_common(2)]
        self._thresholds = [each + offset for each in whole for offset in (0, 1, 1, 2)]

    def vary(self, case: Case, other: Case) -> Variation | None:
        """Returns a variation, or None if this try came to nothing. `other` may lend to it."""
        roll = self._rng.random()
        with contextlib.suppress(Exception):  # An edit need not suit every value.
            if len(case) > _MAX_STEPS or (roll < 0.05 and len(case) > 2):
                return Variation(self._with_fewer_steps(case), is_unusual=False)
            if roll < 0.7 and size_of(case) > _LARGE_BYTES:
                return self._resized(case, lambda _: self._rng.randint(4, 16))
            if roll < 0.3:
                return self._resized(case, self._any_size)
            if roll < 0.8:
                return self._with_other_arguments(case)
            return self._called_twice(case, other)
        return None

    def beyond_thresholds(self, case: Case) -> Iterator[Variation]:
        """Yields the case with its items repeated until just past each size that the code names."""
        for threshold in self._first_thresholds:
            with contextlib.suppress(Exception):
                yield self._resized(case, functools.partial(_just_past, threshold))

    def reduce(self, case: Case) -> Variation | None:
        """Returns a variation that is simpler and no larger, or None if this try failed."""
        variation = Variation(case, is_unusual=False)
        for _ in range(self._rng.choice([1, 1, 2, 3])):
            with contextlib.suppress(Exception):
                reduced = self._reduced_once(variation.case)
                variation = Variation(reduced.case, reduced.is_unusual or variation.is_unusual)
        is_new = variation.case != case
        return variation if is_new and size_of(variation.case) <= size_of(case) else None

    def jiggle(self, case: Case) -> Case:
        """Returns the case with its floats off by rounding error."""
        with contextlib.suppress(Exception):
            return [_edited(step, lambda given: jiggled(given, self._rng)) for step in case]
        return case

    def _reduced_once(self, case: Case) -> Variation:
        roll = self._rng.random()
        if roll < 0.4 and len(case) > 1:
            return Variation(self._with_fewer_steps(case), is_unusual=False)
        if roll < 0.7:
            return self._resized(case, self._smaller_size)
        position = self._rng.randrange(len(case))
        return self._apply(case, [position], lambda given, _: self._simpler(given))

    def _simpler(self, value: Any) -> Any:
        rng = self._rng
        if type(value) is int:
            return rng.choice([0, 1, value // 2, value // 10])
        if type(value) is float:
            return round(value, rng.choice([0, 1, 2]))
        if type(value) in (str, bytes, list) and rng.random() < (0.5 if type(value) is list else 1):
            start = rng.randint(0, len(value))
            end = rng.randint(start, len(value))
            return rng.choice([value[start:end], value[:start] + value[end:]])
        if type(value) in (list, tuple) and len(value) <= 20 and rng.random() < 0.5:
            swaps: dict[str, Any] = {}  # Equal items stay equal.
            return type(value)(swaps.setdefault(repr(each), self._simpler(each)) for each in value)
        parts = list(places.parts(value, ""))
        if not parts:
            return value
        key, _, part = rng.choice(parts)
        return places.with_part(value, key, self._simpler(part))

    def _habits_of(self, name: str) -> Habits:
        if name not in self._habits:
            habits = self._habits[name] = Habits()
            steps = list(self._steps[name].values())
            random.Random(0).shuffle(steps)
            bytes_left = _BYTES_LEARNT
            for step in sorted(steps[:_CALLS_LEARNT], key=lambda step: len(step["data"])):
                with contextlib.suppress(Exception):
                    habits.learn(places.given_in(unpack(step)))
                bytes_left -= len(step["data"])
                if bytes_left < 0:
                    break
        return self._habits[name]

    def _apply(self, case: Case, positions: list[int], edit: Edit) -> Variation:
        case = list(case)
        is_unusual = False
        for position in positions:
            step = case[position]
            habits = self._habits_of(step["name"])
            arguments = unpack(step)
            given = edit(places.given_in(arguments), habits)
            case[position] = {**step, "data": pack(places.with_given(arguments, given))}
            is_unusual |= not habits.admits(given)
        return Variation(case, is_unusual)

    def _positions_with_arguments(self, case: Case) -> list[int]:
        return [at for at, step in enumerate(case) if places.given_in(unpack(step))]

    def _vary_given(self, given: places.Given, habits: Habits) -> places.Given:
        variator = Variator(self._rng, self._constants, habits)
        for _ in range(self._rng.choice([1, 1, 1, 2, 3])):
            given = variator.vary(given)
        return given

    def _with_other_arguments(self, case: Case) -> Variation:
        positions = self._positions_with_arguments(case)
        position = self._rng.choice([positions[-1], self._rng.choice(positions)])
        return self._apply(case, [position], self._vary_given)

    def _any_size(self, old: int) -> int:
        roll = self._rng.random()
        if roll < 0.3 and self._thresholds:
            return int(self._rng.choice(self._thresholds))
        if roll < 0.5:
            return self._rng.choice([old - 1, old + 1, old // 2, 2 * old])
        return self._rng.choice(_SMALL_SIZES)

    def _smaller_size(self, old: int) -> int:
        choices = [1, 2, 3, old // 2, old - 1, self._rng.randrange(old), *self._thresholds]
        return self._rng.choice([each for each in choices if each < old])

    def _resized(self, case: Case, pick: Callable[[int], int]) -> Variation:
        positions = self._positions_with_arguments(case)[-3:]
        sizes = sizes_in(places.given_in(unpack(case[self._rng.choice(positions)])))
        old = self._rng.choice([sizes[-1], sizes[-1], self._rng.choice(sizes)])
        return self._apply(case, positions, Resize(old, pick(old), self._rng).apply)

    def _called_twice(self, case: Case, other: Case) -> Variation:
        """Makes the last call again, after something has happened that a cache might miss."""
        last = case[-1]
        again = {**last, "reuses_arguments": True}
        roll = self._rng.random()
        if roll < 0.15:
            return Variation(self._rng.choice(list(repetitions(case))), is_unusual=False)
        if roll < 0.3 and other[-1]["name"] == last["name"]:
            return self._on_both(case, other)
        if roll < 0.65 and last["uses"]:
            position = self._rng.choice(last["uses"])
            change = self._rng.choice(self._changes[case[position]["name"]])
            return Variation([*case, {**change, "uses": [position]}, last], is_unusual=False)
        second = self._rng.choice([again, again, last])
        return self._apply([*case, second], [len(case)], self._vary_given)

    def _on_both(self, case: Case, other: Case) -> Variation:
        """Follows one case by another, which gets the same arguments if its object differs."""
        shifted = [{**step, "uses": [len(case) + at for at in step["uses"]]} for step in other]
        if len(case[-1]["uses"]) == len(other[-1]["uses"]) == 1:
            shifted[-1] = {**case[-1], "uses": shifted[-1]["uses"]}
        return Variation([*case, *shifted], is_unusual=False)

    def _with_fewer_steps(self, case: Case) -> Case:
        share = self._rng.choice([0.0, 0.5, 0.8])
        kept = {at for at in range(len(case)) if self._rng.random() < share} | {len(case) - 1}
        for position in reversed(range(len(case))):
            if position in kept:
                kept.update(case[position]["uses"])
        return list(_renumbered(case, sorted(kept)))


def repetitions(case: Case) -> Iterator[Case]:
    """Yields the case with its last call made twice: in a row, and around each late change."""
    last = case[-1]
    yield [*case, {**last, "reuses_arguments": True}]
    first = max(last["uses"], default=len(case)) + 1
    for at in range(first, len(case) - 1)[-2:]:
        later = [
            {**step, "uses": [use + (use >= at) for use in step["uses"]]} for step in case[at:]
        ]
        yield [*case[:at], last, *later]


def size_of(case: Case) -> int:
    """Measures a case, so that the smallest of several can be chosen."""
    return sum(100 + len(step["data"]) for step in case)


def _just_past(threshold: int, old: int) -> int:
    return threshold + 1


def _is_change(case: Case, position: int) -> bool:
    """Says whether a step is there for its effect, and not for its result."""
    is_used = any(position in step["uses"] for step in case)
    return position < len(case) - 1 and not is_used


def _edited(step: Step, edit: Callable[[places.Given], places.Given]) -> Step:
    arguments = unpack(step)
    return {**step, "data": pack(places.with_given(arguments, edit(places.given_in(arguments))))}


def _renumbered(case: Case, kept: list[int]) -> Iterator[Step]:
    for position in kept:
        step = {**case[position], "uses": [kept.index(at) for at in case[position]["uses"]]}
        if position - 1 not in kept:
            step.pop("reuses_arguments", None)
        yield step
