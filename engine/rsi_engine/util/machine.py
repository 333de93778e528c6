"""The optional parts of an install."""

import importlib.util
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
    """How to install it, or nothing if it is there."""
    extra = EXTRAS[name]
    return (
        "" if all(map(importlib.util.find_spec, extra.modules)) else f"pip install {extra.packages}"
    )
