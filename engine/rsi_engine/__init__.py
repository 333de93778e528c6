"""The engine. The names in `__all__` are public; every module in this package is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rsi_engine.api import Program, Run, evaluate, evolve, generate, open_run, train, verify
    from rsi_engine.launching.scoring import Score
    from rsi_engine.runs.findings import Finding
    from rsi_engine.runs.state.verdict import Verdict
    from rsi_engine.util.errors import RunError

__all__ = [
    "Finding",
    "Program",
    "Run",
    "RunError",
    "Score",
    "Verdict",
    "evaluate",
    "evolve",
    "generate",
    "open_run",
    "train",
    "verify",
]


def __getattr__(name: str) -> object:
    """Imports a public name on first use, so that importing one module does not load them all."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("rsi_engine.api"), name)
