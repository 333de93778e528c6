"""Takes one candidate from the request for it to a score, a failure or a skip.

Each step looks only at the run's state and logs one event, so a resume just takes the next step.
"""

from collections.abc import Mapping

from rsi_engine.models.dispatcher import LLMDispatcher
from rsi_engine.proposing.operators.base import Operator
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.search.scoring import CandidateScorer
from rsi_engine.search.writing import CandidateWriter


class CandidatePipeline:
    """Has an operator write a candidate's code, scores it, and has it repaired if it fails."""

    def __init__(
        self,
        writer: EventWriter[SearchState],
        operators: Mapping[str, Operator],
        evaluator: Evaluator,
        llm: LLMDispatcher | None,
    ) -> None:
        self._writer = writer
        self._author = CandidateWriter(writer, operators, evaluator, llm)
        self._scorer = CandidateScorer(writer, operators, evaluator)

    async def run(self, candidate: Candidate) -> None:
        """Works on the candidate until it has ended."""
        while candidate.status == "pending":
            if candidate.problem:  # Its latest code, or the reply meant to hold it, was rejected.
                event = await self._author.repair(candidate, candidate.problem)
            elif candidate.code is None:
                event = await self._author.write(candidate)
            else:
                event = await self._scorer.score(candidate, candidate.code)
            self._writer.log(event)
