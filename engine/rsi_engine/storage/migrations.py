"""Lets runs in older storage formats be read as they always were, without rewriting them."""

from rsi_engine.core import events
from rsi_engine.core.state import RunState


def implied_event(event: events.Event, state: RunState) -> events.Event | None:
    """Returns an event that today's engine would have logged after `event`, but an older did not.

    Format 1 has no `Promoted` event. Its readers settled a tie themselves, by this rule.
    """
    tie = state.leaders.challenger
    if state.engine.format > 1 or tie is None or tie.confirmation is not event:
        return None
    best = state.leaders.history[-1]
    if (tie.confirmed_fitness, -tie.size) > (best.confirmed_fitness, -best.size):
        return events.Promoted(seq=event.seq, time=event.time, candidate=tie.id)
    return None
