"""Tells which kind of run a log holds: a search, a verification, a training run or a lab."""

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import LabState, TrainingState
from rsi_engine.runs.state.verify_state import VerifyState


def new_state(started: events.Started) -> RunState:
    """Returns the state of a run that has logged only its first event."""
    if started.task.change:
        return VerifyState(started)
    if started.study is None:
        return SearchState(started)
    return {"train": TrainingState, "lab": LabState}[started.study.kind](started, started.study)
