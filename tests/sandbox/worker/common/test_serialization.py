"""Checks that values survive encoding, and that damaged bytes are decoded safely or refused."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rsi_sandbox.worker.common.serialization import NotFinite, UnsupportedData, decode, encode

LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=10,
)


@given(VALUES)
def test_built_in_values_survive_a_round_trip(value):
    assert decode(encode(value), finite=False) == value


@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_arrays_survive_a_round_trip(array):
    np.testing.assert_array_equal(decode(encode(array), finite=False), array, strict=True)


INTACT = encode({"a": [1.5, np.arange(3.0), b"xy"]})


def is_finite_plain_data(value):
    if type(value) is dict:
        return is_finite_plain_data(list(value.items()))
    if type(value) in (list, tuple, set, frozenset):
        return all(is_finite_plain_data(item) for item in value)
    if type(value) in (float, complex, np.ndarray):
        return np.asarray(value).dtype.kind in "biufc" and np.isfinite(value).all()
    return value is None or type(value) in (bool, int, str, bytes)


@pytest.mark.parametrize("damage", [b"\0", b"9", b"O", b"[", b'"', b"\xff\xff", b"NaN", b"1e999"])
def test_damage_at_any_place_is_refused_or_leaves_finite_plain_data(damage):
    decoded = []
    for place in range(len(INTACT)):
        damaged = INTACT[:place] + damage + INTACT[place + len(damage) :]
        with contextlib.suppress(UnsupportedData, NotFinite):
            decoded.append(decode(damaged, finite=True))
    assert 0 < len(decoded) < len(INTACT)
    assert all(is_finite_plain_data(value) for value in decoded)


def test_data_that_is_cut_short_is_refused():
    for length in range(len(INTACT)):
        with pytest.raises(UnsupportedData):
            decode(INTACT[:length], finite=True)


def test_an_array_of_python_objects_is_refused_both_ways():
    with pytest.raises(UnsupportedData):
        encode(np.array([print]))
    with pytest.raises(UnsupportedData):
        decode(INTACT.replace(b"<f8", b"|O8"), finite=False)


@pytest.mark.parametrize("value", [math.nan, [math.inf], complex(0, math.nan), np.array([-np.inf])])
def test_a_number_that_is_not_finite_is_refused_only_when_asked(value):
    np.testing.assert_equal(decode(encode(value), finite=False), value)
    with pytest.raises(NotFinite):
        decode(encode(value), finite=True)
