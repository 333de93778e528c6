"""Decides the next step of shortening a winning policy, from the run's state alone.

Trials drop, tune and round, and are compared with the winner on one set of fresh seeds. A few of
them are then tested against the winner on other seeds. Every loss is measured from the winner
itself, so small losses cannot add up unseen.

Dropping and tuning take turns for as long as the score recovers, and the best few are then rounded
to one or two digits. The finalists' bounds hold together with 95% confidence, though a failure too
rare to come up on the test's seeds is not seen.
"""

import math
from typing import NamedTuple

from rsi_engine.judging.gains import exact_gain, paired_gain
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.shortening import Shortening

_MAX_FINALISTS = 4
_CHANCE = 0.05 / _MAX_FINALISTS  # So the bounds of all the finalists hold together, 19 times in 20.
_SHARE_FOR_TRIALS = 0.65
_MIN_PAIRS = 20
_MAX_PAIRS = 1000
_DROPPED_SHARE = 0.25
_MAX_DROPS_FROM_ONE_PROGRAM = 4
_HOPELESS = 8  # A brief tuning does not make up for this many times the allowed loss.
_MAX_TUNINGS_IN_A_ROW = 3


class Trial(NamedTuple):
    """Asks for a program to be made from the trial with the index `parent`, and to be scored."""

    change: events.Simplification
    parent: int = 0
    amount: int = 0  # The cuts to make, or the digits to keep.
    spared: tuple[int, ...] = ()  # The offsets of cuts that have already failed.


class Test(NamedTuple):
    """Asks for a trial to be scored on the test's seeds."""

    trial: int
    pairs: int


class Offer(NamedTuple):
    """Asks for a trial that passed its test to be scored on the held-out seeds."""

    name: events.ShortName
    trial: int
    max_loss: float


Step = Trial | Test | Offer


def next_step(state: SearchState) -> Step | None:
    """Returns what to do next, or None once there is nothing more to try, test or offer."""
    shortening = state.shortening
    if shortening is None or not shortening.plan.episodes:
        return None
    if not shortening.trials:
        return Trial("none")
    if not shortening.trials[0].scores:
        return None
    trials = _Trials(shortening, state.task.sign)
    now = state.clock.seconds
    if not shortening.tests:
        trial = trials.next_trial(now)
        if trial:
            return trial
    return trials.next_test(now) or trials.next_offer()


def trials_deadline(shortening: Shortening) -> float:
    """Returns the running time at which trials must make way for the test."""
    if shortening.plan.deadline is None:
        return math.inf
    return shortening.began + _SHARE_FOR_TRIALS * (shortening.plan.deadline - shortening.began)


