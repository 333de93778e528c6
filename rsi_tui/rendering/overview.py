"""Formats a run's progress and best score, and the table of all runs, as text."""

import time
from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.study_state import RETURN_CHARTS, TrainingState
from rsi_engine.runs.storage.run_index import Listed
from rsi_engine.util.amounts import amount
from rsi_tui.rendering import estimates, text
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.study_results import mean_of_seeds
from rsi_tui.rendering.text import Palette, one_line, table

_COLOURS = Palette()


def progress(state: RunState, *, is_live: bool) -> tuple[float | None, str]:
    """Returns the share of the run that is done, if known, and its work and time in words."""
    now = time.time() if is_live else state.clock.updated
    seconds = state.clock.seconds_at(now)
    share, work = view_of(state).progress(now)
    words = f"{work} · {text.duration(seconds)}"
    if is_live and share and share < 1 and (share > 0.02 or state.budget.minutes):
        words += f" · {text.duration(seconds / share - seconds)} left"
    return (None if share is None else min(share, 1.0)), words


def progress_bar(share: float | None, width: int, colours: Palette) -> Text:
    if share is None:
        return Text()
    done = round(share * width)
    return Text.assemble(("━" * done, colours.accent), ("─" * (width - done), colours.muted), " ")


def best_scores(state: RunState, colours: Palette) -> Text:
    """Shows a search's best score and its held-out score, or a training run's mean over seeds."""
    if isinstance(state, TrainingState):
        return _training_score(state, colours)
    best = state.best
    if best is None:
        return Text()
    line = Text.assemble(("best ", colours.muted))
    line.append(estimates.score_text(best, state), f"bold {colours.good}")
    if state.best_heldout:
        line.append("  held-out ", colours.muted)
        line.append(estimates.mean_text(state.best_heldout, state), "bold")
    return line


def _training_score(state: TrainingState, colours: Palette) -> Text:
    best_so_far = state.results.curves.get(RETURN_CHARTS[2], {}).get(state.study.name)
    if state.results.conclusions:
        name = "held-out"
        score = mean_of_seeds(state.results.conclusions[0])
    elif best_so_far:
        name = "best so far"
        score = amount(best_so_far[-1].mean, None, 3)
    else:
        return Text()
    label = f"mean {name} " if state.repeats > 1 else f"{name} "
    return Text.assemble((label, colours.muted), (score, "bold"))


def run_table(runs: Sequence[Listed]) -> Table:
    rows = table("Run", "Status", "Task", ">Best", ">Held-out", ">Proposals", ">Cost", ">Age")
    rows.columns[0].no_wrap = rows.columns[1].no_wrap = True
    for _, run in runs:
        known = (
            text.rough_score(run.score),
            text.rough_score(run.heldout),
            f"{run.proposals:,}",
            "?" if run.dollars is None else text.dollars(run.dollars),
            text.duration(time.time() - run.created),
        )
        cells = (one_line(run.id), _COLOURS.status(run.status), one_line(run.task))
        rows.add_row(*cells, *(known if run.created else ()))
    return rows
