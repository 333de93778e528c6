"""Whether `init` sets real projects up, and whether the first prompt has their hottest functions.

PROJECTS lists their folders, with colons between. Each needs its dependencies installed, and keeps
the `rsi.toml` that `init` writes. The set-up works if a run from it gets as far as asking a
scripted model. A function counts only if the prompt has all of its text.
"""

import asyncio
import os
import subprocess
import time
from pathlib import Path

from benchmarks import report
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from support.cli import COMMAND
from support.model_server import ModelServer

_HOTTEST = 3


def _first_prompt(root: Path, out: Path) -> str | None:
    flags = ["--proposals", "1", "--max-repairs", "0", "--confirm", "0", "--no-ui", "--out", out]
    with ModelServer() as server:
        subprocess.run([*COMMAND, "run", root, *flags, *server.flags], stdout=subprocess.DEVNULL)
        return server.prompts[0] if server.prompts else None


def _try(root: Path) -> str:
    began = time.perf_counter()
    if not (root / "rsi.toml").exists():
        subprocess.run([*COMMAND, "init", root], capture_output=True)
    seconds = time.perf_counter() - began
    if not (root / "rsi.toml").exists():
        return "init fails"
    out = Path(root.name).resolve()
    prompt = _first_prompt(root, out)
    if prompt is None:
        return "its set-up does not run"
    start = asyncio.run(read_state(RunFolder(out))).candidates["c0"].result
    spots = [spot for spot in start.hot_spots if spot.is_editable][:_HOTTEST]
    shown = []
    for spot in spots:
        lines = (root / spot.path).read_text().splitlines()[spot.first_line - 1 : spot.last_line]
        if "\n".join(lines) in prompt:
            shown.append(spot.function)
    return f"init took {seconds:.0f} s; {len(shown)} of {len(spots)} shown: {', '.join(shown)}"


def main() -> None:
    for folder in os.environ["PROJECTS"].split(":"):
        report(Path(folder).name, _try(Path(folder)))
