"""Checks that any numbers at all can be plotted, with sensible ticks."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from rsi_tui.rendering.plot import Series, plot, ticks


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(), st.floats()), max_size=5))
def test_any_numbers_can_be_plotted(points):
    drawn = plot([Series(points, "#ff0000")], 50, 12)
    assert len(drawn.split()) <= 12
    assert not any(span.style.bgcolor for span in drawn.spans)
    assert bool(drawn) == any(abs(x) < 1e150 and abs(y) < 1e150 for x, y in points)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.integers(2, 9))
def test_ticks_are_few_and_in_range(low, span, max_gaps):
    marks = ticks(low, low + span, max_gaps)
    assert 1 <= len(marks) <= max_gaps + 1
    assert all(
        low - span * 1e-6 <= mark <= low + span * (1 + 1e-6) and math.isfinite(mark)
        for mark in marks
    )
