"""Starts, compares, controls, watches and exports runs with the keys that a user presses."""

import asyncio
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.config.spec import Budget
from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.app.screens.run import RunScreen
from rsi_tui.app.widgets.picture import scale_to_fit
from support import inprocess, stored
from support.cli import query
from support.repositories import CHEAPER_A, COST_FLAGS, write_costs
from support.screen import screen_text, shown

WIDE = (160, 48)


async def test_two_keys_start_a_first_run():
    app = RsiApp()
    async with app.run_test(size=(80, 24)) as pilot:
        await shown(app, "Press n, then Enter")
        await pilot.press("n", "enter")
        assert "Acrobot-v1" in await shown(app, "● running")
    assert (await read_state(app.watched)).budget.minutes == 2


async def test_a_pane_may_be_chosen_while_the_screen_opens_or_closes(monkeypatch):
    mount = RunScreen.mount

    def mount_and_choose(screen, *widgets, **where):
        mounting = mount(screen, *widgets, **where)
        screen.action_pane("curve")
        return mounting

    monkeypatch.setattr(RunScreen, "mount", mount_and_choose)
    app = RsiApp(stored.unpack("policy"))
    async with app.run_test(size=(80, 24)) as pilot:
        await shown(app, "finished")
        await pilot.pause()
        assert app.focused.id == "curve"
        screen = app.screen
    screen.action_pane("family")


