"""Makes a winning patch as small as it can be, by dropping each hunk that its gain does not need.

The judge compares the winner with itself less one hunk. Hunks that depend on each other count as
one. If any can go, a new candidate without them is scored, and takes the winner's place in the
final test.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rsi_engine.files.hunk_groups import line_groups, linked_groups
from rsi_engine.files.patches import Hunk
from rsi_engine.judging.criteria.base import Inspection
from rsi_engine.judging.criteria.calls import KnownCalls
from rsi_engine.judging.criteria.check import Check
from rsi_engine.judging.criteria.kept_gain import MAX_PAIRS, KeptGain
from rsi_engine.judging.criteria.style import Style
from rsi_engine.judging.inspecting import DueInspection, result_of
from rsi_engine.judging.judge import judge
from rsi_engine.judging.rounds import fails_on_start_too
from rsi_engine.judging.sides import Side, side_of
from rsi_engine.runs import events
from rsi_engine.runs.findings import first_failure
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.stats import bounded

_MAX_TRIALS = 40
_PLACES_NAMED = 5
_SPARE_SEEDS = 10  # They replace seeds on which the start fails too.


class Trial(NamedTuple):
    """Says which hunk of the winner to try leaving out."""

    winner: Candidate
    hunk: int


def next_step(state: SearchState) -> Trial | events.Asked | events.Picked | events.Noticed | None:
    """Returns the next step in trimming the picked winner, or None if it is ready to be tested."""
    winner = state.leaders.winner
    confirmation = state.confirmation
    assert winner and confirmation
    if not state.task.repository or winner.order.operator == TRIM or _gain(state, winner) <= 0:
        return None
    trimmed = confirmation.trimmed.get(winner.id)
    if trimmed:
        is_sound = trimmed.result and not trimmed.flaw
        return events.Picked(candidate=trimmed.id) if is_sound else None
    trials = [each for each in confirmation.ablations if each.candidate == winner.id]
    count = len(_groups(state, winner))
    dropped = sum(not each.needed for each in trials)
    hunk = _next_hunk(trials, count) if count - dropped > 1 else None
    if hunk is not None:
        if len(trials) < _MAX_TRIALS and _has_room(state):
            return Trial(winner, hunk)
        untried = count - len({trial.hunk for trial in trials})
        text = f"The patch may hold needless changes: {untried} of its hunks were not tried."
        if untried and text not in state.engine.warnings:
            return events.Noticed(text=text, level="warning")
    if not dropped:
        return None
    return events.Asked(candidate=f"c{len(state.candidates)}", operator=TRIM, parents=(winner.id,))


def needed_hunks(state: SearchState, winner: Candidate, without: int = -1) -> list[Hunk]:
    """Returns the winner's hunks, less those that trials have dropped and the group `without`."""
    ablations = state.confirmation.ablations if state.confirmation else []
    dropped = {each.hunk for each in ablations if each.candidate == winner.id and not each.needed}
    groups = enumerate(_groups(state, winner))
    return [hunk for n, group in groups if n not in dropped and n != without for hunk in group]


async def run_trial(writer: EventWriter[SearchState], evaluator: Evaluator, trial: Trial) -> None:
    """Scores the winner without one group of hunks, and logs whether its gain needs them."""
    state = writer.state
    task = evaluator.task
    winner = trial.winner
    assert isinstance(task, RepositoryTask)
    hunks = needed_hunks(state, winner, without=trial.hunk)
    comparison = _Comparison(evaluator, winner, task.file_set("").with_only(hunks).code)
    with writer.live.doing(winner.id, "being scored without one of its changes"):
        needed = await comparison.shows_loss()
    group = _groups(state, winner)[trial.hunk]
    result = events.Ablated(
        candidate=winner.id,
        hunk=trial.hunk,
        place=", ".join(f"{hunk.path}:{hunk.start + 1}" for hunk in group[:_PLACES_NAMED]),
        needed=needed,
        error=comparison.error,
        episodes=comparison.episodes,
        steps=comparison.episodes,
    )
    writer.log(result)


