"""Reviews a space before a run, and reads a tuning run's results, with a user's keys."""

import tomllib
from pathlib import Path

import pytest

from rsi_engine.launching.saved_params import save_params
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support import inprocess
from support.screen import shown
from support.tuning import FLAGS, PARAMS, write_trainer


async def test_a_space_is_reviewed_changed_and_saved():
    root = write_trainer()
    (root / "rsi.toml").write_text('# Ours.\nmetric = "loss"  # Printed last.\n')
    app = RsiApp()
    async with app.run_test(size=(120, 40)) as pilot:
        await shown(app, "Press n, then Enter")
        await pilot.press("n", "ctrl+n")
        await shown(app, "What to tune")
        fields = {"subject": str(root), "command": FLAGS["command"], "metric": "loss"}
        for key, value in (fields | {"direction": "minimise", "more": "--param lr"}).items():
            app.screen.query_one(f"#repository-{key}").value = value
        await pilot.press("ctrl+t")
        assert "✓ lr" in await shown(app, "1e-5..0.1:log")

        await pilot.press("enter")
        await shown(app, "Give lr a range")
        app.screen.query_one("Input").value = "0..1:log"
        await pilot.press("enter")
        await shown(app, "cannot reach zero")
        app.screen.query_one("Input").value = "1e-3..1:log"
        await pilot.press("enter")
        await shown(app, "0.001..1.0:log")
        await pilot.press("down", "space", "s")
        await shown(app, "Enter starts it")
        assert app.screen.query_one("#repository-more").value == ""
        assert app.screen.query_one("#repository-param").value == "lr=0.001..1.0:log depth=1..8:log"
    saved = (root / "rsi.toml").read_text()
    assert saved.startswith('# Ours.\nmetric = "loss"  # Printed last.\n')
    assert tomllib.loads(saved)["param"] == ["lr=0.001..1.0:log", "depth=1..8:log"]


def test_saving_keeps_a_files_line_ends_and_never_replaces_one_that_it_cannot_read():
    path = Path("rsi.toml")
    path.write_bytes(b'\xef\xbb\xbfparam = ["old"]  # Why.\r\ncheck = "true"\r\n')
    save_params(Path(), ["kind='a,b',\"it's\""])
    assert path.read_bytes() == (
        b'\xef\xbb\xbfparam = ["kind=\'a,b\',\\"it\'s\\""]  # Why.\r\ncheck = "true"\r\n'
    )
    path.write_text("param = [")
    with pytest.raises(UsageError, match="is not TOML"):
        save_params(Path(), ["lr"])
    assert path.read_text() == "param = ["


async def test_a_tuning_run_has_a_column_an_importance_and_a_plot_for_each_setting():
    params = [*PARAMS[:2], "kind=a,b,'[red]\x1b[2J'"]
    await inprocess.run(write_trainer(), param=params, proposals=9, confirm=0, **FLAGS)
    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(160, 48)) as pilot:
        screen = await shown(app, "% ▆")
        heading = next(line for line in screen.splitlines() if " loss " in line and " id " in line)
        assert heading.split("│")[1].split()[2:] == [
            "loss",
            "±",
            "95%",
            "lr",
            "depth",
            "kind",
            "size",
        ]
        assert "[red]" in screen and "\x1b" not in screen and "Family tree" not in screen
        await pilot.press("2", "g")
        assert "1e-5" in await shown(app, "by lr · lower is better")
        await pilot.press("x", "x")
        await shown(app, "by kind")
        await pilot.press("1", "right")
        await shown(app, "← depth")
