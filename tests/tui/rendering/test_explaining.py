"""Tests the sums and the choices behind the headline, the curve, the diff and `--no-ui`."""

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsi_engine
from rsi_engine.runs.storage.reader import open_reader, read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util import stats
from rsi_tui.export.csv_tables import tables_of
from rsi_tui.rendering import estimates
from rsi_tui.rendering.diffs import coloured_diff
from rsi_tui.rendering.plot import ticks
from rsi_tui.rendering.printed_log import PrintedLog
from rsi_tui.rendering.search_curve import SearchCurve, lowest_shown
from rsi_tui.rendering.text import Palette
from support import inprocess, stored
from support.cli import write


@pytest.mark.parametrize("count", [2, 3, 4, 5, 8, 32, 500])
def test_the_quick_t_value_is_within_a_percent_of_the_exact_one(count):
    assert estimates._students_t(count - 1) == pytest.approx(stats._t(count, 0.975), rel=0.01)


async def test_a_gain_has_the_interval_of_the_paired_differences():
    state = await read_state(stored.unpack("policy", "2"))
    best, start = state.best, state.candidates["c0"]
    exact = stats.estimate(
        [a - b for a, b in zip(best.result.scores, start.result.scores, strict=True)]
    )
    assert estimates.gain_of(best, start, state) == pytest.approx(
        (exact.mean, exact.high - exact.mean), rel=0.01
    )


def test_the_curve_leaves_out_an_early_leap_but_not_a_steady_climb():
    assert -100 < lowest_shown([0, 2, 40, 80], [-500, -88, -82, -78], 100, 2.0) < -88
    assert lowest_shown([0, 20, 50, 80], [0, 10, 20, 30], 100, 0.0) < 0
    assert lowest_shown([0, 1], [9, 500], 100, 0.0) < 9
    assert lowest_shown([0], [9], 100, 0.0) < 9
    assert ticks(0, 3, 10, 1) == [0, 1, 2, 3]


async def test_the_noise_band_has_no_gaps_when_the_first_proposals_are_cut_off(monkeypatch):
    state = await read_state(stored.unpack("noisy", "2"))
    floor = state.leaders.history[1].fitness - 0.5
    monkeypatch.setattr("rsi_tui.rendering.search_curve.lowest_shown", lambda *_: floor)
    picture = SearchCurve(state).draw(70, 30, Palette(), None).plain
    assert "↓ start" in picture and "░" * 20 in picture and "░ ░" not in picture


LINES = st.lists(
    st.sampled_from(["-- a/x", "++ b/y", "@@ -1 +1 @@", "", "x = 1", "x = 2"]), max_size=12
)


@given(LINES, LINES)
def test_a_coloured_diff_keeps_every_changed_line_whatever_it_looks_like(old, new):
    lines = list(difflib.unified_diff(old, new, "a/f.py", "b/f.py", lineterm=""))
    drawn = [each.plain for each in coloured_diff(lines, Palette(), names_files=True)]
    assert sorted(x for x in drawn if x[0] in "+-") == sorted(x for x in lines[2:] if x[0] in "+-")
    assert all(line.startswith("── f.py") for line in drawn if line[0] == "─")


async def test_no_ui_prints_the_last_best_and_groups_failures(hill, tmp_path):
    scorer = "def evaluate(program, seed):\n    w = program.weights()\n    assert min(w) >= 1, f'{min(w)} is too low'\n    return sum(w)"
    state = await inprocess.run(
        write(hill, evaluate_py=scorer), proposals=300, operators="mutate", population=5
    )
    log, lines = PrintedLog(), []
    async with open_reader(RunFolder(tmp_path / "run")) as reader:
        await reader.catch_up(lambda event, state: lines.extend(log.lines_for(event, state)))
    printed = "\n".join(line.plain for line in [*lines, *log.due()])
    assert (
        "Generation" not in printed and len(lines) < 25 and f"★ {state.best.id} new best" in printed
    )
    assert int(re.search(r"(\d+) more failed", printed)[1]) == len(state.candidates.failed) - 1
    assert re.search(r"\d\d× .*too low", printed)


async def test_a_tasks_metrics_are_in_the_table_and_the_python_api():
    scorer = "def evaluate(program, seed):\n    return {'score': 1, 'id': 7.5}"
    task = write(inprocess.write_hill(), evaluate_py=scorer)
    state = await inprocess.run(
        task, proposals=1, operators="mutate", sandbox="local", unconfined=True
    )
    header, rows = tables_of(state, [])["candidates"]
    assert (header[-1], rows[0][-1]) == ("metric.id", 7.5)
    assert (await rsi_engine.open_run("run")).best.metrics == {"id": 7.5}
