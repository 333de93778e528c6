"""Writes task folders, scores them as `rsi-tui eval` does, and imports a base image for Docker."""

import functools
import io
import re
import shutil
import subprocess
import tarfile
import textwrap
from pathlib import Path

import docker

from rsi_engine.launching.scoring import evaluate_plan, plan_evaluation

LOCAL = {"sandbox": "local", "unconfined": True}


def write_tree(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(text, str)
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode() if is_text else text)
    return Path(folder)


async def evaluate(folder, code=None, **options):
    """Returns the score, and all that the user was told."""
    notices = []
    plan = plan_evaluation(str(folder), LOCAL | options, code)
    return await evaluate_plan(plan, notices.append), " ".join(notices)


@functools.cache
def base_image():
    """Imports an image with a shell and no Python, made of this machine's own programs."""
    if docker.from_env().images.list("rsi-tui-test:shell"):  # Another test may be building on it.
        return "rsi-tui-test:shell"
    programs = {
        f"bin/{name}": shutil.which(name) for name in ("sh", "bash", "cat", "sleep", "mkdir")
    }
    listing = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
    libraries = {path: path for path in re.findall(r"(/\S+) \(0x", listing)}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w", dereference=True) as tar:
        for name, path in (programs | libraries).items():
            tar.add(path, name)
    docker.from_env().api.import_image_from_data(archive.getvalue(), "rsi-tui-test", "shell")
    return "rsi-tui-test:shell"
