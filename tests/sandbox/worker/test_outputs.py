"""Checks which differences between two outputs count, given how the start's own runs differ."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_sandbox.worker.outputs.contents import compare_content
from rsi_sandbox.worker.outputs.lines import Rules

RULES = Rules(tolerance=1e-9, measured=frozenset({"size"}), seconds=1.0)


def difference(starts, ours, rules=RULES):
    return compare_content([each.encode() for each in starts], ours.encode(), rules).difference


@pytest.mark.parametrize(
    ("starts", "same", "other"),
    [
        (["sum 12 in 301 ticks", "sum 12 in 322 ticks"], "sum 12 in 2 ticks", "sum 13 in 2 ticks"),
        (["12,0.53", "12,0.61"], "12,0.02", "13,0.02"),
        (["a 7 took 1.2 s", "a 7 took 1.9 s"], "a 7 took 900 ms", "a 8 took 900 ms"),
        (["7 in 1.2s", "7 in 1m02s"], "7 in 900ms", "8 in 900ms"),
        (["x=7 n=1,204", "x=7 n=987"], "x=7 n=12,345,678", "x=8 n=12"),
        (["[12:00:01] x 7", "[12:00:05] x 7"], "[13:10:00] x 7", "[13:10:00] x 8"),
        (["ok 7 |  9.1|", "ok 7 | 10.2|"], "ok 7 |0.1  |", "no 7 |  9.1|"),
        (["cpu 0.05 s, 7", "cpu 0.05 s, 7"], "cpu 0.01 s, 7", "cpu 0.01 s, 8"),
        (["arrives after 35 s"] * 2, "arrives after 35 s", "arrives after 34 s"),
        (["size: 100 of 7"] * 2, "size: 90 of 7", "size: 90 of 8"),
        (["size: 9 batch_size: 7"] * 2, "size: 8 batch_size: 7", "size: 8 batch_size: 1"),
        (["size=np.float64(9.5) 7"] * 2, "size=np.float64(8.5) 7", "size=np.float64(8.5) 8"),
        (
            ["1 loop, best of 5: 250 msec per loop"] * 2,
            "50 loops, best of 5: 9 usec per loop",
            "no",
        ),
        (['{"size": 100, "n": 7}'] * 2, '{"size": 90, "n": 7}', '{"size": 90, "n": 8}'),
        (["0.30000000000000004 1e-17"] * 2, "0.3 -2e-17", "0.3000001 1e-17"),
        (["12345678901234567"] * 2, "12345678901234567", "12345678901234568"),
        (["a  b"] * 2, "a  b\n", "a b"),
        (["a\nb\nc", "c\na\nb"], "b\nc\na", "b\nc\nd"),
        (["a\nb\nc"] * 2, "a\r\nb\r\nc", "b\na\nc"),
        (["tick\ntick\nsum 7", "tick\nsum 7"], "sum 7", "sum 8"),
        (["10%\r55%\rsum 7", "30%\rsum 7"], "sum 7", "sum 8"),
        (["in /tmp/a/b: 7", "in /tmp/c: 7"], "in /tmp/d/e/f: 7", "in /tmp/d: 8"),
        (["a\nb"] * 2, "a\nb", "a"),
        (["a"] * 2, "a", "a\nb"),
    ],
)
def test_only_what_varies_or_is_measured_is_masked(starts, same, other):
    assert difference(starts, same) is None
    assert difference(starts, other)


def test_a_difference_is_one_line_that_shows_the_place():
    old = "x" * 500 + " sum 12 " + "y" * 500
    words = difference([f"first\n{old}"] * 2, f"first\n{old.replace('12', '13')}")
    assert "sum 12" in words and "sum 13" in words and "line 2" in words
    assert len(words) < 250


def test_output_that_all_varies_is_no_agreement():
    result = compare_content([b"took 0.5 s", b"took 0.7 s"], b"took 0.1 s", RULES)
    assert (result.difference, result.compared) == (None, 0)
    assert compare_content([b"\0a", b"\0b"], b"\0c", RULES).compared == 0


@pytest.mark.parametrize(("dtype", "rounding"), [("f8", 1e-13), ("f4", 1e-7)])
def test_a_saved_array_is_held_to_the_tolerance(dtype, rounding):
    def saved(factor):
        np.save(file := io.BytesIO(), (np.arange(9) * factor).astype(dtype))
        return file.getvalue()

    assert compare_content([saved(1)] * 2, saved(1 + rounding), RULES).difference is None
    assert compare_content([saved(1)] * 2, saved(1.001), RULES).difference


@given(st.lists(st.binary() | st.text("a1.,:-e \n\rms").map(str.encode), min_size=2, max_size=4))
def test_any_run_of_the_start_agrees_with_the_start(starts):
    for each in starts:
        assert compare_content(starts, each, RULES).difference is None
