"""Does the engine's work for `rsi-tui verify`: opens the sandbox, and has the change judged."""

from rsi_engine.judging.first_scores import score_start
from rsi_engine.judging.verifying import verify
from rsi_engine.launching.opening import open_task
from rsi_engine.runs import events
from rsi_engine.runs.command_handler import CommandHandler
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.scoring.fault_checks import CheckedSandbox


class VerifyRun:
    """Judges one change in the engine's process."""

    def tell(self, event: events.Event, state: RunState) -> None:
        """Does nothing: the run's state holds all that the judge needs."""

    async def work(self, writer: EventWriter[SearchState], handler: CommandHandler) -> str:
        """Works until there is a verdict, and returns why the run is finished."""
        async with open_task(writer) as (sandbox, task):
            evaluator = Evaluator(CheckedSandbox(sandbox, writer, task), writer.state, task)
            await score_start(writer, evaluator, sandbox.environment)
            await verify(writer, evaluator)
        return "the change is judged"