class _Comparison:
    """Scores the winner and a smaller patch for as long as the judge asks for more."""

    def __init__(self, evaluator: Evaluator, winner: Candidate, smaller: str) -> None:
        state = evaluator.state
        assert state.confirmation
        self._evaluator = evaluator
        self._winner = winner
        self._whole = side_of(state, winner)
        self._smaller = Side(code=smaller)
        self._criteria = [
            KeptGain(state, evaluator.task, _gain(state, winner), winner.estimate),
            *Style.for_run(state, evaluator.task),
            KnownCalls(state, evaluator.task),
            Check(state, evaluator.task),  # It may be slow, so it comes last.
        ]
        rng = state.rng("trim", len(state.evidence.rounds), len(state.confirmation.ablations))
        self._seeds = state.draw_seeds(rng, MAX_PAIRS + _SPARE_SEEDS)
        self.episodes = 0
        self.error: str | None = None

    async def shows_loss(self) -> bool:
        while not self._whole.failure:
            findings = judge(self._whole, self._smaller, self._criteria)
            if isinstance(findings, list):
                failure = first_failure(findings)
                if failure and failure.criterion in (Check.name, Style.name):
                    self.error = failure.detail
                return failure is not None
            if isinstance(findings, Inspection):
                result = await result_of(self._evaluator, DueInspection(self._winner, findings))
                inspections = {**self._smaller.inspections, findings.topic: result}
                self._smaller = replace(self._smaller, inspections=inspections)
            else:
                await self._score_more()
        return True

    async def _score_more(self) -> None:
        state = self._evaluator.state
        if not state.has_shown_noise:
            self._smaller = await self._scored(self._smaller, state.search_seeds)
            return
        seeds = [self._seeds.pop(0)]
        before = self._whole, self._smaller
        # They take turns to go first, so that a machine that warms up favours neither.
        is_whole_first = len(self._smaller.tested) % 2
        if is_whole_first:
            self._whole = await self._scored(self._whole, seeds)
        self._smaller = await self._scored(self._smaller, seeds)
        if not is_whole_first:
            self._whole = await self._scored(self._whole, seeds)
        has_spare = len(self._seeds) >= MAX_PAIRS
        if self.error and has_spare and await fails_on_start_too(self._evaluator, seeds[0]):
            self._whole, self._smaller = before
            self.error = None

    async def _scored(self, side: Side, seeds: Sequence[int]) -> Side:
        if self.error:
            return side
        outcome = await self._evaluator.score(side.code, seeds)
        self.episodes += outcome.episodes
        self.error = outcome.failure.message if outcome.failure else None
        tested = side.tested + outcome.observations
        return replace(side, tested=tested, failure=self.error, is_unchecked=outcome.is_unchecked)


def _groups(state: SearchState, winner: Candidate) -> list[list[Hunk]]:
    """Returns the parts of a patch that can be left out. A tuned setting needs no neighbour."""
    line = state.candidates.ancestry(winner)[1:]
    if winner.params and all(each.order.operator == "tune" for each in line):
        return line_groups(str(winner.code))
    return linked_groups(str(winner.code))


def _gain(state: SearchState, winner: Candidate) -> float:
    return bounded(winner.estimate) - bounded(state.candidates[START].estimate)


def _next_hunk(trials: list[events.Ablated], count: int) -> int | None:
    """Goes from the last hunk to the first, since a use tends to come after its definition."""
    tried = [trial.hunk for trial in trials]
    untried = [number for number in range(count) if number not in tried]
    if untried:
        return untried[-1]
    for place, trial in enumerate(trials):  # Its user may have been dropped since it failed.
        has_chance = trial.error and not all(later.needed for later in trials[place:])
        if has_chance and tried.count(trial.hunk) == 1:
            return trial.hunk
    return None


def _has_room(state: SearchState) -> bool:
    """Says whether the budget covers another trial, the trimmed patch's score and the test."""
    assert state.confirmation
    plan = state.confirmation.plan
    used = state.used(time.time())
    seeds = len(state.search_seeds)
    needed = 2 * seeds
    if state.has_shown_noise:
        needed = 2 * MAX_PAIRS + seeds + 2 * state.planned_pairs()
    if state.budget.episodes and used.episodes + needed > state.budget.episodes:
        return False
    seconds = needed * state.seconds_per_evaluation()
    return plan.deadline is None or 60 * used.minutes + seconds <= plan.deadline
