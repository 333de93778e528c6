"""Carries out the steps of judging. Each one ends by logging an event."""

from rsi_engine.judging import inspecting, remeasuring, trimming
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator

Work = inspecting.DueInspection | remeasuring.Measurement | trimming.Trial
"""Is a step that needs the sandbox. Any other is just an event to log."""
Step = events.Event | Work


async def take(writer: EventWriter[SearchState], evaluator: Evaluator, step: Step) -> None:
    """Does one step."""
    match step:
        case inspecting.DueInspection():
            await inspecting.inspect(writer, evaluator, step)
        case remeasuring.Measurement():
            await remeasuring.measure(writer, evaluator, step)
        case trimming.Trial():
            await trimming.run_trial(writer, evaluator, step)
        case _:
            writer.log(step)
