"""Small experiments. The classic five follow Python Central Hub's reinforcement-learning chapter.

Each puts what it measures beside the published figure. A disagreement is reported, not tuned away.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.rl.agents import random_return
from rsi_engine.rl.envs import World
from rsi_engine.rl.session import Saved, StageResult
from rsi_engine.util.files import write_file

SCORE, CAP = "score", 200
Span = tuple[float, float]
"""The shares of the whole lab that are done when a stage begins and ends."""


def share_of(span: Span, share_of_stage: float) -> float:
    return span[0] + share_of_stage * (span[1] - span[0])


class Quick:
    """A stage so short that it keeps no state: a resume does it again."""

    def __init__(self, work: Callable[..., StageResult], *arguments: Any) -> None:
        self.outcome = functools.partial(work, *arguments)

    def saved(self) -> Saved:
        return {}

    def restore(self) -> None: ...

    def run(self) -> Iterator[list[Event]]:
        yield []


@functools.cache
def cartpole() -> World:
    return World("CartPole-v1", {}, CAP)


@functools.cache
def cartpole_references() -> list[Event]:
    lines = {"optimum": CAP, "random": random_return(cartpole(), 500)}
    return [events.Referenced(chart=SCORE, name=name, value=value) for name, value in lines.items()]


def save_report(folder: Path, settings: Struct, seeds: Sequence[int], news: list[Event]) -> None:
    report = {
        "settings": settings,
        "seeds": seeds,
        "results": [events.content(e) for e in news if isinstance(e, events.Concluded)],
        "claims": [events.content(e) for e in news if isinstance(e, events.Claimed)],
        "limits": [e.text for e in news if isinstance(e, events.Noticed)],
    }
    write_file(folder / "report.json", msgspec.json.format(msgspec.json.encode(report)))
