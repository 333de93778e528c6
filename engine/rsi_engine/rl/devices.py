"""Chooses the device that networks are updated on, and sets up torch for the CPU."""

import torch

from rsi_engine.util.errors import UsageError


def choose(name: str) -> torch.device:
    """Returns the device that `--device` names. `auto` prefers CUDA, then MPS, then the CPU."""
    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    available = [*(gpu for gpu, is_available in gpus.items() if is_available), "cpu"]
    if name not in ("auto", *available):
        raise UsageError(f"--device {name}: torch finds no such GPU here. Use --device cpu.")
    return torch.device(available[0] if name == "auto" else name)


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def use_threads(count: int) -> None:
    """Limits torch's threads and turns off denormal numbers, as both slow small networks down."""
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
