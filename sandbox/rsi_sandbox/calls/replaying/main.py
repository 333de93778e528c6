"""Does what the worker's `request.json` asks on one version, and writes `output.jsonl`.

Each task takes `trials`. A trial is a `case`, whether it `is_fresh`, and a `limit` in seconds.
"""

from __future__ import annotations

import gc
import itertools
import json
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..common.process import append_line
from ..common.repository import Repository
from ..common.steps import Case
from ..observing.probes import Probes
from ..varying.cases import Cases, Variation, repetitions, size_of
from ..varying.constants import constants_in
from .clock import Allowance
from .exploring import Seed, Seeds
from .forking import Child
from .loading import Loader
from .running import Runner
from .timing import time_cases

Trial = dict[str, Any]
# So many unusual inputs are tried, since the start may accept only a few of them.
_INPUTS_FOR_A_LINE = 12
_MAX_SOUGHT_BYTES = 300_000
_MAX_HANGS = 2
_MAX_FRESH_BYTES = 20 << 20
_MAX_SMALLER = 80
_TRIES_PER_INPUT = 10
_KINDS_TRIED_FIRST = 80
_COMPILERS = {"numba", "jax", "taichi", "triton", "torch._dynamo"}
_COMPILING_SECONDS = 30.0
_EXAMPLES = 10
_FRESH_SECONDS = 0.5
_PATIENT_SECONDS = 4.0  # A trial whose time limit is this long is expected to be slow.
_TIMINGS = 5


