"""Finds out what this machine has: its processor cores, and the optional packages."""

import contextlib
import importlib.util
import os
import platform
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from rsi_engine.util.words import counted


class Extra(NamedTuple):
    """Describes an optional feature: what needs it, what it imports, and what to install."""

    purpose: str
    modules: tuple[str, ...]
    packages: str


EXTRAS = {
    "box2d": Extra("LunarLander and BipedalWalker", ("Box2D", "pygame"), "'gymnasium[box2d]'"),
    "cluster": Extra("--cluster", ("distributed",), "distributed"),
    "mujoco": Extra("Hopper and the like", ("mujoco", "imageio"), "'gymnasium[mujoco]'"),
    "video": Extra("replay and --record", ("imageio_ffmpeg", "pygame"), "imageio-ffmpeg pygame-ce"),
}


def missing_extra(name: str) -> str:
    """Returns the command that installs an optional extra, or an empty string if it is there."""
    extra = EXTRAS[name]
    if all(importlib.util.find_spec(module) for module in extra.modules):
        return ""
    return _install_command(extra.packages)


def missing_torch() -> str:
    """Returns the command that installs torch, if a light install has left it out."""
    if importlib.util.find_spec("torch"):
        return ""
    return _install_command("torch")


def _install_command(packages: str) -> str:
    """Returns the command that installs packages beside rsi-tui. uv's environments have no pip."""
    python = shlex.quote(sys.executable)
    if importlib.util.find_spec("pip"):
        return f"{python} -m pip install {packages}"
    return f"uv pip install --python {python} {packages}"


def memory_mb() -> int:
    """Returns the machine's physical memory, in megabytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20


def describe_machine() -> str:
    """Names the processor and the system, for a reader of timings. It gives no host's name."""
    processor = platform.machine()
    with contextlib.suppress(OSError):
        model = re.search(r"(?m)^model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        processor = model[1] if model else processor
    size = f"{counted(cores(), 'core')}, {memory_mb() / 1024:.0f} GB"
    return f"{processor} ({size}) with {platform.system()} {platform.release().partition('-')[0]}"


def cores() -> int:
    """Counts the processor cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
