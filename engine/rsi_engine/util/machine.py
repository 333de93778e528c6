"""Finds out what this machine has: its processor cores, and the optional packages."""

import importlib.util
import os
import shlex
import sys
from typing import NamedTuple


class Extra(NamedTuple):
    """Describes an optional feature: what needs it, what it imports, and what to install."""

    purpose: str
    modules: tuple[str, ...]
    packages: str


EXTRAS = {
    "box2d": Extra("LunarLander and BipedalWalker", ("Box2D", "pygame"), "'gymnasium[box2d]'"),
    "cluster": Extra("--cluster", ("distributed",), "distributed"),
    "video": Extra("replay and --record", ("imageio_ffmpeg", "pygame"), "imageio-ffmpeg pygame-ce"),
}


def missing_extra(name: str) -> str:
    """Returns the command that installs an optional extra, or an empty string if it is there."""
    extra = EXTRAS[name]
    if all(importlib.util.find_spec(module) for module in extra.modules):
        return ""
    return f"pip install {extra.packages}"


def missing_torch() -> str:
    """Returns the command that installs torch, if a light install has left it out."""
    if importlib.util.find_spec("torch"):
        return ""
    return f"{shlex.quote(sys.executable)} -m pip install torch"


def memory_mb() -> int:
    """Returns the machine's physical memory, in megabytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20


def cores() -> int:
    """Counts the processor cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
