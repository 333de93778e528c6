"""The main screens, as text. After a change that is meant: `SNAPSHOTS=update pytest THIS_FILE`."""

import os
import re
import time
from pathlib import Path

import pytest

from rsi_engine.runner import doctor
from rsi_engine.storage.reader import read_state
from rsi_tui.app import RsiApp
from support import stored
from support.screen import screen_text, shown

SCREENS = {
    "picker": (None, [], "4 runs"),
    "form": (None, ["n"], "Enter starts it"),
    "run": ("policy", [], "finished"),
    "tree": ("shinka", ["2"], "to the best"),
    "curve": ("policy", ["3"], "by proposals"),
    "detail": ("policy", ["enter", "2"], "+++"),
    "training": ("training", [], "so far"),
    "codelab": ("codelab", [], "speed-up"),
}


@pytest.fixture
def _in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def without_scrollbars(app):
    """They are mostly colour, which text does not keep."""
    return re.sub("[▁-▇](?= │)", " ", screen_text(app))


async def found():
    yield doctor.Finding("Docker", "ok", "it answers")


@pytest.mark.usefixtures("_in_utc")
@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids="{0[0]}x{0[1]}".format)
@pytest.mark.parametrize("screen", SCREENS)
async def test_it_looks_as_it_did(screen, size, monkeypatch):
    run, keys, words = SCREENS[screen]
    folders = {
        name: stored.unpack(name)
        for name in ([run] if run else ["policy", "model", "training", "codelab"])
    }
    now = (await read_state([*folders.values()][-1])).created + 7200
    monkeypatch.setattr("rsi_tui.screens.picker.time", type("Clock", (), {"time": lambda: now}))
    monkeypatch.setattr(doctor, "quick_checks", found)
    app, path = (
        RsiApp(folders.get(run)),
        Path(__file__).with_name("snapshots") / f"{screen}-{size[0]}x{size[1]}.txt",
    )
    async with app.run_test(size=size) as pilot:
        await shown(app, "Leaderboard" if run else "4 runs")
        await pilot.press(*keys)
        await shown(app, words)
        if os.environ.get("SNAPSHOTS") == "update":
            await pilot.pause(1.5)
            path.write_text(without_scrollbars(app))
        await shown(app, path.read_text(), seconds=15, read=without_scrollbars)
