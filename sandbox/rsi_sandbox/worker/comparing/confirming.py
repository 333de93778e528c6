"""Turns a difference into a counterexample: sees it again on its own, and then shrinks it."""

import re
from collections import Counter
from typing import NamedTuple

from rsi_sandbox.worker.comparing import wording
from rsi_sandbox.worker.comparing.differences import Difference, Seen, differences, is_noise
from rsi_sandbox.worker.comparing.recording import size_of
from rsi_sandbox.worker.comparing.replays import HASH_SEED, Replays, Trial

Kind = tuple[str, str, str]
"""Is a function, an aspect of its calls, and a path within that."""

_POSITION = re.compile(r"/\d+")
_START_REPEATS = 6
_OTHER_HASH_SEEDS = (HASH_SEED + 1, HASH_SEED + 2)
_SHRINKING_ROUNDS = 4
_SMALL_ENOUGH = 0.97


class Suspect(NamedTuple):
    """Holds a trial on which the two versions differed, and what each did."""

    trial: Trial
    start: Seen
    candidate: Seen
    found: list[Difference]

    @property
    def name(self) -> str:
        """Returns the name of the function that the trial ends by calling."""
        return str(self.trial["case"][-1]["name"])

    def kinds(self) -> frozenset[Kind]:
        """Returns in what ways it differs, leaving out positions within a value."""
        paths = ((each.aspect, _POSITION.sub("", each.path)) for each in self.found)
        return frozenset((self.name, *each) for each in paths)

    def text(self) -> str:
        """Returns the line for the user."""
        return wording.sentence(self.start, self.candidate, self.found[0])


def reason_to_ignore(trial: Trial, start: Seen) -> str | None:
    """Says why the start's run of a trial sets no standard, if it does not."""
    if "steps" not in start:
        return str(start.get("skip", "unreplayable"))
    if not trial["is_fresh"]:
        is_as_recorded = start["steps"][-1]["raised"] == trial["raised"]
        is_whole = len(start["steps"]) == len(trial["case"])
        return None if is_as_recorded and is_whole else "unreplayable"
    is_meant = start["is_refusal"] or not trial["is_unusual"]
    return None if is_meant and not start["is_accident"] else "invalid"


def patient(trial: Trial, start: Seen, factor: int = 1) -> Trial:
    """Returns a trial with a limit that only a candidate that hangs would reach."""
    return {**trial, "limit": factor * (4 + 10 * start["seconds"])}


class Confirmer:
    """Confirms and shrinks. `varying` lists the ways in which the start differs from itself."""

    def __init__(self, replays: Replays, tolerance: float | None) -> None:
        self.varying: set[Kind] = set()
        self._replays = replays
        self._tolerance = tolerance

    def suspect(self, trial: Trial, start: Seen, candidate: Seen) -> Suspect | None:
        """Returns the trial as a suspect, if the candidate ran it and did something else."""
        if "skip" in candidate:
            return None
        found = differences(start, candidate, self._tolerance, is_fresh=trial["is_fresh"])
        return Suspect(trial, start, candidate, found) if found else None

    def confirm(self, trials: list[Trial], hash_seeds: int = 2) -> list[Suspect]:
        """Returns the trials that differ when each runs alone, where the start is steady."""
        replays = self._replays
        seconds = 2 + replays.run_seconds / 4
        before = replays.run(replays.start, "alone", trials, seconds, repeats=_START_REPEATS).seen
        numbers = [at for at in before if not reason_to_ignore(trials[at], before[at][0])]
        trials = [patient(trials[at], before[at][0], 2) for at in numbers]
        starts = [before[at] for at in numbers]
        if not trials:
            return []
        after = replays.run(replays.candidate, "alone", trials, seconds).seen
        suspects = [self.suspect(trials[at], starts[at][0], after[at][0]) for at in after]
        pairs = [(each, starts[at]) for at, each in zip(after, suspects, strict=True) if each]
        tried = Counter(kind for suspect, _ in pairs for kind in suspect.kinds())
        # The start runs again after the candidate, which reveals a result that follows the clock.
        for hash_seed in _OTHER_HASH_SEEDS[:hash_seeds]:
            pairs = [pair for pair in pairs if _beyond_noise(*pair)]
            if pairs:
                trials = [suspect.trial for suspect, _ in pairs]
                more = replays.run(replays.start, "alone", trials, seconds, hash_seed).seen
                pairs = [(pairs[at][0], [*pairs[at][1], *more[at]]) for at in more]
        steady = [each._replace(found=_beyond_noise(each, runs)) for each, runs in pairs]
        steady = [each for each in steady if each.found]
        # Where most differences of one kind are chance, the rest may be too.
        counts = Counter(kind for suspect in steady for kind in suspect.kinds())
        self.varying |= {kind for kind in tried if 2 * counts[kind] < tried[kind]}
        return [each for each in steady if not self.is_explained(each)]

    def is_explained(self, suspect: Suspect) -> bool:
        """Says whether a suspect differs only where the start has been seen to vary."""
        return suspect.kinds() <= self.varying

    def shrink(self, suspect: Suspect) -> Suspect:
        """Returns the smallest confirmed suspect that there is time to find."""
        if suspect.candidate.get("ended") == "hung":
            return suspect
        found: list[Suspect] = []
        smallest = suspect
        for number in range(_SHRINKING_ROUNDS):
            if not self._replays.has_time_for(processes=5, seconds=3):
                break
            smaller = self._smaller(smallest, number)
            if not smaller:
                break
            found += smaller[:2]
            has_stalled = _size(smaller[0]) > _SMALL_ENOUGH * _size(smallest)
            smallest = smaller[0]
            if has_stalled:
                break
        confirmed = self.confirm([each.trial for each in found], hash_seeds=1) if found else []
        return min([suspect, *confirmed], key=_size)

    def _smaller(self, suspect: Suspect, number: int) -> list[Suspect]:
        replays = self._replays
        tried = replays.run(replays.start, "shrink", [suspect.trial], 1.5, seed=number).made_up
        if not tried:
            return []
        trials = [trial for trial, _ in tried]
        after = replays.run(replays.candidate, "alone", trials, 1.5).seen
        suspects = [self.suspect(*tried[at], after[at][0]) for at in after]
        return sorted(filter(None, suspects), key=_size)


def _size(suspect: Suspect) -> int:
    return size_of(suspect.trial["case"])


def _beyond_noise(suspect: Suspect, runs: list[Seen]) -> list[Difference]:
    if any("skip" in run for run in runs):
        return []
    noise = [each for run in runs[1:] for each in differences(runs[0], run, tolerance=0.0)]
    return [each for each in suspect.found if not is_noise(each, noise)]
