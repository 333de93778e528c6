"""Compares the text of the app's main screens with stored snapshots.

After an intended change, rewrite them with `SNAPSHOTS=update pytest THIS_FILE`.
"""

import os
import re
import time
from pathlib import Path

import pytest

from rsi_engine.launching import doctor
from rsi_engine.runs.storage.reader import read_state
from rsi_tui.app.application import RsiApp
from support import stored
from support.screen import screen_text, shown

SCREENS = {
    "picker": (None, [], "4 runs"),
    "form": (None, ["n"], "Enter starts it"),
    "run": ("policy", [], "finished"),
    "tree": ("shinka", ["2"], "to the best"),
    "curve": ("policy", ["3"], "by episodes"),
    "detail": ("policy", ["enter", "2"], "+++"),
    "training": ("training", [], "greedy"),
    "result": ("short", ["w"], "Findings"),
    "help": ("policy", ["question_mark"], "Terms"),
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
    """Returns the screen's text without scrollbars, which are mostly colour that text loses."""
    return re.sub("[▁-▇](?= │)", " ", screen_text(app))


async def fake_quick_checks():
    yield doctor.Finding("Docker", "ok", "it answers")


@pytest.mark.usefixtures("_in_utc")
@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids="{0[0]}x{0[1]}".format)
@pytest.mark.parametrize("screen", SCREENS)
async def test_the_screen_matches_its_snapshot(screen, size, monkeypatch):
    run, keys, words = SCREENS[screen]
    folders = {
        name: stored.unpack(name, "3" if name == "short" else "1")
        for name in ([run] if run else ["policy", "model", "training", "codelab"])
    }
    now = (await read_state([*folders.values()][-1])).created + 7200
    monkeypatch.setattr(
        "rsi_tui.app.widgets.run_table.time", type("Clock", (), {"time": lambda: now})
    )
    monkeypatch.setattr(doctor, "quick_checks", fake_quick_checks)
    app = RsiApp(folders.get(run))
    path = Path(__file__).with_name("snapshots") / f"{screen}-{size[0]}x{size[1]}.txt"
    async with app.run_test(size=size) as pilot:
        await shown(app, "Leaderboard" if run else "4 runs")
        await pilot.press(*keys)
        await shown(app, words)
        if os.environ.get("SNAPSHOTS") == "update":
            await pilot.pause(1.5)
            path.write_text(without_scrollbars(app))
        await shown(app, path.read_text(), seconds=15, read=without_scrollbars)
