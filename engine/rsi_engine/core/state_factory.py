"""Tells which kind of run a log holds: a search, a training run or a lab."""

from rsi_engine.core import events
from rsi_engine.core.search_state import SearchState
from rsi_engine.core.state import RunState
from rsi_engine.core.study_state import LabState, TrainingState


def new_state(started: events.Started) -> RunState:
    """Returns the state of a run that has logged only its first event."""
    if started.study is None:
        return SearchState(started)
    return {"train": TrainingState, "lab": LabState}[started.study.kind](started, started.study)
