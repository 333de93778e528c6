"""Checks what the family tree and the activity stream fold, on runs that are made up of events."""

from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.app.widgets.activity import RecentEvents
from rsi_tui.app.widgets.family_rows import FamilyRows


def line_of(scores, chain=None):
    """Returns the state of a run in which each candidate is the child of the one before."""
    plan = make_plan("CartPole-v1", {})
    state = SearchState(events.Started(id="run", spec=plan.spec, task=plan.task))
    for number, score in enumerate(scores):
        id = f"c{number}"
        parents = (f"c{number - 1}",) if number else ()
        state.apply(events.Asked(candidate=id, operator="tune", parents=parents, chain=chain))
        state.apply(events.Written(candidate=id, code="pass"))
        state.apply(events.Scored(candidate=id, score=score, scores=(score,), fingerprint=id))
    return state


def drawn(layout, state):
    rows = layout.build(state.candidates.ancestry(state.best))
    return [row.prefix + (row.candidate.id if row.candidate else row.label) for row in rows]


def test_a_chain_is_one_step_of_the_staircase_and_says_that_it_dips():
    state = line_of([10, 4, 6, 20, 30, 40], chain="a")
    layout = FamilyRows(state)
    assert drawn(layout, state) == [
        "c0",
        "┗━▸ 3 steps of one tune chain, 10 → 20, with dips as it explores",
        "  ┗━c4",
        "    ┗━c5",
    ]
    layout.unfolded["from c1"] = 1
    assert drawn(layout, state)[1:4] == ["┗━c1", "  ┗━c2", "    ┗━c3"]


def test_a_deep_line_keeps_its_start_and_is_never_indented_far():
    state = line_of(range(400))
    layout = FamilyRows(state)
    rows = drawn(layout, state)
    assert rows[:3] == ["c0", "┗━▸ 394 earlier steps, 0 → 394", "  ┗━c395"] and len(rows) == 7
    layout.kept = state.candidates["c300"]
    assert "c300" in drawn(layout, state)
    layout.unfolded["earlier"] = 1
    rows = drawn(layout, state)
    assert len(rows) == 400 and max(map(len, rows)) == len("  " * 5 + "┗━c399")


def test_skipped_proposals_share_a_line_unless_a_model_was_paid_for_them():
    state = line_of([1])
    recent = RecentEvents()
    for number in range(1, 600):
        id = f"c{number}"
        model = "paid" if number == 300 else None
        state.apply(events.Asked(candidate=id, operator="mutate", parents=("c0",), model=model))
        state.apply(skipped := events.Skipped(candidate=id, reason="a duplicate"))
        recent.add(skipped, state)
    entries = [(entry.event.candidate, entry.skipped) for entry in recent.entries]
    assert entries == [("c300", 0), ("c599", 598)]
    assert drawn(FamilyRows(state), state) == ["c0", "└─▸ 599 skipped"]
