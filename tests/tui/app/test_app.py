"""Drives the run screen, the detail screen and the picker by their keys, on real runs."""

from pathlib import Path

from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.rendering import estimates
from support import inprocess
from support.cli import query, stop_engine
from support.model_server import fenced
from support.screen import shown

WIDE = (160, 48)
UNSAFE_TEXT = "[/] [bold]obs[i] \x1b[2J 宽字符 " + "x" * 100_000


def folder(name="run"):
    return RunFolder(Path(name).absolute())


async def test_the_panes_show_a_run_and_share_a_selection(hill):
    state = await inprocess.run(hill, proposals=30, concurrency=1)
    app = RsiApp(folder())
    async with app.run_test(size=WIDE) as pilot:
        await shown(app, "■ finished")
        screen = await shown(app, "Finished: ")
        for words in ("Leaderboard", "Family tree", "Learning curve", "Activity", "no model"):
            assert words in screen
        assert screen.count(estimates.score_text(state.best, state)) >= 3
        await pilot.press("j", "j", "j", "j", "j", "j")
        chosen = app.screen.query_one("#leaderboard").current
        assert chosen == sorted(state.candidates.scored, key=lambda each: -each.fitness)[6].id
        await pilot.pause(0.6)  # The other panes follow a moment later.
        assert app.screen.query_one("#family").current == chosen
        await pilot.press("x")
        await shown(app, "by minutes")
        await pilot.press("enter")
        await shown(app, "def weights")
        await pilot.press("2")
        await shown(app, f"+++ {chosen}")
        app.theme = "textual-light"
        await pilot.pause(0.3)
        await shown(app, f"+++ {chosen}")
        await pilot.press("w", "escape", "slash", *"start", "enter")
        assert Path(f"{state.id}-{chosen}.py").read_text() == state.candidates[chosen].code
        assert len(app.screen.query_one("#leaderboard").rows) == 1
        await pilot.press("question_mark")
        await shown(app, "Maximise this pane")


async def test_at_80_by_24_the_panes_fold_into_tabs(hill):
    await inprocess.run(hill, proposals=45, search="lineage", families=3, batch_size=4)
    app = RsiApp(folder())
    async with app.run_test(size=(80, 24)) as pilot:
        assert "steps to the best" not in await shown(app, "scored ·")
        await pilot.press("tab", "G")
        screen = await shown(app, "■ finished")
        assert "Culled" in screen and "scored ·" not in screen
        await pilot.press("3", "i")
        await shown(app, "in family 1")


async def test_markup_and_escape_codes_from_a_model_are_shown_as_plain_text(hill, server):
    code = inprocess.HILL.format(", ".join(["2.0"] * 8)) + f"# {UNSAFE_TEXT}\n"
    server.script = [
        fenced(f"raise ValueError({UNSAFE_TEXT[:40]!r})"),
        f"Name: {UNSAFE_TEXT}\nDescription: {UNSAFE_TEXT}\n{fenced(code)}",
    ]
    await inprocess.run(hill, server=server, proposals=1)
    app = RsiApp(folder())
    async with app.run_test(size=WIDE) as pilot:
        await shown(app, "[/] [bold]obs[i] \ufffd[2J 宽字符")
        await pilot.press("enter")
        for key, words in (
            ("1", "# [/] [bold]obs[i]"),
            ("2", "+# [/] [bold]obs[i]"),
            ("3", "seed 0"),
            ("4", "Prompt to scripted"),
        ):
            await pilot.press(key)
            assert "\x1b" not in await shown(app, words)


async def test_a_run_is_resumed_steered_killed_and_stopped_from_the_app(hill):
    await inprocess.run(
        hill,
        "runs/a",
        proposals=2,
        operators="mutate",
        sandbox="local",
        unconfined=True,
        concurrency=1,
    )
    app, run = RsiApp(), folder("runs/a")
    async with app.run_test(size=WIDE) as pilot:
        await shown(app, "✓ finished")
        await pilot.press("r")
        await shown(app, "How much more?")
        await pilot.press(*"5 hours", "enter")
        await shown(app, "Give a number and a unit")
        await pilot.press("ctrl+u", *"5 minutes", "enter")
        await shown(app, "Leaderboard")
        await pilot.press("p")
        await shown(app, "‖ paused")
        stop_engine(run)
        await shown(app, "engine died")
        await pilot.press("y")
        await shown(app, "● running")
        await pilot.press("s")
        await shown(app, "Stop this run?")
        await pilot.press("y")
        await shown(app, "r resumes")
    state = await read_state(run)
    assert state.engine.stopped.status == "stopped" and state.budget.minutes >= 5


async def test_the_picker_filters_and_deletes_and_a_damaged_run_hides_no_other(hill):
    for name in ("a", "b"):
        await inprocess.run(
            hill, f"runs/{name}", proposals=1, search={"a": "sample", "b": "elite"}[name]
        )
    query("runs/b", "PRAGMA user_version = 99")
    app = RsiApp()
    async with app.run_test(size=(80, 24)) as pilot:
        assert "✗ newer" in await shown(app, "✓ finished")
        await pilot.press("j", "enter")
        await shown(app, "Upgrade rsi-tui")
        await pilot.press("escape")
        await shown(app, "2 runs")
        await pilot.press("slash", *"sample", "enter", "d")
        await shown(app, "cannot be undone")
        await pilot.press("enter")
        assert Path("runs/a").exists()
        await pilot.press("d")
        await shown(app, "cannot be undone")
        await pilot.press("y")
        await shown(app, "No run matches")
    assert [path.name for path in Path("runs").iterdir()] == ["b"]
