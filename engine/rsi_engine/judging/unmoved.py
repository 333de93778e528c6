"""Says why an edit to a repository has left its score exactly where it was, if that can be told."""

from pathlib import PurePosixPath

from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.writer import EventWriter
from rsi_engine.tasks.base import Task
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.words import some


def explain(writer: EventWriter[SearchState], task: Task, scored: events.Scored) -> None:
    """Warns, once for each cause, if a first score is the start's and the edit may not have run."""
    state = writer.state
    start = state.candidates[START].result
    if not (isinstance(task, RepositoryTask) and state.protected and start):
        return
    if scored.scores != start.scores or scored.fingerprint == start.fingerprint:
        return
    trace = state.protected.trace
    changed = sorted(task.file_set(str(state.candidates[scored.candidate].code)).changed)
    ignored = set(task.repository.ignored)
    is_python = all(path.endswith(".py") for path in changed)
    if is_python and trace.loaded and trace.loaded.keys().isdisjoint(changed):
        cause = f"the command never loads {some(changed)}"
    elif set(changed).isdisjoint(trace.called):
        read = [path for path in trace.opened if _is_ignored(path, ignored)]
        saved = [path for path in read if path not in task.repository.caches]
        if not saved:
            return
        cause = (
            f"the command reads {some(saved)}, which git ignores. If your code made that, "
            "it is stale: make it with --setup"
        )
    else:
        return
    writer.warn(f"An edit left the score exactly as it was: {cause}.")


def _is_ignored(path: str, ignored: set[str]) -> bool:
    return not ignored.isdisjoint([path, *map(str, PurePosixPath(path).parents)])
