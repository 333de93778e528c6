"""Compares one candidate with the start, from the cheapest evidence to the dearest."""

import itertools
from collections import Counter, defaultdict
from typing import Any

from rsi_sandbox.worker.common.errors import clean_text
from rsi_sandbox.worker.common.observations import Fields
from rsi_sandbox.worker.comparing import lines, wording
from rsi_sandbox.worker.comparing.confirming import Confirmer, Suspect, patient, reason_to_ignore
from rsi_sandbox.worker.comparing.counterexamples import content_of, counterexample
from rsi_sandbox.worker.comparing.differences import Seen
from rsi_sandbox.worker.comparing.real_runs import compare_real_runs
from rsi_sandbox.worker.comparing.recording import Recorded, size_of
from rsi_sandbox.worker.comparing.repeats import repeats_only
from rsi_sandbox.worker.comparing.replays import Replayed, Replays, Trial
from rsi_sandbox.worker.comparing.tally import Tally

_FRESH_COUNT = 500  # On each side.
_SUSPECTS_AT_ONCE = 12
_CONFIRMING_ROUNDS = 3
_EXAMPLES = 5
_CHEAP_RUN_SECONDS = 2.0
_MAX_SUGGESTED = 100


class Comparison:
    """Does one `CallsJob`, once both versions are built and the start is recorded."""

    def __init__(self, replays: Replays, job: Fields) -> None:
        self._replays = replays
        self._recording = replays.recording
        self._job = job
        self._confirmer = Confirmer(replays, job["tolerance"])
        self._tally = Tally()
        self._suspects: list[Suspect] = []
        self._probes: list[lines.Probe] = []
        self._unreplayed = {k: Counter(v) for k, v in self._recording.unrecordable.items()}

    def report(self) -> Fields:
        """Returns the fields of a `CallsReport`."""
        found = self._try_known()
        if found or self._job["known_only"]:
            return {"counterexample": found}
        found = self._replay() or self._watch_real_runs()
        tally = self._tally
        tally.skip("unrecordable", sum(each.total() for each in self._unreplayed.values()))
        tally.skip("unfinished", self._recording.unfinished)
        report = {
            "counterexample": found,
            "recorded": tally.recorded,
            "fresh": tally.fresh,
            "skipped": tally.skipped,
            "examples": self._recording.examples,
            **lines.coverage(self._probes, tally.hits, tally.where_start_crashes - tally.in_doubt),
        }
        if found:
            return report
        if not tally.recorded and not tally.fresh:
            reasons = ", or ".join(tally.skipped) or "the replay did not run"
            report["not_checked"] = f"no call could be compared: {reasons}"
        return report | {"repeats_only": repeats_only(self._replays)}

    def _try_known(self) -> Fields | None:
        contents = [content_of(each) for each in self._job["known"]]
        keys = {each.get("key") for each in contents}
        trials = [each["trial"] for each in contents if "trial" in each]
        trials += [_trial_of(each) for each in self._recording.cases if each.key in keys]
        if trials and self._recording.cases:
            confirmed = self._confirmer.confirm(trials, hash_seeds=0)
            if confirmed:
                return counterexample(confirmed[0].text(), {"trial": confirmed[0].trial})
        for content in contents:
            found = self._watch(content, Tally()) if "stage" in content else None
            if found:
                return found
        return None

    def _replay(self) -> Fields | None:
        """Has each version run the recorded cases, and then the inputs that the other made up."""
        replays = self._replays
        if not self._recording.cases:
            return None
        trials = [*map(_suggested, self._job["suggested"][:_MAX_SUGGESTED])]
        trials += map(_trial_of, self._recording.cases)
        seconds = 3 + 0.5 * replays.run_seconds
        search: Fields = {"fresh_count": _FRESH_COUNT}
        search["fresh_seconds"] = 3 + 0.1 * replays.run_seconds
        before = replays.run(replays.start, "explore", trials, seconds, **search)
        standards = self._standards(trials, before) + before.made_up
        trials = [patient(trial, start) for trial, start in standards]
        seconds = 1.2 * (seconds + search["fresh_seconds"])
        after = replays.run(replays.candidate, "explore", trials, seconds, **search)
        self._probes = after.probes
        self._tally.hits.update(after.imported)
        for number, (trial, start) in enumerate(standards):
            self._compare(trial, start, after.seen[number][0] if number in after.seen else None)
        return self._confirmed() or self._try_on_start(after.made_up)

    def _standards(self, trials: list[Trial], before: Replayed) -> list[tuple[Trial, Seen]]:
        """Returns the trials whose run on the start the candidate must match."""
        standards = []
        for number, trial in enumerate(trials):
            start: Seen = before.seen[number][0] if number in before.seen else {"skip": "late"}
            reason = reason_to_ignore(trial, start)
            if reason is None:
                standards.append((trial, start))
            if trial["is_fresh"]:
                continue
            self._replays.usual_hits.update(start.get("hits", ()))
            if reason == "late":
                self._tally.skip(reason)
            elif reason:
                self._unreplayed[trial["stage"]][trial["case"][-1]["name"]] += 1
        shown = [start["steps"] for _, start in standards if "call" in start["steps"][0]]
        self._recording.examples = [clean_text(wording.call_text(steps))[:400] for steps in shown]
        del self._recording.examples[_EXAMPLES:]
        return standards

    def _try_on_start(self, made_up: list[tuple[Trial, Seen]]) -> Fields | None:
        replays = self._replays
        if not made_up:
            return None
        trials = [trial for trial, _ in made_up]
        before = replays.run(replays.start, "explore", trials, 2 + 0.2 * replays.run_seconds)
        for number, (start,) in before.seen.items():
            trial, candidate = made_up[number]
            if not reason_to_ignore(trial, start):
                self._compare(trial, start, candidate)
            elif "steps" in start and "steps" in candidate:
                self._note_unmeant(trial, start, candidate)
        return self._confirmed()

    def _note_unmeant(self, trial: Trial, start: Seen, candidate: Seen) -> None:
        """Takes in an input on which a difference is no fault, for what it shows of coverage."""
        if not start["is_accident"]:
            if self._confirmer.suspect(trial, start, candidate):
                self._tally.in_doubt.update(candidate["hits"])
            else:
                self._tally.agree(start, candidate, is_fresh=True)
        elif start["steps"][-1]["raised"] and not candidate["steps"][-1]["raised"]:
            self._tally.where_start_crashes.update(candidate["hits"])

    def _compare(self, trial: Trial, start: Seen, candidate: Seen | None) -> None:
        if candidate is None or "skip" in candidate:
            if not trial["is_fresh"]:
                self._tally.skip(candidate["skip"] if candidate else "late")
            return
        suspect = self._confirmer.suspect(trial, start, candidate)
        if not suspect:
            self._tally.agree(start, candidate, is_fresh=trial["is_fresh"])
            return
        self._suspects.append(suspect)
        # An object may hold a time or a random id, while all that its methods return agrees.
        if all(each.aspect == "arguments" for each in suspect.found):
            self._tally.hits.update(candidate["hits"])

    def _confirmed(self) -> Fields | None:
        """Returns a counterexample from among the suspects, or else counts them as skipped."""
        confirmer = self._confirmer
        suspects = self._suspects
        self._suspects = []
        waiting = _most_telling_first(suspects)
        for number in range(_CONFIRMING_ROUNDS):
            waiting = [each for each in waiting if not confirmer.is_explained(each)]
            if not waiting or (number and not self._replays.has_time_for(processes=4)):
                break
            trials = [patient(each.trial, each.start) for each in waiting[:_SUSPECTS_AT_ONCE]]
            del waiting[:_SUSPECTS_AT_ONCE]
            confirmed = confirmer.confirm(trials)
            if confirmed:
                smallest = confirmer.shrink(min(confirmed, key=_preference))
                return counterexample(smallest.text(), {"trial": smallest.trial})
        for each in suspects:
            if not each.trial["is_fresh"]:
                self._tally.skip("varies" if confirmer.is_explained(each) else "unconfirmed")
        return None

    def _watch_real_runs(self) -> Fields | None:
        """Watches the calls that could not be replayed, if that is cheap or may show more."""
        replays = self._replays
        has_unrun = bool(lines.coverage(self._probes, self._tally.hits, set())["unrun"])
        is_cheap = replays.run_seconds < _CHEAP_RUN_SECONDS
        for stage, names in self._unreplayed.items():
            is_useful = is_cheap or has_unrun or stage == "command"
            has_time = replays.seconds_left() > 2.5 * replays.run_seconds
            if names and (not self._tally.recorded or (is_useful and has_time)):
                found = self._watch({"stage": stage, "names": sorted(names)}, self._tally)
                if found:
                    return found
        return None

    def _watch(self, what: dict[str, Any], tally: Tally) -> Fields | None:
        watched = compare_real_runs(
            self._replays, what["stage"], what["names"], self._job["tolerance"], tally
        )
        if tally is self._tally:
            self._unreplayed[what["stage"]] -= watched.counts
            self._probes = self._probes or watched.probes
        return counterexample(watched.text, what) if watched.text else None


def _trial_of(recorded: Recorded) -> Trial:
    facts = {"key": recorded.key, "raised": recorded.raised, "stage": recorded.stage}
    limit = 5 + 5 * recorded.seconds
    return {"case": recorded.case, "is_fresh": False, "is_unusual": False, "limit": limit, **facts}


def _suggested(snippet: str) -> Trial:
    step = {"name": "snippet", "how": "snippet", "data": snippet, "uses": [], "imports": []}
    return {"case": [step], "is_fresh": True, "is_unusual": False, "limit": 1.0}


def _preference(suspect: Suspect) -> tuple[bool, int]:
    """Puts a wrong result before a subtler difference, and a small case before a large one."""
    return suspect.found[0].aspect == "sharing", size_of(suspect.trial["case"])


def _most_telling_first(suspects: list[Suspect]) -> list[Suspect]:
    """Takes from each kind of difference in turn, so that a noisy kind crowds out no other."""
    kinds = defaultdict(list)
    for each in sorted(suspects, key=_preference):
        kinds[each.kinds(), each.trial["is_fresh"]].append(each)
    turns = itertools.zip_longest(*kinds.values())
    return [each for each in itertools.chain.from_iterable(turns) if each]
