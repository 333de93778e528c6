"""Checks the intervals and tests against textbook values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.util import stats


def test_the_statistics_match_textbook_values():
    assert stats.estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.03676, 4.96324, 5), abs=1e-5)
    assert stats.rank_test([1, 2, 3, 4], [5, 6, 7, 8]) == pytest.approx(2 / 70)
    assert stats.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni(p_values):
    for raw, corrected in zip(p_values, stats.holm(p_values), strict=True):
        assert raw <= corrected <= min(1, raw * len(p_values))
