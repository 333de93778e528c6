"""Finds out what this machine has: its processor cores, and the optional packages."""

import importlib.util
import os
from typing import NamedTuple


class Extra(NamedTuple):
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
    is_installed = all(map(importlib.util.find_spec, extra.modules))
    return "" if is_installed else f"pip install {extra.packages}"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
