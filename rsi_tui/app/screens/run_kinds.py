"""Chooses the panes that each kind of run is shown in, and the actions that it does not offer."""

from typing import NamedTuple

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import StudyState
from rsi_engine.runs.state.tuned import has_only_trials
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.family_tree import FamilyTree
from rsi_tui.app.widgets.leaderboard import Leaderboard
from rsi_tui.app.widgets.learning_curve import LearningCurve
from rsi_tui.app.widgets.settings_table import SettingsTable
from rsi_tui.app.widgets.study_panes import ArmTable, SeedTree, StudyCharts
from rsi_tui.app.widgets.trial_board import TrialBoard


class Panes(NamedTuple):
    """Holds the three panes of the run screen that differ by the kind of run."""

    leaderboard: Leaderboard | ArmTable
    tree: FamilyTree | SeedTree | SettingsTable
    curve: LearningCurve | StudyCharts


def panes_for(state: RunState) -> Panes:
    if isinstance(state, StudyState):
        return Panes(ArmTable(state), SeedTree(state), StudyCharts(state))
    assert isinstance(state, SearchState)
    if has_only_trials(state):
        return Panes(TrialBoard(state), SettingsTable(state), LearningCurve(state))
    return Panes(Leaderboard(state), FamilyTree(state), LearningCurve(state))


def unavailable_actions(reader: RunReader) -> set[str]:
    """Names the actions that make no sense for this run, given its kind and its status."""
    actions = {"resume", "result"} if reader.is_live else {"stop", "pause", "budget", "hint"}
    if isinstance(reader.state, StudyState):
        actions |= {"budget", "hint", "group", "breed", "edit", "base", "result", "change"}
        return actions | {"resume"} if reader.status == "finished" else actions
    if reader.state.task.change:
        actions |= {"budget", "hint", "group", "breed", "edit", "base", "change"}
        return actions | {"resume"} if reader.status == "finished" else actions
    if not reader.state.spec.models.proposers:
        actions.add("hint")
    return actions | {"group"} if reader.state.spec.search == "elite" else actions
