"""Checks which constants count as tunable, that they are rewritten correctly, and tidying."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.files import parsing
from rsi_engine.files.tidy import tidy
from rsi_engine.tuning.constants import find_constants, rewrite
from support.programs import MODEL_STYLE


def test_gains_and_thresholds_are_tunable_but_not_indices_shapes_or_bounds():
    assert [c.value for c in find_constants(MODEL_STYLE)] == [-1.5, 12, 0.25, -0.5, 4]


@given(st.lists(st.floats(-50, 50).filter(lambda v: abs(v) > 2), min_size=5, max_size=5))
def test_rewritten_constants_mean_what_was_asked(values):
    gain, threshold, start, weight, divisor = values
    names = {}
    exec(code := rewrite(MODEL_STYLE, find_constants(MODEL_STYLE), values), names)
    total = start + weight * 6 + gain * (4 + 9 + 16)
    expected = total / round(divisor) + 1e-9 if total > round(threshold) else total
    assert names["control"]([1, 2, 3, 4]) == pytest.approx(expected, abs=1e-6)
    assert parsing.frozen_parts(code) == parsing.frozen_parts(MODEL_STYLE)


def test_tidying_drops_what_has_no_effect_and_nothing_else():
    code = "def f(a, b):\n    unused = a * 2.0\n    kept = print(a)\n    y = 1.0 * a + 2.0 * b + 0.0 * a * b - 3.0 * abs(a)\n    return y\n"
    assert tidy(code, keep_zeros=False) == code.replace("    unused = a * 2.0\n", "").replace(
        " + 0.0 * a * b", ""
    )
    blank = "def f(a, b):\n    return 0.0 * a + 0.0 * b\n"
    assert tidy(blank, keep_zeros=False) == blank
