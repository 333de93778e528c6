"""Runs the shell commands of the tutorial and the worked examples, exactly as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import show
from support.model_server import fenced
from support.repositories import edit, git

ROOT = Path(__file__).parents[3]
COUNTING = """\
import os
import random
import zlib

from toolz import frequencies

rng = random.Random(int(os.environ.get("RSI_SEED", 0)))
data = rng.randbytes(200_000)
digest = 0
for start in range(120):
    counts = frequencies(data[start : start + 1000 * start])
    digest = zlib.crc32(repr(counts).encode(), digest)
print(digest)"""
FASTER_COUNTING = "Description: Count with `collections.Counter`, whose loop is in C.\n" + edit(
    "toolz/itertoolz.py",
    "    d = collections.defaultdict(int)\n    for item in seq:\n        d[item] += 1\n    return dict(d)",
    "    return dict(collections.Counter(iter(seq)))",
)


def follow(page, **variables):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.docker
def test_the_tutorial():
    follow("tutorial.md")
    assert show("first")["verdict"]["improved"] and show("second")["origin"]
    assert Path("sine/program.py").read_text() == Path("second/best.py").read_text()


@pytest.mark.docker
def test_the_worked_examples(server):
    Path("docs").symlink_to(ROOT / "docs")
    server.script = [fenced(COUNTING), FASTER_COUNTING]
    identity = {
        f"GIT_{role}_{part}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    }
    follow("examples.md", MODEL=" ".join(server.flags), **identity)
    assert git("library", "log", "-1", "--format=%s", "faster") == "Speed up frequencies\n"
    report = Path("speed-up/report.md").read_text()
    assert report.startswith("# Improved") and "| calls | passed |" in report
    assert show("packed")["verdict"]["improved"]


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