async def test_the_form_checks_as_one_types_and_shows_the_command(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    app = RsiApp()
    async with app.run_test(size=WIDE) as pilot:
        await pilot.press("n", *"blackjak")
        assert "sk-planted" not in await shown(app, "Did you mean blackjack?")
        await shown(app, "found OPENAI_API_KEY")
        await pilot.press("ctrl+u", *"Nope-v0", "down", *"[/]")
        await shown(app, "--minutes must be a number, not '[/]'")
        await pilot.press("ctrl+u", "1", "enter")
        await shown(app, "There is no Gymnasium environment")
        await pilot.press("ctrl+n", "ctrl+u", *"gone", "down", *"make bench")
        await shown(app, "$ rsi-tui run gone --command 'make bench'")
        await shown(app, "there is no folder gone")
        await pilot.press("ctrl+n", "up", *"--epochs 3")
        await shown(app, "$ rsi-tui train CartPole-v1 --epochs 3")
        await shown(app, "--epochs is a setting of --algo ppo only")
        await pilot.press("ctrl+u", *"--help")
        await shown(app, "No such option")
        await pilot.press("ctrl+n", *"bandit", "down", *"0-2", "ctrl+y")
        assert app.clipboard == "rsi-tui lab bandit --seeds 0-2"
        await pilot.press("enter")
        await shown(app, "epsilon-greedy")
    assert len([*Path("runs").iterdir()]) == 1, "a start that fails leaves no run"


async def test_the_picker_compares_all_of_a_task_or_the_marked_runs():
    for name in ("policy", "shinka", "sample"):
        stored.unpack(name)
    app = RsiApp()
    async with app.run_test(size=WIDE) as pilot:
        await shown(app, "3 runs")
        await pilot.press("c")
        screen = await shown(app, "the best score so far, by episodes")
        assert "━ shinka" in screen and "━ sample" in screen
        await pilot.press("x")
        await shown(app, "by seconds")
        await pilot.press("escape", "j", "space", "space", "c")
        await shown(app, "different tasks")


def set_editor(monkeypatch, change):
    """Makes the editor a script that replaces the file's `text` by the expression `change`."""
    script = f"import pathlib, sys; p = pathlib.Path(sys.argv[1]); text = p.read_text(); p.write_text({change})"
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", script]))


async def test_a_paused_run_takes_a_hint_a_budget_a_parent_and_an_edit(server, monkeypatch):
    server.script = inprocess.climber(seed=0)
    options = {"model": "scripted", "base_url": server.url, "sandbox": "local", "unconfined": True}
    folder = await launch.create_run(
        make_plan(str(inprocess.write_hill()), options), Path("runs/a")
    )
    await launch.resume(folder, Budget(), lambda *_: None)
    app = RsiApp(folder)
    async with app.run_test(size=WIDE) as pilot:
        await shown(app, "● running")
        await pilot.press("p")
        await shown(app, "‖ paused")
        await pilot.press("t", *"go [up]", "enter", "b", "ctrl+u", *"9 proposals", "enter")
        await shown(app, "/1,009 proposals")
        await pilot.press("slash", *"starting", "enter", "n")
        await shown(app, "c0 is to be bred next")
        set_editor(monkeypatch, "text + '(:'")
        await pilot.press("e")
        await shown(app, "SyntaxError")
        set_editor(monkeypatch, "text[:-2].replace('[', '[3.0 + n for n in range(8)] or [')")
        await pilot.press("y")
        await shown(app, "user of c0: your edit")
    await launch.stop(folder)
    state = await read_state(folder)
    bred, edited = (each for each in state.candidates.values() if each.request)
    assert bred.order.parents[0] == "c0" and state.best is edited and state.hint == "go [up]"
    assert (folder.edits / "c0-1.py").read_text() == edited.code


async def test_a_repositorys_candidate_shows_its_diff_and_is_edited_as_files(server, monkeypatch):
    server.script = [CHEAPER_A]
    await inprocess.run(write_costs(), server=server, proposals=1, **COST_FLAGS)
    app = RsiApp(folder := RunFolder(Path("run").absolute()))
    async with app.run_test(size=WIDE, notifications=True) as pilot:
        await shown(app, "Improved: 30 → 24")
        await pilot.press("enter", "2")
        assert "+COST = 4" in await shown(app, "+++ b/lib/a.py")
        set_editor(monkeypatch, "text.replace('COST = 4', 'COST = 1')")
        await pilot.press("e")
        await shown(app, "when the run is resumed")
    inbox.send(folder, commands.Extend(Budget(proposals=1)))
    assert (await inprocess.finish(folder)).verdict.best == 21


@pytest.mark.parametrize("command", ["true", "false", "no-such-editor", "'"])
async def test_an_editor_that_changes_nothing_or_fails_sends_nothing(command, monkeypatch):
    monkeypatch.setenv("VISUAL", command)
    app = RsiApp(folder := stored.unpack("policy"))
    async with app.run_test(size=WIDE, notifications=True) as pilot:
        await shown(app, "finished")
        await pilot.press("enter", "e")
        await shown(app, "Nothing was changed" if command == "true" else "The editor")
        await pilot.press("n")
        await shown(app, "when the run is resumed")
    assert [type(command) for _, command in inbox.waiting(folder)] == [commands.Breed]


async def test_a_policy_plays_in_the_terminal_and_the_run_is_exported():
    app = RsiApp(folder := stored.unpack("policy"))
    async with app.run_test(size=(80, 24), notifications=True) as pilot:
        await shown(app, "finished")
        await pilot.press("v")
        first = (await shown(app, "steps, on seed")).splitlines()[0]
        await shown(app, "▀" * 60)
        await pilot.press("space", "n")
        async with asyncio.timeout(60):
            while screen_text(app).splitlines()[0] == first:
                await pilot.pause(0.05)
        await shown(app, "steps, on seed")
        await pilot.press("escape", "o")
        await shown(app, "report.html")
    assert (folder.path / "export/best.py").exists()


async def test_a_packing_is_drawn():
    options = {"proposals": 1, "operators": "mutate", "env_arg": {"n": 4}}
    app = RsiApp(await launch.start(make_plan("circle-packing", options), None, lambda *_: None))
    async with app.run_test(size=(80, 24)) as pilot:
        await shown(app, "Leaderboard")
        await pilot.press("v")
        await shown(app, "▀" * 40)
        assert len(np.unique(app.screen.query_one("#picture")._cells >> 24)) >= 5


@given(*[st.integers(1, 60)] * 4, st.integers(0, 255))
def test_a_picture_fits_any_pane_and_keeps_its_colour(rows, columns, width, height, shade):
    fitted = scale_to_fit(np.full((rows, columns, 3), shade, np.uint8), width, 2 * height)
    assert len(fitted) % 2 == 0 and len(fitted) <= 2 * height and fitted.shape[1] <= width
    assert (fitted == shade).all()


async def test_a_curve_with_missing_and_huge_values_is_drawn():
    folder = stored.unpack("training")
    query(
        folder.path,
        "UPDATE events SET data = json_set(data, '$.mean', 1e308, '$.values', json('[null, null]')) WHERE type = 'observed' AND seq % 3 = 0",
    )
    assert any(each.mean == 1e308 for each in await inprocess.logged(folder.path, events.Observed))
    app = RsiApp(folder)
    async with app.run_test(size=WIDE):
        assert "┤" in await shown(app, "quartiles")
