"""Checks that a search, a training run and a lab are each described in their own terms."""

import pytest

from rsi_engine.runs import events
from rsi_engine.runs.storage.reader import read_state
from rsi_tui.rendering.run_kinds import view_of
from support import stored


@pytest.mark.parametrize(
    ("name", "progress", "has_cost", "lists_failures"),
    [
        ("policy", "14/14 proposals", True, True),
        ("training", "4k/6k steps", False, True),
        ("codelab", "100%", False, False),
    ],
)
async def test_each_kind_has_its_own_progress_cost_and_activity(
    name, progress, has_cost, lists_failures
):
    state = await read_state(stored.unpack(name))
    view = view_of(state)
    assert view.progress(state.clock.updated)[1].endswith(progress)
    assert bool(view.cost()) == has_cost
    assert view.is_in_activity(events.Failed(candidate="c0", error="")) == lists_failures
