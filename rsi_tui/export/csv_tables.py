"""Lays out a run's candidates, scores, model calls and study results as tables for CSV files."""

from collections.abc import Sequence

from rsi_engine.analysis.json_output import confirmed_score
from rsi_engine.core import events
from rsi_engine.core.state import RunState
from rsi_engine.core.study_state import StudyResults, StudyState

Table = tuple[Sequence[str], list[Sequence[object]]]


def tables_of(state: RunState, replies: list[events.Replied]) -> dict[str, Table]:
    """Returns the header and the rows of each table, by the name of its file."""
    results = state.results if isinstance(state, StudyState) else StudyResults()
    points = [p for arms in results.curves.values() for curve in arms.values() for p in curve]
    progress = "id score proposals episodes model_calls seconds dollars"
    calls = "candidate topic purpose model input_tokens output_tokens dollars seconds prompt text"
    return {
        "candidates": _candidates(state),
        "scores": _scores(state),
        "progress": (progress.split(), [(c.id, c.score, *c.spent) for c in state.leaders.history]),
        "calls": _attribute_table(replies, calls),
        "results": _attribute_table(results.conclusions, "arm metric mean low high n published"),
        "claims": _attribute_table(results.claims, "text held evidence p"),
        "curves": _attribute_table(points, "chart arm axis x mean low high"),
    }


def _attribute_table(items: Sequence[object], fields: str) -> Table:
    return fields.split(), [[getattr(item, name) for name in fields.split()] for item in items]


def _candidates(state: RunState) -> Table:
    header = "id parents operator model group generation status score confirmed heldout"
    rows: list[Sequence[object]] = []
    for each in state.candidates.values():
        order, heldout = each.order, state.leaders.heldout.get(each.id)
        parents = " ".join(order.parents)
        origin = (parents, order.operator, order.model, order.group, order.generation)
        scores = (each.score, confirmed_score(state, each), heldout and heldout.score)
        notes = (each.repairs, each.name, each.description, each.error)
        rows.append((each.id, *origin, each.status, *scores, *notes))
    return [*header.split(), "repairs", "name", "description", "error"], rows


def _scores(state: RunState) -> Table:
    settings = state.spec.evaluation
    panels = (
        ("search", settings.seeds, [each.result for each in state.candidates.scored]),
        ("heldout", settings.heldout_seeds, state.leaders.heldout.values()),
    )
    return ("id", "panel", "seed", "score"), [
        (result.candidate, panel, state.task.name_of(seed), score)
        for panel, seeds, results in panels
        for result in results
        if result
        for seed, score in zip(seeds or (), result.scores, strict=False)
    ]
