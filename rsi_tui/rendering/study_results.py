"""Formats the results and claims of a training run or a lab as text."""

from rich.table import Table
from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import StudyResults
from rsi_engine.util.amounts import amount, measured
from rsi_tui.rendering import text
from rsi_tui.rendering.text import Palette, Tone, one_line, table

CLAIM_STATUSES: dict[bool | None, tuple[str, Tone]] = {
    True: ("✓ held", "good"),
    False: ("✗ failed", "bad"),
    None: ("? unclear", "warn"),
}


def interval(result: events.Concluded) -> str:
    if result.low is None:
        return ""
    margin = result.mean - result.low
    return f"± {text.compact(margin)}" if 1e3 <= margin < 1e12 else f"± {amount(margin, None, 2)}"


def mean_of_seeds(result: events.Concluded) -> str:
    """Writes a result's mean with the digits that its interval supports."""
    if result.low is None:
        return amount(result.mean, None, 5)
    return measured(result.mean, result.mean - result.low)


def published(result: events.Concluded) -> str:
    return "" if result.published is None else text.score(result.published)


def claim_line(claim: events.Claimed, colours: Palette) -> Text:
    """Shows whether a claim held, with its evidence."""
    label, tone = CLAIM_STATUSES[claim.held]
    evidence = one_line(claim.evidence, colours.muted)
    return Text.assemble((f"{label:<10}", colours.of(tone)), one_line(f"{claim.text}: "), evidence)


def results_table(results: StudyResults) -> Table:
    """Lists every arm's results, beside the published figures if there are any."""
    rows = table("Arm", "Metric", ">Mean", ">95%", ">Seeds", ">Published")
    previous_arm = None
    for each in results.conclusions:
        arm = "" if each.arm == previous_arm else each.arm
        rows.add_row(
            arm, each.metric, mean_of_seeds(each), interval(each), str(each.n), published(each)
        )
        previous_arm = each.arm
    if not any(map(published, results.conclusions)):
        rows.columns.pop()
    return rows
