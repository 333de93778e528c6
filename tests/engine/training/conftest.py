"""Sets torch up for each test as it is in a training process."""

import contextlib

import pytest
import torch

from rsi_engine.training.algorithms import devices


@pytest.fixture(autouse=True)
def _single_threaded_torch():
    devices.use_threads(1)
    yield
    torch.set_flush_denormal(False)  # The setting is global, and other tests need denormals.


# The oldest torch imports setuptools late, which fails once another test has looked for pip.
with contextlib.suppress(ImportError):
    import setuptools  # noqa: F401
