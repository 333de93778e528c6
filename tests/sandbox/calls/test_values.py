"""Describes values as a replay does, and compares the descriptions as the worker does."""

import collections
import copy
import datetime
import json
import math

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsi_sandbox.calls.common.repository import Repository
from rsi_sandbox.calls.observing.describing import Describer
from rsi_sandbox.calls.observing.sharing import Memory
from rsi_sandbox.worker.comparing.differences import differences, is_noise, is_opaque

atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
values = st.recursive(
    atoms,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
    ),
    max_leaves=12,
)
numbers = st.lists(st.floats(-1e6, 1e6, allow_subnormal=False), min_size=1, max_size=30)


def seen(value):
    repository = Repository(".", [])
    repository.modules.add(__name__)
    step = {"raised": None, "result": Describer(repository).describe(value), "arguments": {}}
    return json.loads(json.dumps({"steps": [step]}))


def differ(first, second, tolerance=None):
    return bool(differences(seen(first), seen(second), tolerance))


@given(values)
def test_a_copy_is_the_same(value):
    assert not differ(value, copy.deepcopy(value), tolerance=0)


@given(values, values, st.data())
def test_a_change_is_seen_however_deep_it_is(around, beside, data):
    first, second = data.draw(st.sampled_from([(1, 2), (1, True), (1, 1.0), ([], ()), ("a", "A")]))
    assert differ([around, {"x": (first, beside)}], [around, {"x": (second, beside)}])


@given(
    numbers,
    st.data(),
    st.sampled_from([list, np.array, torch.DoubleTensor, lambda x: [[each] for each in x]]),
)
def test_floats_are_judged_by_the_largest_in_their_array(cells, data, make):
    cells = [*cells, 1.0]
    at = data.draw(st.integers(0, len(cells) - 1))
    largest = max(map(abs, cells))

    def moved(share):
        return make([each + share * largest * (place == at) for place, each in enumerate(cells)])

    assert not differ(make(cells), moved(1e-10))
    assert differ(make(cells), moved(1e-8))
    assert not differ(make(cells), moved(1e-8), tolerance=1e-7)


@given(st.integers(0, 99_999))
def test_one_wrong_cell_of_a_large_array_is_seen(at):
    cells = np.linspace(0, 1, 100_000)
    wrong = cells.copy()
    wrong[at] += 1e-5
    assert differ(cells, wrong)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1.0, 2.0], np.array([1.0, 2.0])),
        (np.ones(2), np.ones(2, np.float32)),
        (np.ones(2), np.ones((2, 1))),
        ([np.int64(1)], [1]),
        (np.float64(1), 1.0),
        ({1: 0, 2: 0}, {2: 0, 1: 0}),
        ({"a": 1}, collections.defaultdict(int, a=1)),
        ([0.0, math.nan], [0.0, 0.0]),
        ({"large": 1e12, "small": 1.0}, {"large": 1e12, "small": 1.1}),
        (torch.ones(2), torch.ones(2, dtype=torch.int64)),
        (scipy.sparse.eye_array(3).tocsr(), scipy.sparse.eye_array(3).tocsc()),
        (scipy.sparse.eye_array(900).tocsr(), scipy.sparse.eye_array(900, k=1).tocsr()),
        (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)),
        (10**5000, 10**5000 + 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_these_differ(first, second):
    assert differ(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({8, 0}, {0, 8}),
        (np.ones(2, np.float32), np.ones(2, np.float32) + np.float32(3e-7)),
        (np.arange(6).reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3))),
        ([np.complex128(1j), np.complex128(0)], [np.complex128(1j), np.complex128(1e-16)]),
        (
            scipy.sparse.csr_array(([0.0, 1.0], ([0, 1], [0, 1]))),
            scipy.sparse.csr_array([[0, 0], [0, 1.0]]),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_these_are_the_same(first, second):
    assert not differ(first, second)


def test_objects_are_compared_by_what_is_public():
    def box(**attributes):
        made = type(
            "Box", (), {"__module__": __name__, "size": property(lambda self: len(self._items))}
        )()
        vars(made).update(attributes)
        return made

    start = box(name="a", _items=[1])
    assert not differ(start, box(name="a", _items={1}, _index={}, extra=1))
    assert differ(start, box(name="b", _items=[1]))
    assert differ(start, box(name="a", _items=[]))
    assert differ(start, box(_items=[1]))


def test_what_cannot_be_described_is_said_to_be_unknown():
    endless = []
    endless += [endless, endless]
    assert is_opaque(seen(endless)) and is_opaque(seen(object()))
    assert not is_opaque(seen([1]))


def test_noise_in_one_field_hides_nothing_in_another():
    start = seen({"seconds": 0.1, "total": 5.0})
    noise = differences(start, seen({"seconds": 0.2, "total": 5.0}), 0)
    found = differences(start, seen({"seconds": 0.01, "total": 6.0}), None)
    assert [each.path for each in found if not is_noise(each, noise)] == ["['total']"]


def test_shared_memory_is_found_through_views_and_containers():
    cells = np.arange(6)
    tensor = torch.arange(6)
    row = [1]
    assert Memory({"x": cells[2:]}).overlaps(Memory([cells]))
    assert Memory(tensor[2:]).overlaps(Memory([tensor]))
    assert Memory([row]).overlaps(Memory((row,)))
    assert not Memory([cells.copy(), tensor.clone(), [1], "a"]).overlaps(
        Memory([cells, tensor, row, "a"])
    )
