"""Gives a candidate its first score, unless its code is invalid or has been tried before."""

from collections.abc import Mapping

from msgspec.structs import replace

from rsi_engine.files import parsing
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.judging import early_stopping, leading, unmoved
from rsi_engine.judging.criteria.registry import screening_criteria
from rsi_engine.judging.first_scores import FirstScore, event_for, rejection
from rsi_engine.judging.racing import race
from rsi_engine.judging.screening import screen
from rsi_engine.proposing.operators.base import Operator
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_sandbox.jobs import ChangeJob
from rsi_sandbox.outcomes import Outcome


class CandidateScorer:
    """Scores one run's candidates on the search's seeds."""

    def __init__(
        self,
        writer: EventWriter[SearchState],
        operators: Mapping[str, Operator],
        evaluator: Evaluator,
    ) -> None:
        self._writer = writer
        self._state = writer.state
        self._operators = operators
        self._evaluator = evaluator
        self._criteria = screening_criteria(writer.state, evaluator.task)
        self._being_scored: dict[str, str] = {}  # Maps a fingerprint to its candidate's id.

    async def score(self, candidate: Candidate, code: str) -> FirstScore:
        """Returns the event that scores, rejects or skips the candidate's code."""
        try:
            fingerprint = self._checked_fingerprint(candidate, code)
        except InvalidProgram as error:
            return rejection(candidate.id, error)
        tried = self._state.candidates.fingerprints
        twin = tried.get(fingerprint) or self._being_scored.get(fingerprint)
        if twin and candidate.order.operator != TRIM:  # A trimmed winner needs a score of its own.
            return events.Skipped(candidate=candidate.id, reason=f"the same program as {twin}")
        self._being_scored[fingerprint] = candidate.id
        try:
            with self._writer.live.doing(candidate.id, "being scored"):
                outcome = await self._run(candidate, code)
                outcome = await leading.with_check(self._evaluator, candidate.id, outcome)
                event = event_for(self._evaluator, outcome, candidate.id, fingerprint)
                if outcome.observations[0].stopped_at:  # There is nothing whole to judge.
                    return event
                if isinstance(event, events.Scored) and self._criteria:
                    event = await screen(self._writer, self._evaluator, self._criteria, event)
                if isinstance(event, events.Scored):
                    unmoved.explain(self._writer, self._evaluator.task, event)
                    event = await self._evaluator.with_trace(candidate, event)
                    event = await leading.with_profile(self._evaluator, event)
            return event
        finally:
            del self._being_scored[fingerprint]

    async def _run(self, candidate: Candidate, code: str) -> Outcome:
        operator = self._operators.get(candidate.order.operator)
        if operator and operator.stops_if_behind_parent:
            return await race(self._evaluator, code, self._state.candidates.first_parent(candidate))
        is_trimmed = candidate.order.operator == TRIM
        seeds = self._state.search_seeds
        bars = early_stopping.bars_for(self._state, candidate)
        if bars:
            job = self._evaluator.task.job(code, seeds, "first", self._state)
            assert isinstance(job, ChangeJob)
            return await self._evaluator.do(replace(job, bars=bars, sign=self._state.task.sign))
        return await self._evaluator.score(code, seeds, "final" if is_trimmed else "first")

    def _checked_fingerprint(self, candidate: Candidate, code: str) -> str:
        """Returns the code's fingerprint. Raises `InvalidProgram` if it is not worth running."""
        task = self._evaluator.task
        candidates = self._state.candidates
        order = candidate.order
        limit = self._state.task.max_length
        if limit and len(code) > limit:
            raise InvalidProgram("invalid", f"the program is over {limit:,} characters long")
        if order.operator in self._operators and not order.model:  # A reply is checked when read.
            task.check_change(code, str(candidates.first_parent(candidate).code))
        fingerprint = task.fingerprint(code)
        if order.max_similarity is not None:
            for id in order.unlike:
                if parsing.similarity(code, str(candidates[id].code)) > order.max_similarity:
                    raise InvalidProgram("similar", f"too much like {id}")
        if candidates.fingerprints.get(fingerprint) == candidate.id:
            raise InvalidProgram("invalid", "the repair is the same program that failed before")
        return fingerprint
