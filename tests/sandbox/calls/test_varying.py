"""Varies recorded calls, and checks that fresh inputs keep what the recorded ones share."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rsi_sandbox.calls.common.steps import Arguments, pack, unpack
from rsi_sandbox.calls.varying.cases import Cases, size_of
from rsi_sandbox.calls.varying.habits import Habits

seeded = given(st.integers(0, 10**6))
few = settings(max_examples=8)


def case_of(*args):
    return [{"name": "f", "how": "call", "uses": [], "data": pack(Arguments(None, args, {}))}]


def fresh(calls, seed, constants=(), count=150):
    """Returns the arguments of variations, and of variations of those, that count as usual."""
    rng = random.Random(seed)
    known = [case_of(*args) for args in calls]
    cases = Cases(list(known), list(constants), rng)
    for _ in range(count):
        variation = cases.vary(rng.choice(known), rng.choice(known))
        if variation and not variation.is_unusual:
            known.append(variation.case[-1:])
    assert len(known) > len(calls) + count / 10
    return [unpack(case[-1]).args for case in known[len(calls) :]]


@few
@seeded
def test_a_definite_system_stays_one(seed):
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(size, size)) for size in (6, 7, 9)]
    calls = [(each @ each.T + np.eye(len(each)), rng.normal(size=len(each))) for each in factors]
    made = fresh(calls, seed)
    for matrix, vector in made:
        assert matrix.shape == (len(vector), len(vector)) and matrix.dtype == np.float64
        assert np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix).min() > 0
    assert {len(vector) for _, vector in made} - {6, 7, 9}


@few
@seeded
def test_edges_stay_inside_their_graph(seed):
    rng = random.Random(seed)

    def graph(size):
        edges = [[*rng.sample(range(size), 2), rng.uniform(1, 9)] for _ in range(3 * size)]
        return ({"size": size, "edges": edges, "source": rng.randrange(size)},)

    for (each,) in fresh([graph(size) for size in (10, 14, 20)], seed):
        assert 0 <= each["source"] < each["size"]
        for first, second, weight in each["edges"]:
            assert first != second and weight > 0
            assert 0 <= min(first, second) <= max(first, second) < each["size"]


@few
@seeded
def test_order_and_sums_are_kept(seed):
    rng = np.random.default_rng(seed)
    calls = [(sorted(rng.random(size).tolist()), rng.dirichlet(np.ones(size))) for size in (8, 11)]
    for points, shares in fresh(calls, seed):
        assert points == sorted(points) and len(points) == len(shares)
        assert np.isclose(shares.sum(), 1) and shares.min() > 0


@few
@seeded
def test_a_list_is_tried_empty_nested_and_beyond_a_threshold(seed):
    made = [rows for (rows,) in fresh([([3, 1, 3, 0, 9],)], seed, constants=[40], count=500)]
    assert [] in made
    assert any(len(rows) > 40 for rows in made)
    assert any(isinstance(row, list) for rows in made for row in rows)


@few
@seeded
def test_text_is_tried_in_another_case_and_with_the_codes_constants(seed):
    made = [text for (text,) in fresh([("one two",)], seed, constants=["<!--"], count=400)]
    assert any(text != text.lower() for text in made)
    assert any("<!--" in text for text in made)


@few
@seeded
def test_reducing_never_gives_a_larger_case(seed):
    case = case_of(list(range(300)), "some text")
    cases = Cases([case], [], random.Random(seed))
    sizes = [size_of(each.case) for _ in range(60) if (each := cases.reduce(case))]
    assert max(sizes) <= size_of(case) and min(sizes) < size_of(case) / 3


def test_repeats_are_noticed_far_into_a_large_array():
    points = np.random.default_rng(0).random((20_000, 2))
    habits = Habits()
    habits.learn({"#0": points})
    assert habits.admits({"#0": points[::-1]})
    assert not habits.admits({"#0": np.concatenate([points, points[-1:]])})
