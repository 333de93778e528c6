"""Chooses the device that networks are updated on, and sets up torch for the CPU."""

import torch

from rsi_engine.util.errors import UsageError


def choose(name: str) -> torch.device:
    """Returns the device that `--device` names. `auto` prefers CUDA, then MPS, then the CPU."""
    is_available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    available = [kind for kind in is_available if is_available[kind]]
    if name == "auto":
        return torch.device(available[0])
    if name not in available:
        raise UsageError(f"--device {name}: torch finds no such GPU here. Use --device cpu.")
    return torch.device(name)


def describe(device: torch.device) -> str:
    """Names a device for the user, with the model of a CUDA GPU."""
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return device.type


def use_threads(count: int) -> None:
    """Limits torch's threads and turns off denormal numbers, as both slow small networks down."""
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
