"""Chooses the panes that each kind of run is shown in, and the actions that it does not offer."""

from typing import NamedTuple

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import StudyState, TrainingState
from rsi_engine.runs.state.tuned import has_only_trials
from rsi_engine.runs.storage.reader import RunReader
from rsi_tui.app.widgets.family_tree import FamilyTree
from rsi_tui.app.widgets.lab_tables import ArmTable, SeedTree
from rsi_tui.app.widgets.leaderboard import Leaderboard
from rsi_tui.app.widgets.learning_curve import LearningCurve
from rsi_tui.app.widgets.settings_table import SettingsTable
from rsi_tui.app.widgets.study_charts import StudyCharts
from rsi_tui.app.widgets.training_tables import MetricTable, SeedBoard
from rsi_tui.app.widgets.trial_board import TrialBoard


class Panes(NamedTuple):
    """Holds the three panes of the run screen that differ by the kind of run."""

    leaderboard: Leaderboard | ArmTable | SeedBoard
    tree: FamilyTree | SeedTree | SettingsTable | MetricTable
    curve: LearningCurve | StudyCharts


def panes_for(state: RunState) -> Panes:
    """Returns the panes that suit a run's job."""
    if isinstance(state, TrainingState):
        return Panes(SeedBoard(state), MetricTable(state), StudyCharts(state))
    if isinstance(state, StudyState):
        return Panes(ArmTable(state), SeedTree(state), StudyCharts(state))
    assert isinstance(state, SearchState)
    if has_only_trials(state):
        return Panes(TrialBoard(state), SettingsTable(state), LearningCurve(state))
    return Panes(Leaderboard(state), FamilyTree(state), LearningCurve(state))


def unavailable_actions(reader: RunReader) -> set[str]:
    """Names the actions that make no sense for this run, given its kind and its status."""
    state = reader.state
    actions = {"resume", "result"} if reader.is_live else {"stop", "pause", "budget", "hint"}
    if isinstance(state, StudyState) or state.task.change:
        actions |= {"budget", "hint", "group", "breed", "edit", "base", "change"}
        if reader.status == "finished" and not isinstance(state, TrainingState):
            actions.add("resume")
    if not state.spec.models.proposers:
        actions.add("hint")
    if state.spec.search == "elite":
        actions.add("group")
    return actions
