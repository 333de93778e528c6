"""Has the sandbox do a job that a criterion has asked for, and logs the result."""

from typing import NamedTuple

from msgspec.structs import replace

from rsi_engine.judging.criteria.base import Inspection
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.util import keys
from rsi_sandbox.call_protocol import CallsReport
from rsi_sandbox.outcomes import StyleReport
from rsi_sandbox.worker.comparing.counterexamples import readable


class DueInspection(NamedTuple):
    """Says which candidate an inspection is of."""

    candidate: Candidate
    inspection: Inspection


async def inspect(
    writer: EventWriter[SearchState], evaluator: Evaluator, due: DueInspection
) -> None:
    """Does an inspection, whose result the judge then finds in the candidate's `inspections`."""
    with writer.live.doing(due.candidate.id, due.inspection.stage):
        writer.log(await result_of(evaluator, due))


async def result_of(evaluator: Evaluator, due: DueInspection) -> events.Inspected:
    """Does an inspection, and returns its result without logging it."""
    outcome = await evaluator.do(due.inspection.job)
    failure = outcome.failure
    return events.Inspected(
        candidate=due.candidate.id,
        topic=due.inspection.topic,
        error=failure.message if failure else None,
        detail=failure.detail if failure else "",
        calls=outcome.calls and _without_keys(outcome.calls),
        outputs=outcome.outputs,
        trace=outcome.trace,
        style=outcome.style and _without_texts(outcome.style),
    )


def _without_texts(report: StyleReport) -> StyleReport:
    return replace(report, formatted=dict.fromkeys(report.formatted, ""))


def _without_keys(report: CallsReport) -> CallsReport:
    """Drops a counterexample's packed call if it holds a key. A search can find it again."""
    found = report.counterexample
    if found is None:
        return report
    text = readable(found.data)
    if keys.masked(text) == text:
        return report
    return replace(report, counterexample=replace(found, data=b""))
