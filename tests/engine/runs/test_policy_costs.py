"""Checks what a policy's search leaves for the work that follows it."""

from rsi_engine.config.budget import Used
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.state.confirmation import Reserve
from rsi_engine.runs.state.search_state import SearchState

SECONDS_PER_STEP = 1e-4


def test_baselines_are_expected_to_last_as_long_as_the_leader_though_the_start_falls_at_once():
    plan = make_plan("CartPole-v1", {"minutes": 15})
    state = SearchState(events.Started(id="run", spec=plan.spec, task=plan.task))
    for id, length, tuning_steps in (("c0", 100, 0), ("c1", 1600, 2_000_000)):
        tuning = {"steps": tuning_steps, "seconds": tuning_steps * SECONDS_PER_STEP}
        scoring = {"steps": 32 * length, "seconds": 32 * length * SECONDS_PER_STEP}
        scores = {"score": length, "scores": (length,) * 32}
        state.apply(events.Asked(candidate=id, operator="tune"))
        state.apply(events.Written(candidate=id, code="pass", **tuning))
        state.apply(events.Scored(candidate=id, fingerprint=id, **scores, **scoring))
    constants = state.costs.episodes_for_constants()
    assert 1600 * constants < 0.06 * 2_000_000
    kept = state.costs.reserve(Used(0, 0, 0, 0), Reserve(0, 0), is_searching=False)
    assert 60 * kept.minutes >= (constants + 3 * 100) * 1600 * SECONDS_PER_STEP
