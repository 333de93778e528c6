"""Chooses which cases to vary: those that reach the change, and above all by a rare path."""

from __future__ import annotations

import random
from typing import Any, NamedTuple

from ..common.steps import Case
from ..observing.probes import Probes
from ..varying.cases import size_of

_KEPT_PER_PATH = 6
_QUICK_SECONDS = 0.005
_SMALL_BYTES = 10_000


class Seed(NamedTuple):
    """Holds a case to vary, with how long it took."""

    case: Case
    seconds: float

    @property
    def cost(self) -> float:
        """Returns about 1 for a small and quick case, and more for others."""
        return 1 + self.seconds / _QUICK_SECONDS + size_of(self.case) / _SMALL_BYTES


class Seeds:
    """Keeps a few cases of each kind: by its functions, its result's type, and what it ran."""

    def __init__(self, probes: Probes, rng: random.Random) -> None:
        self._near = {number for number, probe in enumerate(probes.all) if probe.is_near_change}
        self._changed = {number for number, probe in enumerate(probes.all) if probe.is_changed}
        self._on_changed_lines = {number for number, probe in enumerate(probes.all) if probe.lines}
        self._rng = rng
        self._paths: dict[tuple[Any, ...], list[Seed]] = {}
        self._reaching: list[list[Seed]] = []
        self._runs: dict[int, list[list[Seed]]] = {}  # The paths through each statement.

    def __bool__(self) -> bool:
        return bool(self._paths)

    def add(self, case: Case, seen: dict[str, Any]) -> None:
        """Offers a case that has run."""
        path = frozenset(self._near.intersection(seen["hits"]))
        functions = frozenset(step["name"] for step in case)
        key = case[-1]["name"], functions, seen["steps"][-1].get("result", {}).get("type"), path
        is_new = key not in self._paths
        kept = self._paths.setdefault(key, [])
        if is_new and not self._changed.isdisjoint(path):
            self._reaching.append(kept)
            for number in sorted(path):
                self._runs.setdefault(number, []).append(kept)
        seed = Seed(case, seen["seconds"])
        if len(kept) < _KEPT_PER_PATH:
            kept.append(seed)
        else:
            at = self._rng.randrange(1, len(kept))  # The first, most often a recorded one, stays.
            if seed.cost < 1.2 * kept[at].cost:
                kept[at] = seed

    def one_of_each_kind(self) -> list[Seed]:
        """Returns a case of each kind that reaches the change, those of most steps first."""
        seeds = [kept[0] for kept in self._reaching or self._paths.values()]
        return sorted(seeds, key=lambda seed: (-len(seed.case), seed.cost))

    def pick(self) -> Seed:
        """Returns a case to vary. If none is seen to reach the change, any will do."""
        rng = self._rng
        paths = self._reaching or list(self._paths.values())
        if self._runs and rng.random() < 0.6:
            changed = [number for number in self._runs if number in self._on_changed_lines]
            statements = changed if changed and rng.random() < 0.5 else list(self._runs)
            paths = self._runs[rng.choice(statements)]
        seeds = [seed for _ in range(3) for seed in rng.choice(paths)]
        # Cheap cases are likelier, or a path that only large ones reach would take all the time.
        seeds += rng.choice(self._reaching or paths)
        return rng.choices(seeds, [1 / seed.cost for seed in seeds])[0]
