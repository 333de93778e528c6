"""Formats the results and claims of a training run or a lab as text."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from rsi_engine.runs import events
from rsi_engine.runs.state.study_state import StudyResults
from rsi_tui.rendering import text
from rsi_tui.rendering.text import Palette, one_line, table


def interval(result: events.Concluded) -> str:
    if result.low is None:
        return ""
    margin = result.mean - result.low
    return f"± {text.compact(margin)}" if 1e3 <= margin < 1e12 else f"± {margin:.3g}"


def published(result: events.Concluded) -> str:
    return "" if result.published is None else text.score(result.published)


def claim_line(claim: events.Claimed, colours: Palette) -> Text:
    verdicts = {True: ("✓ held", colours.good), False: ("✗ failed", colours.bad)}
    verdict, style = ("? unclear", colours.warn) if claim.held is None else verdicts[claim.held]
    evidence = one_line(claim.evidence, colours.muted)
    return Text.assemble((f"{verdict:<10}", style), one_line(f"{claim.text}: "), evidence)


def describe(results: StudyResults) -> Iterator[RenderableType]:
    """Yields a table of the results, then the claims tested, then what the study cannot show."""
    if not results.conclusions:
        return
    rows, previous_arm = table("Arm", "Metric", ">Mean", ">95%", ">Seeds", ">Published"), None
    for each in results.conclusions:
        arm, previous_arm = "" if each.arm == previous_arm else each.arm, each.arm
        mean = f"{each.mean:,.0f}" if 1e4 <= abs(each.mean) < 1e12 else f"{each.mean:.5g}"
        rows.add_row(arm, each.metric, mean, interval(each), str(each.n), published(each))
    if not any(map(published, results.conclusions)):
        rows.columns.pop()
    yield from (rows, Text())
    if results.claims:
        yield Text("\n").join([*(claim_line(claim, Palette()) for claim in results.claims), Text()])
    if results.limits:
        yield Text("\n").join([*(one_line(each, "dim", 1000) for each in results.limits), Text()])
