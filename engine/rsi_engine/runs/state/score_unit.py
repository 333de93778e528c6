"""Tells the unit of a run's score from the starting program's first result."""

from rsi_engine.config.task import TaskSpec
from rsi_engine.runs import events
from rsi_sandbox.worker.commands import units


def unit_of_score(task: TaskSpec, start: events.Scored) -> str | None:
    """Returns the unit of a repository's score, if the start shows a time, a rate or a size."""
    if not task.repository:
        return None
    unit = word_after_metric(task, start) if task.metric else "s"
    return unit if unit and units.quantity(unit) else None


def word_after_metric(task: TaskSpec, start: events.Scored) -> str | None:
    """Returns what the start printed after its metric's value, which may be a unit."""
    if task.metric and start.observations:
        return start.observations[0].units.get(task.metric, "")
    return None
