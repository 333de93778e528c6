"""Picks the words that suit a run's job, so that a script's runs are never called episodes."""

from typing import NamedTuple

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.tuned import has_only_trials


class Terms(NamedTuple):
    """Holds a run's own nouns, each in the singular."""

    proposal: str  # One try at a better program.
    evaluation: str  # One program scored once.
    measure: str  # What the score is.


def terms_of(state: RunState) -> Terms:
    """Returns the words for a policy, a repository, a script being tuned or a one-file task."""
    task = state.task
    proposal = "trial" if has_only_trials(state) else "proposal"
    if task.kind == "policy":
        return Terms(proposal, "episode", task.metric or "return")
    if task.repository:
        return Terms(proposal, "run", task.metric or "time")
    return Terms(proposal, "evaluation", task.metric or "score")
