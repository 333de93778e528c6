"""Checks that values survive encoding, and that damaged bytes are decoded safely or refused."""

import numpy as np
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


@given(st.integers(0, 60), st.binary(min_size=1, max_size=4))
def test_damaged_data_is_refused_or_decodes_to_supported_values(place, damage):
    data = encode({"a": [1.5, np.arange(3), b"xy"]})
    try:
        value = decode(data[:place] + damage + data[place + len(damage) :], finite=True)
    except (UnsupportedData, NotFinite):
        return
    assert encode(value)
