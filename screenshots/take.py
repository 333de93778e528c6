"""Takes the docs' screenshots and the README's animation from real runs, in about five minutes.

It needs Docker and the DejaVu fonts. With `LIGHT=folder`, a set in a light theme goes there too.
"""

import asyncio
import contextlib
import io
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import resvg_py
from PIL import Image

from rsi_engine.launching import launch
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.options import start_commands

HERE = Path(__file__).resolve().parent
FOLDERS_BY_THEME = {"textual-dark": HERE}
if light := os.environ.get("LIGHT"):
    FOLDERS_BY_THEME["textual-light"] = Path(light).resolve()
SIZE = (140, 40)
RESULT_SIZE = (150, 33)
SECONDS_PER_FRAME = 4
FRAME_MS = 500
LAST_FRAME_MS = 6000
FRAME_OF_SCREENSHOT = 20
ANIMATION_WIDTH = 1200
VERIFY = """verify examples/wordstats --patch examples/{}.patch
    --command "python bench.py" --check "python -m unittest discover -s tests" """
TUNE = """run examples/spirals --command "python train.py" --metric val_loss --direction minimise
    --param learning_rate=0.001..1:log --param hidden_size=8,16,32 --param momentum
    --proposals 20"""


async def start(command: str) -> RunFolder:
    plan, out = await start_commands.plan_command_line(shlex.split(command))
    return await launch.start(plan, out, lambda *_: None)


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
    name: str, folder: RunFolder | None, *keys: str, wait: float = 0.5, size: tuple[int, int] = SIZE
) -> None:
    app = RsiApp(folder)
    async with app.run_test(size=size) as pilot:
        await pilot.pause(2)
        await pilot.press(*keys)
        await pilot.pause(wait)
        await save(app, name)


async def film(folder: RunFolder) -> None:
    """Watches a run to its result screen, and takes the pictures that need a live run."""
    app = RsiApp(folder)
    frames = []
    async with app.run_test(size=SIZE):
        while not frames or folder.is_live():
            await asyncio.sleep(SECONDS_PER_FRAME)
            frames.append(app.export_screenshot())
            if len(frames) == FRAME_OF_SCREENSHOT:
                await save(app, "run")
                await take_screenshot("picker", None)
        await save(app, "policy")
        frames.append(app.export_screenshot())
    pictures = (Image.open(io.BytesIO(as_png(svg, ANIMATION_WIDTH))) for svg in frames)
    first, *rest = (
        each.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE) for each in pictures
    )
    times = [*[FRAME_MS] * len(rest), LAST_FRAME_MS]
    first.save(HERE / "run.gif", save_all=True, append_images=rest, duration=times, loop=0)


async def main() -> None:
    improved = await run_to_end(VERIFY.format("faster"))
    await take_screenshot("result", improved, "w", size=RESULT_SIZE)
    refused = await run_to_end(VERIFY.format("wrong"))
    await take_screenshot("refused", refused, "w", size=RESULT_SIZE)
    await take_screenshot("tuning", await run_to_end(TUNE), "2", "g")
    await take_screenshot("training", await run_to_end("train CartPole-v1"), "j")
    await take_screenshot("form", None, "n", wait=4)
    live = await start("run LunarLander-v3 --minutes 2")
    try:
        await film(live)
    finally:
        await launch.stop(live)
    await take_screenshot("detail", live, "enter", "2")
    await take_screenshot("play", live, "v", wait=8)


with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    os.environ["XDG_STATE_HOME"] = scratch
    shutil.copytree(HERE.parent / "docs" / "examples", "examples")
    asyncio.run(main())
