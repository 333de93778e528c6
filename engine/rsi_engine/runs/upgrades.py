"""Makes a run in an older storage format look like one of today's, without rewriting it.

The reader upgrades every stored event, applies it, and then calls `fill_in`.
No other module asks which format a run has.

Stored runs depend on these internal names, which must keep their spelling:

- The class names and fields of events and commands, and of every record inside them, such as
  `Spec`, `TaskSpec`, `Observation` and `TuningChain`. To rename one in Python, use
  `field(name=...)`.
- The modules `rsi_sandbox.environments.blackjack` and `.bitcoin`, which are in environment ids.
- The keys in checkpoints, the labels passed to `state.rng`, and the DQN controller's features.

A program's fingerprint depends on the version of Python, so a run that is resumed under another
version may score a duplicate again.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.study_state import TrainingState

# Format 1's DQN had none of these options, and learned as it now does with these values.
_FIRST_DQN_SETTINGS = {"n_step": 1, "normalise": "none", "average_over": 0}


def upgraded_start(started: events.Started) -> events.Started:
    """Returns a run's first event with the settings that its format did not have yet."""
    study = started.study
    if study is None or study.kind != "train" or study.name != "dqn":
        return started
    missing = {k: v for k, v in _FIRST_DQN_SETTINGS.items() if k not in study.settings}
    return replace(started, study=replace(study, settings=study.settings | missing))


def upgraded(event: events.Event, state: RunState) -> events.Event:
    """Returns a later event as today's engine can use it. `state` has yet to apply it."""
    if isinstance(event, events.Written) and _has_values_by_place(event):
        return replace(event, operator_state=None)  # So tuning starts again, from this program.
    if isinstance(event, events.Tested) and event.outcome is None:
        return _with_outcome(event, state)
    return event


def fill_in(event: events.Event, state: RunState) -> None:
    """Adds to the state what an older engine left unsaid after `event`."""
    if state.engine.format > 1:
        return
    _settle_tie(event, state)
    if isinstance(event, events.Opened) and isinstance(state, SearchState):
        _assume_noise(state)


def has_usable_weights(path: Path) -> bool:
    """Says whether a run has stored weights, and not those of a DQN that chose operators."""
    return path.exists() and b'"margin"' in path.read_bytes()


def has_lost_weights(state: TrainingState) -> bool:
    """Says whether a training run ended in format 1, which kept its results but not its weights."""
    return state.engine.format == 1 and bool(state.results.conclusions)


class TrainingCheckpoint(NamedTuple):
    """Holds what a training run must know of its checkpoint before it loads the weights."""

    groups: int | None  # How many groups the seeds were shared among, if any weights are saved.
    logged_steps: int
    final_metrics: Any  # If there are any, they were saved in place of the weights.


def training_checkpoint(arrays: Mapping[str, Any], result: Any) -> TrainingCheckpoint:
    """Reads a checkpoint's arrays and its stage's result, of any format.

    Format 1 trained all seeds as one group, did not count logged steps, and ended with a result.
    """
    if not arrays:
        return TrainingCheckpoint(groups=None, logged_steps=0, final_metrics=result)
    groups = int(arrays.get("groups", 1))
    logged_steps = int(arrays.get("logged", 0))
    return TrainingCheckpoint(groups, logged_steps, final_metrics=None)


def _has_values_by_place(event: events.Written) -> bool:
    """Before runs had a space, a repository's `tune` stored `values` by where it found them."""
    return "values" in (event.operator_state or {})


def _with_outcome(test: events.Tested, state: RunState) -> events.Tested:
    """Before format 3, a verdict had no outcome, unit or findings, and nothing was refused."""
    is_wall_time = state.task.repository is not None and state.task.metric is None
    return replace(
        test, outcome="improved" if test.improved else "no-gain", unit="s" if is_wall_time else None
    )


def _settle_tie(event: events.Event, state: RunState) -> None:
    """Format 1 has no `Promoted` event. Its readers settled a tie themselves, by this rule."""
    tie = state.leaders.challenger
    if tie is None or tie.confirmation is not event:
        return
    best = state.leaders.history[-1]
    if (tie.confirmed_fitness, -tie.size) > (best.confirmed_fitness, -best.size):
        state.apply(events.Promoted(seq=event.seq, time=event.time, candidate=tie.id))


def _assume_noise(state: SearchState) -> None:
    """Format 1 has no `Calibrated` event. It took any task with held-out seeds to be noisy."""
    has_heldout_seeds = bool(state.spec.evaluation.heldout_seeds)
    state.is_assumed_noisy = has_heldout_seeds and not state.task.holds_out_data
