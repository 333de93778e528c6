"""The HTML report. Every value is escaped, and the page may run and fetch nothing."""

import base64
import heapq
from pathlib import Path

import jinja2

from rsi_engine.analysis import figures
from rsi_engine.core.candidates import Candidate, rank_key
from rsi_engine.core.state import RunState
from rsi_tui import findings, overview, text
from rsi_tui.diffs import diff_lines
from rsi_tui.narration import setting

_LEADERS, _BRANCHES = 20, 5
_LATEST_STEPS = 100


def page_of(state: RunState, status: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters |= {"score": text.score, "interval": findings.interval}
    drawn = figures.of_study(state) if state.study else figures.of_search(state)
    line = state.candidates.ancestry(state.best) if state.best else []
    if not state.study:
        drawn["family-tree"] = figures.family_tree(state)
    images = {name: base64.b64encode(figures.svg(figure)) for name, figure in drawn.items()}
    return environment.get_template("report.html").render(
        state=state,
        status=status,
        setting=" · ".join(setting(state)),
        work=overview.progress(state, is_live=False)[1],
        cost=overview.cost(state),
        cautions=state.warnings(),
        # Wrapped, so that they are not cut short as long lines of text are.
        images={name: _Data(image.decode()) for name, image in images.items()},
        leaders=heapq.nsmallest(_LEADERS, state.candidates.scored, key=rank_key),
        line=line[-_LATEST_STEPS:],
        steps_left_out=max(0, len(line) - _LATEST_STEPS),
        founder=line[0] if line else None,
        branches=lambda node: _branches(node, line),
        diff=diff_lines,
    )


class _Data(str):
    pass


def _branches(node: Candidate, line: list[Candidate]) -> tuple[list[Candidate], int]:
    """The best of its other children, and how many more there are."""
    trunk = set(line)
    others = [child for child in node.children if child not in trunk]
    return heapq.nsmallest(_BRANCHES, others, key=rank_key), max(0, len(others) - _BRANCHES)
