"""Takes the docs' screenshots from real runs, in about five minutes.

It needs Docker and the DejaVu fonts. `THEME=textual-light TO=folder` takes a set to look at.
"""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

import resvg_py

from rsi_engine import launch
from rsi_engine.runs import RunFolder
from rsi_tui.app import RsiApp
from rsi_tui.cli.planning import plan_of

PLACE = Path(os.environ.get("TO") or Path(__file__).parent).resolve()
SIZE = (140, 38)


async def start(command: str) -> RunFolder:
    return await launch.start(*await plan_of(command.split()), lambda *_: None)


async def finished(command: str) -> RunFolder:
    folder = await start(command)
    while folder.is_live():
        await asyncio.sleep(0.2)
    return folder


async def shoot(name: str, folder: RunFolder | None, *keys: str, wait: float = 1.5) -> None:
    app = RsiApp(folder)
    app.theme = os.environ.get("THEME", app.theme)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(2)
        await pilot.press(*keys)
        await pilot.pause(wait)
        svg = app.export_screenshot()
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace("arial", "DejaVu Sans")
    (PLACE / f"{name}.png").write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg)))


async def main() -> None:
    await finished("run CartPole-v1 --target 500")
    await finished("run bitcoin --search shinka --minutes 0.1")
    await finished("run blackjack --search alphaevolve --minutes 0.1")
    await shoot("codelab", await finished("lab codelab"))
    await shoot("training", await finished("train CartPole-v1 --hidden 64,64 --steps 20000"))
    await shoot("form", None, "n", wait=6)
    live = await start("run LunarLander-v3 --minutes 3")
    try:
        await asyncio.sleep(70)
        await shoot("run", live)
        await shoot("picker", None)
    finally:
        await launch.stop(live)
    await shoot("detail", live, "enter", "2")
    await shoot("play", live, "v", wait=8)


with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch
    asyncio.run(main())
