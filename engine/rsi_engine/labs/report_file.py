"""Writes a lab's results, claims and limitations to `report.json`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, json

from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.util.files import write_file


def save_report(folder: Path, settings: Struct, seeds: Sequence[int], emitted: list[Event]) -> None:
    report = {
        "settings": settings,
        "seeds": seeds,
        "results": [events.content(e) for e in emitted if isinstance(e, events.Concluded)],
        "claims": [events.content(e) for e in emitted if isinstance(e, events.Claimed)],
        "limits": [e.text for e in emitted if isinstance(e, events.Noticed)],
    }
    write_file(folder / "report.json", json.format(json.encode(report)))
