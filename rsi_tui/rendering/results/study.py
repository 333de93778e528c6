"""Builds the result of a training run or of a lab."""

import statistics

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import RETURN_CHARTS, StudyState, TrainingState
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.amounts import measured
from rsi_tui.rendering import estimates, study_results, text
from rsi_tui.rendering.results.model import Interval, Result, Row, Section, Step


def result_of_training(state: TrainingState, folder: RunFolder, status: str) -> Result:
    """Returns how the seeds' best policies do on held-out episodes, against a random policy."""
    reports = state.final_heldout()
    means = [each.score for each in reports if each.score is not None]
    if not means or state.best is None:
        return Result("There is no result yet.", "warn")
    levels = state.results.references.get(RETURN_CHARTS[0], {})
    # One seed can only say how its episodes vary, and not how another seed would do.
    samples = means if len(means) > 1 else list(reports[0].scores)
    result = _against_random(samples, levels.get("random"))
    episodes = text.counted(len(reports[0].scores), "held-out episode")
    result.grounds = f"The mean of {len(means)} seeds' best policies, each on {episodes}."
    if len(means) == 1:
        result.grounds = f"One seed's best policy, on {episodes}. Another seed may differ widely."
    result.sections.append(Section("Held-out return", _training_rows(state, means, levels)))
    program = text.short_path(folder.best_program(state.task.suffix))
    result.files = [Row("Program", f"{program} ({state.best.name})")]
    if status == "finished":
        result.steps.append(Step("Watch the best policy play", "view", "replay"))
        is_solved = "solved" in levels and min(means) >= levels["solved"]
        if state.checkpoint and not is_solved:
            more = f"--steps {max(state.reported_steps)}"
            result.steps.append(Step("Train further", "resume", "resume", more))
    return result


def _against_random(samples: list[float], random: float | None) -> Result:
    mean = statistics.fmean(samples)
    margin = estimates.spread_margin(samples) or 0.0
    figure = f"a return of {measured(mean, margin)}"
    if random is None:
        return Result(f"Trained: {figure}", "plain")
    low = mean - margin
    high = mean + margin
    caption = f"95% interval {measured(low, margin)} to {measured(high, margin)}"
    if not margin:
        caption = f"{measured(mean, margin)} every time"
    interval = Interval(low, mean, high, random, "random actions", caption)
    if low > random:
        return Result(f"Learnt: {figure}", "good", interval=interval)
    return Result(f"No learning shown: {figure}", "warn", interval=interval)


def _training_rows(state: TrainingState, means: list[float], levels: dict[str, float]) -> list[Row]:
    assert state.best
    margin = estimates.spread_margin(means)
    rows = []
    if state.best_heldout:
        score = estimates.mean_text(state.best_heldout, state)
        rows.append(Row("best.py", f"{score} ({state.best.name})"))
    if len(means) > 1:
        rows.append(Row("Median seed", measured(statistics.median(means), margin)))
        rows.append(Row("Worst seed", measured(min(means), margin)))
    for each in state.results.conclusions:
        if each.metric == "heldout, final policy":
            score = study_results.mean_of_seeds(each)
            rows.append(Row("Final policies", f"{score} (as training left them, on average)"))
    if "random" in levels:
        rows.append(Row("Random actions", text.rough_score(levels["random"])))
    if "solved" in levels:
        solved = sum(mean >= levels["solved"] for mean in means)
        reached = f"reached by {solved} of {text.counted(len(means), 'seed')}"
        rows.append(Row("Solved at", f"{text.score(levels['solved'])} ({reached})"))
    return rows


def result_of_lab(state: StudyState) -> Result:
    """Returns which of a lab's claims held, its table of results, and what it cannot show."""
    results = state.results
    if not results.conclusions:
        return Result("There is no result yet.", "warn")
    held = sum(claim.held is True for claim in results.claims)
    title = f"{held} of {text.counted(len(results.claims), 'claim')} held"
    has_failed = any(claim.held is False for claim in results.claims)
    result = Result(title, "warn" if has_failed or not held else "good")
    result.sections.append(Section("Claims", [_claim_row(claim) for claim in results.claims]))
    result.sections.append(Section("", [], study_results.results_table(results)))
    result.sections.append(Section("Limits", [Row("·", each, "muted") for each in results.limits]))
    return result


def _claim_row(claim: events.Claimed) -> Row:
    label, tone = study_results.CLAIM_STATUSES[claim.held]
    return Row(label, f"{claim.text}: {claim.evidence}", tone)
