"""Builds the result of any run, adding what all kinds share: warnings, cost and the last steps."""

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import StudyState, TrainingState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.base import Task
from rsi_tui.rendering import text
from rsi_tui.rendering.results.model import Result, Row, Section, Step
from rsi_tui.rendering.results.search import result_of_search
from rsi_tui.rendering.results.study import result_of_lab, result_of_training
from rsi_tui.rendering.run_kinds import view_of


def result_of(state: RunState, task: Task, folder: RunFolder, status: str) -> Result:
    """Returns the result of a run as it stands."""
    if isinstance(state, SearchState):
        result = result_of_search(state, task, folder, status)
    elif isinstance(state, TrainingState):
        result = result_of_training(state, folder, status)
    else:
        assert isinstance(state, StudyState)
        result = result_of_lab(state)
    warnings = [Row("! warning", warning, "warn") for warning in state.warnings()]
    if state.engine.trouble and status == "running":
        warnings.append(Row("! trouble", state.engine.trouble, "warn"))
    result.sections.append(Section("Warnings", warnings))
    result.sections = [each for each in result.sections if each.rows or each.table]
    result.files = [*_about_run(state, status), *result.files]
    result.steps += _last_steps(state, status)
    return result


def _about_run(state: RunState, status: str) -> list[Row]:
    view = view_of(state)
    stopped = state.engine.stopped
    reason = f": {stopped.reason}" if stopped and status == "finished" else ""
    work = [view.work_done(), text.duration(state.clock.seconds), view.cost()]
    return [
        Row("Run", f"{state.id}, {status}{reason}"),
        Row("Work", " · ".join(filter(None, work))),
    ]


def _last_steps(state: RunState, status: str) -> list[Step]:
    if status == "running":
        return [Step("Watch the run", None, "resume")]
    if status != "finished":
        return [Step("Go on from where it stopped", "resume", "resume")]
    if state.task.change:
        return []
    return [Step("Export a report, tables and programs", "export", "export")]
