import pytest
import torch

from rsi_engine.rl import devices


@pytest.fixture(autouse=True)
def _as_in_a_training_process():
    devices.use_threads(1)
    yield
    torch.set_flush_denormal(False)  # It holds for the whole process, and other tests need them.
