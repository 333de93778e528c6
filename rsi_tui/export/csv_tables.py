"""Lays out a run's candidates, scores, model calls and study results as tables for CSV files."""

import collections
from collections.abc import Sequence

from rsi_engine.analysis.json_output import confirmed_score
from rsi_engine.analysis.parameters import setting_results
from rsi_engine.config.space import Value, spelt
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.study_state import BANDS, StudyResults, StudyState
from rsi_engine.runs.state.tuned import params_of, tuned_settings
from rsi_tui.rendering import text

Table = tuple[Sequence[str], list[Sequence[object]]]
_MAX_METRIC_COLUMNS = 200


def tables_of(state: RunState, replies: list[events.Replied]) -> dict[str, Table]:
    """Returns the header and the rows of each table, by the name of its file."""
    results = state.results if isinstance(state, StudyState) else StudyResults()
    points = [p for arms in results.curves.values() for curve in arms.values() for p in curve]
    progress = "id score proposals episodes model_calls seconds dollars"
    calls = "candidate topic purpose model input_tokens output_tokens dollars seconds prompt text"
    tables: dict[str, Table] = {
        "candidates": _candidates(state),
        "parameters": _parameters(state),
        "scores": _scores(state),
        "progress": (progress.split(), [(c.id, c.score, *c.spent) for c in state.leaders.history]),
        "calls": _attribute_table(replies, calls),
        "results": _with_band(results.conclusions, "arm metric mean low high n published"),
        "claims": _attribute_table(results.claims, "text held evidence p"),
        "curves": _with_band(points, "chart arm axis x mean low high"),
    }
    return tables | (_of_study(state, points) if isinstance(state, StudyState) else {})


def _of_study(state: StudyState, points: list[events.Observed]) -> dict[str, Table]:
    seeds = state.study.seeds
    by_seed: list[Sequence[object]] = [
        (point.chart, point.arm, point.axis, point.x, seed, value)
        for point in points
        if len(point.values) == len(seeds)
        for seed, value in zip(seeds, point.values, strict=True)
        if value is not None
    ]
    settings = state.study.settings.items()
    return {
        "seed_curves": (("chart", "arm", "axis", "x", "seed", "value"), by_seed),
        "settings": (("name", "value"), [(key, text.setting(value)) for key, value in settings]),
    }


def _with_band(items: Sequence[events.Observed | events.Concluded], fields: str) -> Table:
    """Adds a column that says what `low` and `high` are."""
    header, rows = _attribute_table(items, fields)
    return [*header, "band"], [
        [*row, BANDS[type(each)]] for row, each in zip(rows, items, strict=True)
    ]


def _attribute_table(items: Sequence[object], fields: str) -> Table:
    return fields.split(), [[getattr(item, name) for name in fields.split()] for item in items]


def _candidates(state: RunState) -> Table:
    header = "id parents operator model group generation status score confirmed heldout"
    rows: list[Sequence[object]] = []
    counts = collections.Counter(name for each in state.candidates.scored for name in each.metrics)
    metrics = [name for name, _ in counts.most_common(_MAX_METRIC_COLUMNS)]
    names = [setting.name for setting in tuned_settings(state)]
    for each in state.candidates.values():
        order = each.order
        heldout = state.leaders.heldout.get(each.id)
        parents = " ".join(order.parents)
        origin = (parents, order.operator, order.model, order.group, order.generation)
        scores = (each.score, confirmed_score(state, each), heldout and heldout.score)
        notes = (each.repairs, each.name, each.description, each.error)
        params = params_of(state, each)
        values = [_cell(params[name]) if name in params else None for name in names]
        measured = map(each.metrics.get, metrics)
        rows.append((each.id, *origin, each.status, *scores, *notes, *measured, *values))
    last = ["repairs", "name", "description", "error", *(f"metric.{name}" for name in metrics)]
    return [*header.split(), *last, *(f"param.{name}" for name in names)], rows


def _parameters(state: RunState) -> Table:
    return ("name", "file", "domain", "start", "best", "importance"), [
        (each.name, each.path, str(each.domain), _cell(each.start), _cell(best), importance)
        for each, best, importance in setting_results(state)
    ]


def _cell(value: Value) -> object:
    """Spells None out, since an empty cell is a setting that the candidate does not have."""
    return spelt(value) if value is None or isinstance(value, bool) else value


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
