"""Checks that the app says what is going on, what is best, why, and whether to believe it."""

import threading
from pathlib import Path

from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from support import inprocess, stored
from support.cli import write
from support.model_server import Raw, delta, fenced, sse
from support.repositories import CHEAPER_A, COST_FLAGS, write_costs
from support.screen import shown

WIDE = (140, 40)
BETTER = fenced(inprocess.HILL.format(", ".join(["3.0"] * 8)))
WITH_METRIC = (
    "def evaluate(program, seed):\n    return {'score': sum(program.weights()), 'mass': 7.25}"
)


async def test_a_reply_streams_in_and_the_result_screen_applies_it_and_goes_on(server):
    may_end = threading.Event()

    def slowly():
        yield from sse(delta("Description: raise every weight\nI will [b]raise"), done=False).chunks
        may_end.wait(60)
        yield from sse(delta(f" them.\n{BETTER}", "stop")).chunks

    server.script = [Raw(slowly()), BETTER]
    task = write(inprocess.write_hill(), evaluate_py=WITH_METRIC)
    options = {"model": "scripted", "base_url": server.url, "sandbox": "local", "unconfined": True}
    folder = await launch.start(
        make_plan(str(task), options | {"proposals": 1}), None, lambda *_: None
    )
    app = RsiApp(folder)
    async with app.run_test(size=WIDE, notifications=True) as pilot:
        await shown(app, "I will [b]raise")
        assert "Nothing has beaten it yet" in await shown(
            app, "c1 edit of c0 · scripted is writing"
        )
        may_end.set()
        await shown(app, "Improved: score is higher by 16")
        await shown(app, "+    return [3.0, 3.0")
        await shown(app, "Next  a  Apply the change to your files")
        await pilot.press("a", "y")
        await shown(app, "Changed program.py")
        assert "3.0" in (task / "program.py").read_text()
        await pilot.press("escape")
        screen = await shown(app, "c1 against the start, c0")
        assert all(words in screen for words in ("exact", "+16", "7.25", "raise every weight"))
        await pilot.press("c", "ctrl+u", *"--seeds 3", "enter")
        await shown(app, "cannot change its --seeds")
        await pilot.press("ctrl+u", *"--model none", "enter")
        await shown(app, "How much more?")
        await pilot.press("ctrl+u", *"1 proposal", "enter")
        await shown(app, "2 proposals")
    assert (await read_state(folder)).changes[0][1].startswith("--model scripted → none")


async def test_the_diff_follows_the_cursor_by_file_against_the_parent_or_the_start(server):
    server.script = [CHEAPER_A, CHEAPER_A.replace("a.py", "b.py").replace("10", "20")]
    await inprocess.run(
        write_costs(),
        server=server,
        proposals=2,
        operators="edit",
        generation_concurrency=1,
        seed=1,
        **COST_FLAGS,
    )
    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(80, 24)) as pilot:
        assert "── lib/a.py" not in await shown(app, "── lib/b.py, line 1")
        await pilot.press("d")
        await shown(app, "── lib/a.py, line 1")
        await pilot.press("5")
        await shown(app, "── lib/b.py, line 1")
        await pilot.press("1", "G")
        await shown(app, "The repository as it was")


async def test_the_form_suggests_commands_and_keeps_what_was_typed():
    write("tests", test_it_py="")
    write(".", bench_py="")
    write("crate", Cargo_toml="")
    app = RsiApp()
    async with app.run_test(size=WIDE) as pilot:
        await pilot.press("n", "ctrl+n")
        await shown(app, "run . --command 'python bench.py' --check 'python -m pytest -q'")
        await pilot.press("down", "ctrl+u", *"./go", "up", "ctrl+u", *"crate")
        await shown(
            app, "run crate --command ./go --check 'cargo test' --setup 'cargo build --release'"
        )


async def test_choosing_a_seed_draws_its_own_curve():
    app = RsiApp(stored.unpack("training", "2"))
    async with app.run_test(size=(160, 48)) as pilot:
        await shown(app, "quartiles")
        await pilot.press("j")
        await shown(app, "── seed ")
