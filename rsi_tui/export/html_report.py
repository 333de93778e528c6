"""Renders a run as one HTML page. Every value is escaped, and the page runs and fetches nothing."""

import base64
import functools
import heapq
from pathlib import Path
from typing import Any

import jinja2

from rsi_engine.analysis import figures
from rsi_engine.analysis.parameters import setting_results
from rsi_engine.config.space import spelt
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate, score_key
from rsi_engine.runs.state.study_state import LabState, StudyState
from rsi_engine.runs.state.tuned import has_only_trials, params_of
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_tui.rendering import estimates, overview, study_results, text
from rsi_tui.rendering.candidates import diff_lines
from rsi_tui.rendering.results.building import result_of
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.settings import by_importance
from rsi_tui.rendering.terms import terms_of

_MAX_LEADERS = 20
_MAX_BRANCHES = 5
_MAX_ANCESTORS = 100
_MAX_METRICS = 12


class _Base64(str):
    """Marks the data of an image, which must not be cut short as long lines of text are."""


def render_report(state: RunState, folder: RunFolder, status: str) -> str:
    """Returns the page, which opens with the same result as the app shows."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "score": text.rough_score,
        "search_score": functools.partial(estimates.score_text, state=state),
        "mean": functools.partial(estimates.mean_text, state=state),
        "mean_of_seeds": study_results.mean_of_seeds,
        "interval": study_results.interval,
        "setting": text.setting,
        "spelt": spelt,
    }
    if isinstance(state, StudyState):
        template = "lab.html" if isinstance(state, LabState) else "study.html"
        drawn = figures.of_study(state)
    else:
        template = "search.html"
        drawn = figures.of_search(state)
        if not has_only_trials(state):
            drawn["family-tree"] = figures.family_tree(state)
    task = task_of(state.task, folder.read_task_file)
    ancestry = state.candidates.ancestry(state.best) if state.best else []
    return environment.get_template(template).render(
        state=state,
        status=status,
        view=view_of(state),
        result=result_of(state, task, folder, status),
        terms=terms_of(state),
        progress=overview.progress(state, is_live=False)[1],
        images=_encoded(drawn),
        setting_images=_encoded(figures.of_settings(state)),
        setting_results=by_importance(setting_results(state)),
        has_only_trials=has_only_trials(state),
        params_of=functools.partial(params_of, state),
        metrics=list(state.best.metrics)[:_MAX_METRICS] if state.best else [],
        leaders=state.leaders.ranking()[:_MAX_LEADERS],
        ancestry=ancestry,
        max_ancestors=_MAX_ANCESTORS,
        branches=lambda parent: _branches(parent, set(ancestry)),
        diff=functools.partial(diff_lines, task),
    )


def _encoded(drawn: dict[str, Any]) -> dict[str, _Base64]:
    return {
        name: _Base64(base64.b64encode(figures.svg(figure)).decode())
        for name, figure in drawn.items()
    }


def _branches(parent: Candidate, ancestry: set[Candidate]) -> tuple[list[Candidate], int]:
    """Returns the best children that are not the winner's ancestors, and how many others remain."""
    others = [child for child in parent.children if child not in ancestry]
    best = heapq.nsmallest(_MAX_BRANCHES, others, key=score_key)
    return best, len(others) - len(best)
