"""Builds the result of a search, or of judging one change."""

import math

from rsi_engine.analysis.parameters import setting_results
from rsi_engine.analysis.standing import late_rise
from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.runs.state.candidates import START, TRIM, Candidate
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.state.verify_state import CHANGE
from rsi_engine.runs.storage.report import REPORT, has_report
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.base import Task
from rsi_engine.util.amounts import measured
from rsi_engine.util.errors import RunError
from rsi_tui.rendering import estimates, policy_result, text
from rsi_tui.rendering.candidates import diff_lines
from rsi_tui.rendering.results import verdict
from rsi_tui.rendering.results.model import Listing, Result, Row, Section, Step
from rsi_tui.rendering.settings import settings_table
from rsi_tui.rendering.terms import terms_of

_MAX_METRICS = 3
_AFTER_VERIFY = {
    "improved": Step("Open a pull request, with report.md as its text", "copy"),
    "no-gain": Step("Look for a larger gain, or test for longer with verify --confirm N"),
    "refused": Step("Mend what the failed finding shows, and verify it again"),
}


def result_of_search(state: SearchState, task: Task, folder: RunFolder, status: str) -> Result:
    """Returns the verdict, its evidence, the winner's change and what to do next."""
    result = verdict.opening(state, is_live=status == "running")
    result.sections.append(_heldout(state))
    result.sections.append(Section("Notes", _notes(state, status)))
    settings = setting_results(state) if state.best else []
    if settings:
        result.sections.insert(0, Section("", [], settings_table(settings)))
    result.listing = _listing(state, task)
    result.files = _files(state, folder)
    if status == "finished":
        result.steps = _steps(state)
    return result


def can_apply(state: SearchState) -> bool:
    """Says whether a run has shown a gain, and knows which of the user's files to change."""
    task = state.task
    has_place = (task.repository or task.program_path) and not task.change
    return bool(state.verdict and state.verdict.improved and has_place)


def _heldout(state: SearchState) -> Section:
    """Lists every score that was taken on the held-out data, so that they can be compared."""
    best = state.best_heldout
    if best is None:
        return Section("Held-out", [])
    score = estimates.mean_text(best, state)
    notes = [best.error] if best.error else []
    if state.shortening:
        notes.append(text.counted(state.shortening.plan.numbers, "number"))
    metrics = list(best.metrics.items())[:_MAX_METRICS]
    notes += [f"{name} {value:.4g}" for name, value in metrics if name != state.task.metric]
    name = "Change" if state.task.change else "Best"
    rows = [Row(name, f"{score} ({', '.join(notes)})" if notes else score)]
    rows += _short_programs(state, estimates.spread_margin(best.scores))
    start = state.leaders.heldout.get(START)
    if start and start is not best:
        rows.append(Row("Start", estimates.mean_text(start, state)))
    if state.baselines:
        scores = policy_result.baseline_scores(state.baselines)
        rows += [Row(name, score) for name, score in scores.items()]
    return Section(f"Held-out {terms_of(state).measure}, on {_heldout_data(state)}", rows)


def _heldout_data(state: SearchState) -> str:
    if state.task.holds_out_data or state.task.has_holdout:
        return "data that the search never saw"
    count = len(state.spec.evaluation.heldout_seeds or ())
    noun = "instance" if state.task.instances else "seed"
    return f"{text.counted(count, noun)} that the search never saw"


def _short_programs(state: SearchState, margin: float | None) -> list[Row]:
    rows = []
    for offer in state.offers:
        score = "fails" if offer.heldout is None else measured(offer.heldout, margin)
        note = offer.error or policy_result.loss_in_words(offer)
        size = text.counted(offer.numbers, "number")
        rows.append(Row(offer.name.capitalize(), f"{score} ({size}, {note})"))
    return rows


def _notes(state: SearchState, status: str) -> list[Row]:
    rows = [Row("! note", caution, "warn") for caution in policy_result.cautions(state)]
    no_offer = policy_result.why_no_offer(state)
    if no_offer and status == "finished":
        rows.append(Row("· note", no_offer, "muted"))
    best = state.best
    if best and best.order.operator == TRIM and state.confirmation:
        whole = state.candidates.first_parent(best).id
        trials = (each for each in state.confirmation.ablations if each.candidate == whole)
        places = ", ".join(each.place for each in trials if not each.needed)
        words = f"The gain does not need the changes at {places}. programs/{whole}.patch has them."
        rows.append(Row("· trimmed", words, "muted"))
    return rows


def _listing(state: SearchState, task: Task) -> Listing | None:
    """Returns the change against the start, or else a policy, whose start holds only zeros."""
    if state.offers:
        offer = state.offers[-1]
        return Listing(f"{offer.name}.py", offer.code.splitlines(), is_diff=False)
    shown = _shown(state)
    if shown is None or shown.id == START or shown.code is None:
        return None
    if state.is_policy and state.task.program is None:
        return Listing("best.py", shown.code.splitlines(), is_diff=False)
    try:
        lines = diff_lines(task, state.candidates[START], shown)
    except (RunError, InvalidProgram) as error:
        return Listing("The change cannot be shown", [str(error)], is_diff=False)
    title = "The change" if shown is state.best or state.task.change else f"{shown.id}, as refused"
    return Listing(title, lines, is_diff=True) if lines else None


def _shown(state: SearchState) -> Candidate | None:
    """Returns the candidate that the verdict is about."""
    if state.task.change:
        return state.candidates.get(CHANGE)
    test = state.confirmation.verdict if state.confirmation else None
    if test and test.refused:
        return state.candidates[test.refused]
    return state.best


def _files(state: SearchState, folder: RunFolder) -> list[Row]:
    rows = []
    if state.task.change:
        rows.append(Row("Change", state.task.change.title))
    elif state.best:
        path = text.short_path(folder.best_program(state.task.suffix))
        rows.append(Row("Patch" if state.task.repository else "Program", path))
    for offer in state.offers:
        rows.append(Row(offer.name.capitalize(), text.short_path(folder.short_program(offer.name))))
    if has_report(state) and (folder.path / REPORT).exists():
        rows.append(Row("Report", text.short_path(folder.path / REPORT)))
    return rows


def _steps(state: SearchState) -> list[Step]:
    if state.task.change:
        return [_AFTER_VERIFY[state.verdict.outcome]] if state.verdict else []
    steps = []
    has_improved = bool(state.verdict and state.verdict.improved)
    if can_apply(state):
        steps.append(Step("Apply the change to your files", "apply", "apply"))
    if late_rise(state) or not has_improved:
        steps.append(Step("Search further", "resume", "resume", _more_budget(state)))
    if state.is_policy and state.best:
        steps.append(Step("Watch it play", "view", "replay"))
    return steps


def _more_budget(state: SearchState) -> str:
    """Returns the flags that give a run as much again as it first had."""
    budget = state.spec.budget
    if budget.minutes:
        flags = f"--minutes {math.ceil(budget.minutes)}"
    elif budget.episodes:
        flags = f"--episodes {budget.episodes}"
    else:
        flags = f"--proposals {max(budget.proposals or state.proposals, 1)}"
    return f"{flags} --dollars {budget.dollars:g}" if budget.dollars else flags
