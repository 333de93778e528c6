"""Checks the values that each kind of domain gives."""

import random

import pytest

from rsi_engine.tuning.parameters import domain_around


@pytest.mark.parametrize(
    ("start", "is_allowed"),
    [
        (0.01, lambda value: 1e-5 <= value <= 10),
        (-2.0, lambda value: -2000 <= value <= -0.002),
        (0.0, lambda value: value >= 0),
        (0.9, lambda value: 0 < value < 1),
        (5, lambda value: value in range(1, 161)),
        (64, lambda value: value in [2**n for n in range(1, 12)]),
    ],
)
def test_a_domain_keeps_to_its_kind_of_value_and_can_find_each_again(start, is_allowed):
    domain = domain_around(float(start), is_whole=isinstance(start, int))
    rng = random.Random(0)
    values = {domain.value_at(rng.gauss(0, 5)) for _ in range(500)}
    assert len(values) > 10
    assert domain.value_at(0.0) == start
    for value in values:
        assert is_allowed(value)
        assert domain.value_at(domain.coordinate_of(value)) == pytest.approx(value)
        assert type(start)(domain.text_of(value)) == value
