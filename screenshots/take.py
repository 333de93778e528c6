"""Takes the docs' screenshots and the README's animation from real runs, in about five minutes.

It needs Docker and the DejaVu fonts. With `LIGHT=folder`, a set in a light theme goes there too.
"""

import asyncio
import contextlib
import io
import os
import tempfile
from pathlib import Path

import resvg_py
from PIL import Image

from rsi_engine.launching import launch
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.options.start_commands import plan_command_line

HERE = Path(__file__).resolve().parent
FOLDERS_BY_THEME = {"textual-dark": HERE}
if light := os.environ.get("LIGHT"):
    FOLDERS_BY_THEME["textual-light"] = Path(light).resolve()
SIZE = (140, 40)
SECONDS_PER_FRAME, FRAME_MS, LAST_FRAME_MS, ANIMATION_WIDTH = 4, 500, 4000, 1200


async def start(command: str) -> RunFolder:
    return await launch.start(*await plan_command_line(command.split()), lambda *_: None)


async def run_to_end(command: str) -> RunFolder:
    folder = await start(command)
    while folder.is_live():
        await asyncio.sleep(0.2)
    return folder


def as_png(svg: str, width: int | None = None) -> bytes:
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace("arial", "DejaVu Sans")
    return bytes(resvg_py.svg_to_bytes(svg_string=svg, width=width))


async def save(app: RsiApp, name: str) -> None:
    for theme, place in reversed(FOLDERS_BY_THEME.items()):
        app.theme = theme
        await asyncio.sleep(1)
        (place / f"{name}.png").write_bytes(as_png(app.export_screenshot()))


async def take_screenshot(
    name: str, folder: RunFolder | None, *keys: str, wait: float = 1.5
) -> None:
    app = RsiApp(folder)
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(2)
        await pilot.press(*keys)
        await pilot.pause(wait)
        await save(app, name)


async def film(folder: RunFolder) -> None:
    """Watches a run to its result screen, and takes the pictures that need a live run."""
    app, frames = RsiApp(folder), []
    async with app.run_test(size=SIZE):
        while not frames or folder.is_live():
            await asyncio.sleep(SECONDS_PER_FRAME)
            frames.append(app.export_screenshot())
            if len(frames) == 18:
                await save(app, "run")
                await take_screenshot("picker", None)
        await save(app, "result")
        frames.append(app.export_screenshot())
    pictures = (Image.open(io.BytesIO(as_png(svg, ANIMATION_WIDTH))) for svg in frames)
    first, *rest = (
        each.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE) for each in pictures
    )
    times = [*[FRAME_MS] * len(rest), LAST_FRAME_MS]
    first.save(HERE / "run.gif", save_all=True, append_images=rest, duration=times, loop=0)


async def main() -> None:
    await run_to_end("run CartPole-v1 --target 500")
    await run_to_end("run bitcoin --search shinka --minutes 0.1")
    await run_to_end("run blackjack --search alphaevolve --minutes 0.1")
    await take_screenshot("codelab", await run_to_end("lab codelab"))
    await take_screenshot("training", await run_to_end("train CartPole-v1"), "2", "j", "j")
    await take_screenshot("form", None, "n", wait=6)
    live = await start("run LunarLander-v3 --controller dqn --minutes 2")
    try:
        await film(live)
    finally:
        await launch.stop(live)
    await take_screenshot("detail", live, "enter", "2")
    await take_screenshot("play", live, "v", wait=8)


with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch
    asyncio.run(main())
