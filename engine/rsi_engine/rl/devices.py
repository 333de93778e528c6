"""Which device updates run on."""

import torch

from rsi_engine.util.errors import UsageError


def choose(asked: str) -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if asked == "auto":
        return torch.device(next(name for name, is_there in present.items() if is_there))
    if not present[asked]:
        raise UsageError(f"--device {asked}: torch finds no such GPU here. Use --device cpu.")
    return torch.device(asked)


def describe(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def use_threads(count: int) -> None:
    """Small networks are slower on many threads, and far slower on denormal numbers."""
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