class _Trials:
    """Reads the trials so far. Each is known by its index, and the winner's is 0."""

    def __init__(self, shortening: Shortening, sign: int) -> None:
        self._shortening = shortening
        self._plan = shortening.plan
        self._trials = shortening.trials
        self._sign = sign
        self._losses = [self._loss(trial) for trial in self._trials]

    def next_trial(self, now: float) -> Trial | None:
        if len(self._trials) == 1:
            return Trial("level")
        has_episodes = self._shortening.episodes < _SHARE_FOR_TRIALS * self._plan.episodes
        has_room = has_episodes and now < trials_deadline(self._shortening)
        if has_room and self._trials[-1].change != "round":
            trial = self._next_tuning() or self._next_drop()
            if trial:
                return trial
        return self._next_rounding()

    def next_test(self, now: float) -> Test | None:
        """Tests the winner, and then the finalists from the shortest up, until one has no loss."""
        tests = self._shortening.tests
        finalists = self._finalists()
        if not finalists:
            return None
        if not tests:
            return Test(0, self._pairs(len(finalists) + 1, now))
        if not tests[0].scores or self._shortest_within(self._plan.no_loss) is not None:
            return None
        waiting = finalists[len(tests) - 1 :]
        is_late = self._plan.deadline is not None and now >= self._plan.deadline
        if self._shortening.offers or not waiting or (is_late and len(tests) > 1):
            return None
        return Test(waiting[0], len(tests[0].scores))

    def next_offer(self) -> Offer | None:
        bounds = self._bounds()
        short = self._shortest_within(self._plan.no_loss)
        shortest = self._shortest_within(self._plan.small_loss)
        offers = []
        if short is not None:
            offers.append(Offer("short", short, bounds[short]))
        if shortest is not None and shortest != short:
            offers.append(Offer("shortest", shortest, bounds[shortest]))
        return next(iter(offers[len(self._shortening.offers) :]), None)

    def _loss(self, trial: events.Shortened) -> float:
        if not trial.scores:
            return math.inf
        return -exact_gain(self._trials[0].scores, trial.scores, self._sign).size

    def _within(self, limit: float) -> list[int]:
        """Lists the trials that lose no more than this, by fewest numbers and then least loss."""
        indices = [index for index, loss in enumerate(self._losses) if loss <= limit]
        unrounded = [index for index in indices if self._trials[index].change != "round"]
        return sorted(unrounded, key=lambda i: (self._trials[i].numbers, self._losses[i], -i))

    def _next_tuning(self) -> Trial | None:
        """Tunes what a drop has left, and goes on while that is closing in on the winner."""
        last = len(self._trials) - 1
        trial = self._trials[last]
        loss = self._losses[last]
        if loss > _HOPELESS * self._plan.small_loss or not trial.numbers:
            return None
        if trial.change == "drop" and loss > self._plan.no_loss:
            return Trial("tune", last)
        if trial.change != "tune" or loss <= self._plan.small_loss:
            return None
        latest = self._trials[-_MAX_TUNINGS_IN_A_ROW:]
        if loss < self._losses[last - 1] and any(each.change != "tune" for each in latest):
            return Trial("tune", last)
        return None

    def _next_drop(self) -> Trial | None:
        """Drops from the shortest sound trial, and half as much after each drop that failed."""
        base = self._within(self._plan.small_loss)[0]
        numbers = self._trials[base].numbers
        drops = [each for each in self._trials if each.change == "drop" and each.parent == base]
        if not numbers or len(drops) == _MAX_DROPS_FROM_ONE_PROGRAM:
            return None
        if drops and not drops[-1].cuts:
            return None
        count = max(round(_DROPPED_SHARE * numbers / 2 ** len(drops)), 1)
        spared = tuple(each.cuts[0] for each in drops if len(each.cuts) == 1)
        return Trial("drop", base, count, spared)

    def _next_rounding(self) -> Trial | None:
        """Rounds each contender to one digit or, if that loses, to two."""
        for index in self._contenders():
            tried = len(self._roundings(index))
            if tried < 2 and self._rounded(index) == index:
                return Trial("round", index, tried + 1)
        return None

    def _roundings(self, index: int) -> list[int]:
        numbered = enumerate(self._trials)
        return [n for n, each in numbered if each.change == "round" and each.parent == index]

    def _rounded(self, index: int) -> int:
        """Returns the trial's rounded version if that scores about as well, or else the trial."""
        limit = max(self._losses[index], 0.0) + self._plan.no_loss / 2
        return next((n for n in self._roundings(index) if self._losses[n] <= limit), index)

    def _contenders(self) -> list[int]:
        """Picks ever longer and safer trials, since the shortest may have had luck."""
        contenders: list[int] = []
        numbers = -1
        for limit in (self._plan.small_loss, self._plan.small_loss / 2, self._plan.no_loss):
            longer = [i for i in self._within(limit) if self._trials[i].numbers > numbers]
            if longer:
                contenders.append(longer[0])
                numbers = self._trials[longer[0]].numbers
        return contenders

    def _finalists(self) -> list[int]:
        """Ends with the levelled winner, which acts as the winner does and so is sure to pass."""
        indices = dict.fromkeys([*map(self._rounded, self._contenders()), 1])
        sound = [index for index in indices if self._losses[index] < math.inf]
        return [index for index in sound if self._size(index) < self._size(0)]

    def _size(self, index: int) -> tuple[int, int]:
        return self._trials[index].numbers, len(self._trials[index].code)

    def _pairs(self, programs: int, now: float) -> int:
        """Divides what is left among the programs of the test, at the pace of the trials."""
        shortening = self._shortening
        episodes = float(self._plan.episodes - shortening.episodes)
        if self._plan.deadline is not None and now > shortening.began:
            per_second = shortening.episodes / (now - shortening.began)
            episodes = min(episodes, per_second * (self._plan.deadline - now))
        return min(max(int(episodes / programs), _MIN_PAIRS), _MAX_PAIRS)

    def _bounds(self) -> dict[int, float]:
        """Returns the most that each tested trial may lose against the winner."""
        bounds = {}
        for test in self._shortening.tests[1:]:
            if test.scores:
                pairs = list(zip(self._shortening.tests[0].scores, test.scores, strict=True))
                bounds[test.trial] = max(0.0, -paired_gain(pairs, self._sign, _CHANCE).low)
        return bounds

    def _shortest_within(self, limit: float) -> int | None:
        passed = [index for index, bound in self._bounds().items() if bound <= limit]
        return min(passed, key=self._size, default=None)