class Replay:
    """Has one method for each task."""

    def __init__(self, folder: Path) -> None:
        self._request = request = json.loads((folder / "request.json").read_bytes())
        self._output = str(folder / "output.jsonl")
        self._trials: list[Trial] = request["trials"]
        self._rng = random.Random(request["seed"])
        repository = Repository(request["root"], request["editable"])
        self._probes = Probes(repository, request["changes"])
        self._probes.install()
        loader = Loader(repository, self._probes)
        _enter(request["context"])
        for name, file in request["imports"]:
            loader.module(name, file)
        self._imported = self._probes.hits()
        self._runner = Runner(repository, self._probes, loader)
        self._child = Child(lambda asked: self._runner.observe(**asked))
        self._seeds = Seeds(self._probes, self._rng)
        self._usual_hits: set[int] = set()  # What the recorded calls ran.
        self._reached: Counter[int | None] = Counter()
        own = constants_in(list(self._probes.files.values()), repository)
        self._write({"probes": self._probes.all, "imported": self._imported, "constants": own})
        recorded = request["recorded"] or self._recorded()
        self._cases = Cases(recorded, own + request["constants"], self._rng)
        self._allowance = Allowance(request["seconds"])
        gc.freeze()  # Without this, each forked child would copy every page as it collects garbage.

    def run(self) -> None:
        """Does the task."""
        began = time.monotonic()
        tasks = {
            "explore": self._explore,
            "alone": self._alone,
            "shrink": self._shrink,
            "time": self._time,
        }
        tasks[self._request["task"]]()
        self._child.end()
        self._write({"worked": time.monotonic() - began})

    def _explore(self) -> None:
        """Runs the trials in one process, and then as many variations as there is time for."""
        hangs = 0
        for number, trial in enumerate(self._trials):
            if self._allowance.is_spent() or hangs >= _MAX_HANGS:
                break
            shows = number < _EXAMPLES and not trial["is_fresh"]
            seen = self._observe(trial, shows=shows)
            hangs += seen.get("ended") == "hung" and trial["limit"] >= _PATIENT_SECONDS
            self._reach(trial, seen)
            if not trial["is_fresh"]:
                self._usual_hits.update(seen.get("hits", ()))
            if "hits" in seen and trial["case"][-1]["how"] != "snippet" and not trial["is_unusual"]:
                self._seeds.add(trial["case"], seen)
            self._write({"number": number, "seen": self._reported(seen)})
        if not hangs and self._seeds:
            self._allowance = Allowance(self._request["fresh_seconds"])
            self._try_variations(self._request["fresh_count"])
            if not self._request["is_start"]:
                self._allowance = Allowance(self._request["fresh_seconds"])
                self._seek_unrun_code()

    def _seek_unrun_code(self) -> None:
        """Goes on varying while any added code has not run, since that would refuse the change."""
        probes = self._probes.all
        wanted = {at for at in self._probes.changed if probes[at].role == "code"}
        while not self._allowance.is_spent():
            wanted = {at for at in wanted if self._reached[at] < _INPUTS_FOR_A_LINE}
            if not any(
                probes[at].fallback is None or self._reached[probes[at].fallback] for at in wanted
            ):
                return
            seed = self._seeds.pick()
            variation = self._cases.vary(seed.case, self._seeds.pick().case)
            if variation is None or size_of(variation.case) > _MAX_SOUGHT_BYTES:
                continue
            trial = _fresh(variation, _FRESH_SECONDS + 5 * seed.seconds)
            seen = self._observe(trial)
            if "hits" in seen and not variation.is_unusual:
                self._seeds.add(variation.case, seen)
            if not wanted.isdisjoint(seen.get("hits", ())):
                self._reach(trial, seen)
                self._write({"trial": trial, "seen": self._reported(seen)})

    def _try_variations(self, count: int) -> None:
        tried = {_key(trial["case"]) for trial in self._trials}
        bytes_left = _MAX_FRESH_BYTES
        for seed, variation in itertools.islice(self._variations(), _TRIES_PER_INPUT * count):
            if self._allowance.is_spent() or count <= 0:
                return
            if not variation or _key(variation.case) in tried:
                continue
            tried.add(_key(variation.case))
            if size_of(variation.case) > bytes_left / 3:
                continue
            if variation.is_unusual and not (self._request["is_start"] or self._unreached()):
                continue
            trial = _fresh(variation, _FRESH_SECONDS + 5 * seed.seconds)
            seen = self._observe(trial)
            is_telling = self._is_telling(trial, seen)
            if is_telling and "hits" in seen and not variation.is_unusual:
                self._seeds.add(variation.case, seen)
            if is_telling:
                self._write({"trial": trial, "seen": self._reported(seen)})
                count -= 1
                bytes_left -= size_of(variation.case)

    def _variations(self) -> Iterator[tuple[Seed, Variation | None]]:
        """Yields what shows most stale caches and size shortcuts, and then random variations."""
        kinds = [] if self._request["is_start"] else self._seeds.one_of_each_kind()
        for seed in kinds[:_KINDS_TRIED_FIRST]:
            if self._allowance.is_spent(0.4):
                break
            yield from ((seed, Variation(case, False)) for case in repetitions(seed.case))
            yield from ((seed, each) for each in self._cases.beyond_thresholds(seed.case))
        while True:
            seed = self._seeds.pick()
            yield seed, self._cases.vary(seed.case, self._seeds.pick().case)

    def _is_telling(self, trial: Trial, seen: dict[str, Any]) -> bool:
        """Says whether the other version should run a trial too."""
        if not self._request["is_start"]:
            return "skip" not in seen and self._is_new_or_usual(trial, seen)
        if "steps" not in seen or self._is_accident(seen):
            return False
        return bool(seen["is_refusal"] or not trial["is_unusual"])

    def _unreached(self) -> set[int]:
        """Returns the probes on changed lines that too few inputs have reached."""
        return {at for at in self._probes.changed if self._reached[at] < _INPUTS_FOR_A_LINE}

    def _is_new_or_usual(self, trial: Trial, seen: dict[str, Any]) -> bool:
        """Keeps an unusual input only for the sake of changed lines that it alone runs."""
        hits = seen.get("hits", ())
        if trial["is_unusual"] and self._unreached().isdisjoint(hits):
            return False
        self._reach(trial, seen)
        return True

    def _reach(self, trial: Trial, seen: dict[str, Any]) -> None:
        for at in seen.get("hits", ()):
            self._reached[at] += 1 if trial["is_unusual"] else _INPUTS_FOR_A_LINE

    def _is_accident(self, seen: dict[str, Any]) -> bool:
        """Counts a crash as an accident even if a catch-all `except` has hidden it."""
        unusual = set(seen["hits"]) - self._usual_hits - set(self._request["usual_hits"])
        return seen["is_accident"] or any(self._probes.all[at].catches_anything for at in unusual)

    def _alone(self) -> None:
        """Runs each trial in a process of its own, `repeats` times with other random numbers."""
        for repeat in range(self._request["repeats"]):
            for number, trial in enumerate(self._trials):
                if self._allowance.is_spent():
                    return
                if repeat % 2:
                    trial = {**trial, "case": self._cases.jiggle(trial["case"])}
                seen = self._observe_alone(trial, repeat)
                self._write({"number": number, "seen": self._reported(seen)})

    def _shrink(self) -> None:
        """Runs smaller versions of the one trial."""
        (trial,) = self._trials
        smaller = {}
        for _ in range(4 * _MAX_SMALLER):
            variation = self._cases.reduce(trial["case"])
            if variation:
                smaller[_key(variation.case)] = variation
            if len(smaller) >= _MAX_SMALLER or self._allowance.is_spent(share=0.5):
                break
        for variation in sorted(smaller.values(), key=lambda each: size_of(each.case)):
            if self._allowance.is_spent():
                return
            new = _fresh(variation, trial["limit"])
            new["is_unusual"] |= trial["is_unusual"]
            seen = self._observe_alone(new, 0)
            if self._is_telling(new, seen):
                self._write({"trial": new, "seen": self._reported(seen)})

    def _time(self) -> None:
        """Times the trials at first and again, each time in a new process."""
        cases = [trial["case"] for trial in self._trials]
        warm_up = self._warm_up(cases)
        if not warm_up and _may_compile():
            return  # With a JIT, a slow first call may only be compiling.
        child = Child(lambda _: time_cases(self._runner, warm_up, cases))
        for _ in range(_TIMINGS):
            if not self._allowance.is_spent():
                timing = child.ask(None, self._trials[0]["limit"])
                self._allowance.charge(timing["cost"])
                self._write({"timing": timing})
                child.end()

    def _warm_up(self, cases: list[Case]) -> list[Case]:
        """Returns a few small cases of each function, none of which is to be timed."""
        timed = set(map(_key, cases))
        warm_up = []
        for case in {case[-1]["name"]: case for case in cases}.values():
            reduced = filter(None, (self._cases.reduce(case) for _ in range(12)))
            usual = [each.case for each in reduced if not each.is_unusual]
            warm_up += sorted((each for each in usual if _key(each) not in timed), key=size_of)[:3]
        return warm_up

    def _observe_alone(self, trial: Trial, repeat: int) -> dict[str, Any]:
        self._child.end()
        return self._observe(trial, repeat, shows=True)

    def _observe(self, trial: Trial, repeat: int = 0, *, shows: bool = False) -> dict[str, Any]:
        seed = self._request["call_seed"] + repeat
        asked = {"case": trial["case"], "seed": seed, "is_fresh": trial["is_fresh"], "shows": shows}
        limit = trial["limit"]
        if trial["limit"] >= _PATIENT_SECONDS and _may_compile():
            limit += _COMPILING_SECONDS
        seen = self._child.ask(asked, limit)
        self._allowance.charge(seen["cost"])
        return seen

    def _reported(self, seen: dict[str, Any]) -> dict[str, Any]:
        if "hits" not in seen:
            return seen
        probes = self._probes.all
        hits = [at for at in seen["hits"] if probes[at].lines or probes[at].catches_anything]
        return {**seen, "hits": hits, "is_accident": self._is_accident(seen)}

    def _recorded(self) -> list[Case]:
        return [trial["case"] for trial in self._trials if not trial["is_fresh"]]

    def _write(self, message: object) -> None:
        append_line(self._output, message)


def _fresh(variation: Variation, limit: float) -> Trial:
    return {**variation._asdict(), "is_fresh": True, "limit": limit}


def _may_compile() -> bool:
    return not _COMPILERS.isdisjoint(sys.modules)


def _key(case: Case) -> int:
    return hash(tuple((step["name"], step["data"], "reuses_arguments" in step) for step in case))


def _enter(context: dict[str, Any]) -> None:
    """Makes this process like those that were recorded, but silent."""
    sys.path[:] = context["path"]
    sys.argv[:] = context["argv"]
    if Path(context["folder"]).is_dir():
        os.chdir(context["folder"])
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    sys.stderr = sys.stdout


def main(folder: str) -> None:
    """Runs the request in a folder, and exits without waiting for the program's threads."""
    try:
        Replay(Path(folder)).run()
    except BaseException:
        import traceback

        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    os._exit(0)
