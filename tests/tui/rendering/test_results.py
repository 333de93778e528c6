"""Checks that a result says whether it is better, by how much, whether it is right, and what now."""

import math
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.util.amounts import measured
from rsi_tui.app.application import RsiApp
from rsi_tui.export.exporter import export
from rsi_tui.rendering.results import verdict
from rsi_tui.rendering.results.drawing import interval_lines
from rsi_tui.rendering.results.model import Interval
from rsi_tui.rendering.text import Palette
from support import stored
from support.cli import rsi
from support.screen import shown

NUMBERS = st.floats(-1e300, 1e300)
EVERY = [(path.parent.name, path.stem) for path in sorted(stored.ARCHIVES.glob("*/*.zip"))]


@pytest.mark.parametrize(
    ("value", "margin", "unit", "words"),
    [
        (269.927, 17, None, "270"),
        (-85.0536, 5.2, None, "-85.1"),
        (-86.0, 5.2, None, "-86.0"),
        (0.440131, 0.0031, None, "0.4401"),
        (0.4, 17, None, "0.40"),
        (123456.7, 900, None, "123,457"),
        (0.31042, 0.012, "s", "310 ms"),
        (2.635983, 0, None, "2.63598"),
        (24.0, 1e-12, None, "24"),
        (0.0, 3, None, "0"),
    ],
)
def test_a_score_has_the_digits_that_its_noise_supports(value, margin, unit, words):
    assert measured(value, margin, unit) == words


@given(NUMBERS, st.floats(1e-300, 1e300))
def test_rounding_moves_a_score_by_far_less_than_its_margin(value, margin):
    written = float(measured(value, margin).replace(",", ""))
    assert abs(written - value) <= margin / 10 or math.isclose(written, value, rel_tol=1e-5)


@given(st.lists(NUMBERS, min_size=3, max_size=3), NUMBERS, st.integers(20, 100))
def test_an_interval_is_drawn_clear_of_its_baseline_only_if_it_is(numbers, baseline, width):
    low, value, high = sorted(numbers)
    interval = Interval(low, value, high, baseline, "no gain", "caption")
    lines = interval_lines(interval, "good", width, Palette())
    axis = lines[1].plain
    assert len(axis) == width and "●" in axis and all(len(line) <= width for line in lines)
    assert ("┃" in axis) == (not low <= baseline <= high)
    if "┃" in axis:
        assert (axis.index("┃") < axis.index("●")) == (baseline < low)


TIMING = {"unit": "s", "start": 0.31}


@pytest.mark.parametrize(
    ("maximise", "fields", "title"),
    [
        (True, {"best": 3.0, "low": 1.5, "high": 2.5}, "Improved: score is higher by 2.00"),
        (False, {"best": 0.6, "low": 0.3, "high": 0.5}, "Improved: score is lower by 0.40"),
        (True, {"best": 1.2, "low": -0.1, "high": 0.5}, "No gain shown: any gain is below 0.50"),
        (True, {"best": 0.6, "low": -0.5, "high": -0.3}, "No gain shown: score is lower by 0.40"),
        (
            False,
            TIMING | {"best": 0.155, "low": 0.1, "high": 0.2, "ratio_low": 1.9, "ratio_high": 2.1},
            "Improved: 2 times as fast",
        ),
        (
            False,
            TIMING
            | {"best": 0.3, "low": -0.01, "high": 0.03, "ratio_low": 0.97, "ratio_high": 1.1},
            "No gain shown: at most 1.1 times as fast",
        ),
    ],
)
async def test_the_title_has_one_figure_and_never_shows_noise_as_a_gain(maximise, fields, title):
    state = await read_state(stored.unpack("noisy", "2"))
    state.task = msgspec.structs.replace(state.task, maximise=maximise)
    is_improved = fields["low"] > 0
    state.confirmation.verdict = events.Tested(
        candidate="c1",
        improved=is_improved,
        outcome="improved" if is_improved else "no-gain",
        n=10,
        basis="fresh seeds",
        **{"start": 1.0} | fields,
    )
    result = verdict.opening(state, is_live=False)
    assert result.title == title
    assert (result.interval.low > result.interval.baseline) == is_improved


async def test_a_refused_candidate_is_listed_with_its_counterexample():
    state = await read_state(stored.unpack("noisy", "2"))
    words = "`f([])` gave `0`, and now raises"
    findings = (Finding("calls", "failed", words),)
    state.apply(events.Refused(candidate=state.leader.id, error=words, findings=findings))
    [refused] = state.candidates.failed[-1:]
    *_, section = verdict.opening(state, is_live=False).sections
    assert refused.is_refused and section.rows == [(f"✗ {refused.id}", words, "bad")]


@pytest.mark.parametrize(("version", "name"), EVERY)
def test_every_stored_run_has_a_result_and_a_next_step(version, name):
    printed = rsi("show", stored.unpack(name, version).path).stdout
    assert re.search(r"\nRun  .*\nWork  ", printed)
    assert "\nNext\n" in printed


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("verify", ["Improved: ", "✓ passed", "check: ", "Open a pull request"]),
        ("short", ["Improved: return is higher by", "no gain", "Best constant", "Watch it play"]),
        ("training", ["a return of", "random actions", "Worst seed"]),
        ("codelab", ["claims held", "Claims"]),
    ],
)
async def test_the_app_the_terminal_and_the_report_give_the_same_result(name, words):
    folder = stored.unpack(name, "3")
    printed = rsi("show", folder.path).stdout
    report, *_ = await export(folder, Path("out"))
    app = RsiApp(folder)
    async with app.run_test(size=(150, 60)) as pilot:
        await shown(app, "Leaderboard")
        await pilot.press("w")
        screen = await shown(app, words[-1])
        await pilot.press("question_mark")
        await shown(app, "The range in which the true figure probably lies")
    for each in words:
        assert each in printed and each in screen and each in report.read_text()
