"""Takes the docs' screenshots from real runs, in about five minutes.

It needs Docker and the DejaVu fonts. With `LIGHT=folder`, a set in a light theme goes there too.
"""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

import resvg_py

from rsi_engine.runner import launch
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.options.start_commands import plan_command_line

FOLDERS_BY_THEME = {"textual-dark": Path(__file__).resolve().parent}
if light := os.environ.get("LIGHT"):
    FOLDERS_BY_THEME["textual-light"] = Path(light).resolve()
SIZE = (140, 38)


async def start(command: str) -> RunFolder:
    return await launch.start(*await plan_command_line(command.split()), lambda *_: None)


async def run_to_end(command: str) -> RunFolder:
    folder = await start(command)
    while folder.is_live():
        await asyncio.sleep(0.2)
    return folder


async def take_screenshot(
    name: str, folder: RunFolder | None, *keys: str, wait: float = 1.5
) -> None:
    app = RsiApp(folder)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(2)
        await pilot.press(*keys)
        await pilot.pause(wait)
        for theme, place in FOLDERS_BY_THEME.items():
            app.theme = theme
            await pilot.pause(1)
            svg = app.export_screenshot()
            svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace("arial", "DejaVu Sans")
            (place / f"{name}.png").write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg)))


async def main() -> None:
    await run_to_end("run CartPole-v1 --target 500")
    await run_to_end("run bitcoin --search shinka --minutes 0.1")
    await run_to_end("run blackjack --search alphaevolve --minutes 0.1")
    await take_screenshot("codelab", await run_to_end("lab codelab"))
    await take_screenshot(
        "training", await run_to_end("train CartPole-v1 --hidden 64,64 --train-every 4")
    )
    await take_screenshot("form", None, "n", wait=6)
    live = await start("run LunarLander-v3 --minutes 5")
    try:
        while (await read_state(live)).usage.total.episodes < 3500 and live.is_live():
            await asyncio.sleep(2)
        await take_screenshot("run", live)
        await take_screenshot("picker", None)
    finally:
        await launch.stop(live)
    await take_screenshot("detail", live, "enter", "2")
    await take_screenshot("play", live, "v", wait=8)


with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch
    asyncio.run(main())
