"""Does the engine's work for a search: opens the sandbox and the models, and runs the loop."""

import pkgutil
from typing import Any

from rsi_engine.judging.first_scores import score_start
from rsi_engine.launching.opening import open_task
from rsi_engine.models.calls import close_abandoned_calls
from rsi_engine.models.dispatcher import open_dispatcher
from rsi_engine.models.transport.providers import unknown_price
from rsi_engine.proposing.prompts.builder import Prompts
from rsi_engine.runs import events
from rsi_engine.runs.command_handler import CommandHandler
from rsi_engine.runs.commands import Change, Command
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.scoring.evaluator import Evaluator
from rsi_engine.scoring.fault_checks import CheckedSandbox
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.search.loop import Loop
from rsi_engine.search.strategy import Strategy


class SearchRun:
    """Runs a search in the engine's process."""

    def __init__(self, folder: RunFolder, started: events.Started, logged: list[Command]) -> None:
        # The controller in force must hear all of the log, so it is looked up before the replay.
        every = [*logged, *(command for _, command in inbox.waiting(folder))]
        specs = [started.spec, *(each.spec for each in every if isinstance(each, Change))]
        controller = pkgutil.resolve_name(CONTROLLERS[specs[-1].controller]).for_run(folder)
        self._strategy = Strategy(started, controller)

    def tell(self, event: events.Event, state: Any) -> None:
        """Passes a new or a replayed event to the search, the controller and the operators."""
        self._strategy.tell(event, state)

    async def work(self, writer: EventWriter[SearchState], handler: CommandHandler) -> str:
        """Searches until the run is finished, and returns the reason why it is."""
        state = writer.state
        async with open_task(writer) as (sandbox, task):
            close_abandoned_calls(writer)
            variables = task.describe(sandbox.environment) | {"sandbox": sandbox.report}
            async with open_dispatcher(writer, Prompts(writer.folder, state, variables)) as llm:
                checked = CheckedSandbox(sandbox, writer, task)
                evaluator = Evaluator(checked, state, task)
                loop = Loop(
                    writer, self._strategy, sandbox, llm, handler, evaluator, sandbox.environment
                )
                if state.best:
                    await checked.check_on_resume()
                await score_start(writer, evaluator, sandbox.environment)
                await writer.commit()
                reason = await loop.run()
        if state.cannot_count_dollars:  # Raised only now, so that what was paid for is scored.
            raise unknown_price(state.usage.unpriced_models)
        return reason
