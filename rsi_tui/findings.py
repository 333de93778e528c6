"""A training run's or a lab's results, as text."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from rsi_engine.core import events
from rsi_engine.core.study_state import StudyResults
from rsi_tui import text
from rsi_tui.text import Palette, one_line, table


def interval(result: events.Concluded) -> str:
    return "" if result.low is None else f"± {result.mean - result.low:.3g}".replace("e+0", "e")


def claim_line(claim: events.Claimed, colours: Palette) -> Text:
    verdict = {
        True: ("✓ held", colours.good),
        False: ("✗ failed", colours.bad),
        None: ("? unclear", colours.warn),
    }
    words, style = verdict[claim.held]
    return Text.assemble(
        (f"{words:<10}", style),
        one_line(f"{claim.text}: "),
        one_line(claim.evidence, colours.muted),
    )


def describe(findings: StudyResults) -> Iterator[RenderableType]:
    if not findings.conclusions:
        return
    has_published = any(result.published is not None for result in findings.conclusions)
    rows = table("Arm", "Metric", ">Mean", ">95%", ">Seeds", *[">Published"] * has_published)
    for previous, result in zip([None, *findings.conclusions], findings.conclusions, strict=False):
        arm = "" if previous and previous.arm == result.arm else result.arm
        published = [
            "" if result.published is None else text.score(result.published)
        ] * has_published
        rows.add_row(
            arm, result.metric, f"{result.mean:.5g}", interval(result), str(result.n), *published
        )
    yield rows
    yield Text()
    if findings.claims:
        yield Text("\n").join(
            [*(claim_line(claim, Palette()) for claim in findings.claims), Text()]
        )
    if findings.limits:
        yield Text("\n").join([*(one_line(each, "dim", 1000) for each in findings.limits), Text()])
