"""Checks the intervals of gains, and the error rate and power of testing in stages."""

import math
import random

import pytest
from scipy import stats as scipy_stats

from rsi_engine.judging import stages
from rsi_engine.judging.gains import paired_gain
from rsi_engine.util import stats
from rsi_engine.util.amounts import amount


def timing(rng, noise):
    delay = rng.expovariate(2) if rng.random() < 0.05 else 0.0
    return math.exp(rng.gauss(0, noise)) * (1 + delay)


def staged(rng, share_of_time, noise, most=160):
    """Plays one test, and returns whether it shows a gain, and on how many pairs."""
    pairs = []
    for earlier, count in enumerate(stages.looks(6, most)):
        while len(pairs) < count:
            pairs.append((timing(rng, noise), share_of_time * timing(rng, noise)))
        chance = stats.ONE_SIDED * stages.share_of_look(earlier, is_last=count == most)
        if stages.is_settled(pairs, -1, chance, "timing", most - count):
            break
    return paired_gain(pairs, -1, chance, "timing").low > 0, len(pairs)


@pytest.mark.parametrize(
    ("share_of_time", "noise", "shown", "most_pairs"),
    [(1.0, 0.02, (0, 0.04), 70), (0.95, 0.08, (0.9, 1), 100), (0.5, 0.1, (1, 1), 8)],
)
def test_stages_keep_the_error_rate_and_end_when_it_is_clear(
    share_of_time, noise, shown, most_pairs
):
    rng = random.Random(0)
    gains, counts = zip(*(staged(rng, share_of_time, noise) for _ in range(200)), strict=True)
    assert shown[0] <= sum(gains) / 200 <= shown[1]
    assert sum(counts) / 200 < most_pairs


@pytest.mark.parametrize("most", [2, 7, 8, 160, 10**6])
def test_the_looks_share_the_whole_chance_and_the_last_gets_most(most):
    looks = stages.looks(6, most)
    shares = [stages.share_of_look(n, is_last=count == most) for n, count in enumerate(looks)]
    assert looks == sorted(set(looks)) and looks[-1] == most
    assert sum(shares) == pytest.approx(1) and shares[-1] > 0.5


def test_a_huge_gain_shows_on_three_pairs_as_a_ratio_only():
    pairs = [(1.3, 0.001), (0.6, 0.0005), (2.4, 0.0017)]
    assert paired_gain(pairs, -1).low < 0
    low, high = paired_gain(pairs, -1, scale="timing").ratios
    assert 1000 < low < 1300 < high


@pytest.mark.parametrize("sign", [1, -1])
def test_the_numbers_of_a_ratio_agree_with_each_other(sign):
    rng = random.Random(sign)
    for _ in range(100):
        factor = rng.lognormvariate(0, 0.1)
        pairs = [(timing(rng, 0.1), factor * timing(rng, 0.1)) for _ in range(rng.randint(2, 30))]
        gain = paired_gain(pairs, sign, scale="timing")
        assert gain.low < sign * (gain.best - gain.start) < gain.high
        if gain.ratios:
            assert gain.ratios[0] < (gain.best / gain.start) ** sign < gain.ratios[1]
            assert (gain.low > 0, gain.high < 0) == (gain.ratios[0] > 1, gain.ratios[1] < 1)


def test_a_program_that_is_mostly_faster_but_slower_in_all_shows_no_gain():
    pairs = [(1.0, 0.8 + n / 1000) for n in range(18)] + [(1.0, 9.0)] * 2
    assert paired_gain(pairs, -1, scale="timing").low < 0


def test_a_score_of_zero_is_compared_by_its_difference():
    pairs = [(1.0, 0.0), (1.1, 0.01), (0.9, 0.0)]
    assert paired_gain(pairs, -1, scale="timing") == paired_gain(pairs, -1)


def test_the_trimmed_interval_and_fishers_test_agree_with_scipy():
    rng = random.Random(0)
    values = [rng.gauss(0, 1) for _ in range(200)]
    expected = scipy_stats.mstats.trimmed_mean_ci(values, limits=(0.2, 0.2))
    assert stats.trimmed_interval(values, 40, 0.025) == pytest.approx(list(expected), abs=1e-3)
    for _ in range(20):
        ours, theirs = rng.randint(0, 10), rng.randint(0, 10)
        test = scipy_stats.fisher_exact([[ours, 12 - ours], [theirs, 30 - theirs]], "greater")
        assert stats.chance_of_excess(ours, 12, theirs, 30) == pytest.approx(test.pvalue)


@pytest.mark.parametrize(
    ("value", "unit", "words"),
    [
        (0.0031, "s", "3.1 ms"),
        (0.99999, "s", "1 s"),
        (2500, "us", "2.5 ms"),
        (-2e-7, "seconds", "-200 ns"),
        (1.5, "min", "1.5 min"),
        (0, "ms", "0 ms"),
        (1234567, "B", "1,234,567 B"),
        (0.25, None, "0.25"),
    ],
)
def test_an_amount_is_written_in_a_unit_that_suits_it(value, unit, words):
    assert amount(value, unit) == words
