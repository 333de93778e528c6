"""Runs the shell commands of the README and the manual, exactly as they are printed."""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rsi_tui.cli.main import root
from support.cli import rsi, show
from support.model_server import fenced
from support.policies import plain_loop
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


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLLOWED = ("tutorial", "repositories", "verdict", "tuning", "tasks", "training")
NEEDS_A_MODEL = "# Needs a model.\n"


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)


def follow(name, **variables):
    """Runs a page's commands in a folder that looks like a checkout, and returns their output."""
    assert name in FOLLOWED
    Path("docs").symlink_to(ROOT / "docs")
    script = "".join(blocks(ROOT / "docs" / f"{name}.md"))
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.docker
def test_the_tutorial():
    follow("tutorial")
    assert show("first")["verdict"]["improved"]
    second = show("second")
    assert second["origin"] and second["usage"]["operators"]["tune"]["proposals"]
    assert Path("sine/program.py").read_text() == Path("second/best.py").read_text()


@pytest.mark.docker
def test_a_library_is_sped_up(server):
    server.script = [fenced(COUNTING), FASTER_COUNTING]
    identity = {
        f"GIT_{role}_{part}": "test"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    }
    follow("repositories", MODEL=" ".join(server.flags), **identity)
    assert git("library", "log", "-1", "--format=%s", "faster") == "Speed up frequencies\n"
    report = Path("speed-up/report.md").read_text()
    assert report.startswith("# Improved") and "| calls | passed |" in report


@pytest.mark.docker
def test_one_patch_is_improved_and_the_other_is_refused():
    printed = follow("verdict")
    assert re.search(r"(?m)^Improved: [\d.]+ times as fast$", printed)
    assert "┃" in printed and "✓ passed        calls: " in printed and "+    counts = " in printed
    [block] = blocks(ROOT / "docs" / "verdict.md")
    words = shlex.split(block.replace("\\\n", "").replace("faster.patch", "wrong.patch"))
    assert re.search(r"(?m)^Refused: `most_common\(", rsi(*words[1:], code=4).stdout)


@pytest.mark.docker
def test_a_script_is_tuned():
    printed = follow("tuning")
    assert "Improved: val_loss is lower by " in printed and "20 trials, " in printed
    assert "episode" not in printed


@pytest.mark.docker
def test_cartpole_is_solved_and_a_heuristic_is_improved():
    printed = follow("tasks")
    assert show("packed")["verdict"]["improved"] and "rsi-tui apply packed" in printed
    assert all(
        words in printed for words in ("Held-out return", "Best constant", "$0.00, no model")
    )
    listed = json.loads(rsi("list", "--json").stdout)[-1]
    run = show(listed["id"][:12])
    assert (run["status"], run["sandbox"], run["pid"]) == ("finished", "docker", None)
    assert run["dollars"] == 0 and "best.py" in printed
    assert run["best"]["heldout"] >= 475
    returns = plain_loop(Path(run["best"]["path"]).read_text(), "CartPole-v1", range(1000, 1100))
    assert statistics.fmean(returns) == run["best"]["heldout"]
    scored = {each["id"] for each in run["candidates"] if each["status"] == "scored"}
    assert scored == {path.stem for path in Path(run["path"], "programs").iterdir()}


def test_a_network_is_trained_and_a_lab_is_run():
    printed = follow("training")
    assert "6,000 steps" in printed
    assert "Random actions" in printed and "claims held" in printed


def test_every_command_is_run_by_a_test_or_needs_a_model():
    followed = [block for name in FOLLOWED for block in blocks(ROOT / "docs" / f"{name}.md")]
    scripts = "".join((ROOT / ".ci" / name).read_text() for name in ("run", "check-install"))
    tested = "".join(followed) + scripts
    for page in PAGES:
        for block in blocks(page):
            for line in () if block.startswith(NEEDS_A_MODEL) else block.splitlines():
                assert line.partition("  #")[0].rstrip() in tested, f"{page.name}: {line}"


def test_every_command_and_flag_that_the_manual_names_exists():
    context = click.Context(root)
    commands = {name: root.get_command(context, name) for name in root.list_commands(context)}
    flags = {
        name: {"--help", *(flag for each in command.params for flag in each.opts)}
        for name, command in commands.items()
    }
    for page in PAGES:
        text = page.read_text()
        lines = re.findall(r"`(rsi-tui [^`]*)`", text)
        lines += "".join(blocks(page)).replace("\\\n", "").splitlines()
        for name, rest in re.findall(r"(?m)^rsi-tui ([a-z]+)(.*)", "\n".join(lines)):
            named = set(re.findall(r"--[a-z-]+", re.sub(r'"[^"]*"', "", rest)))
            assert named <= flags[name], f"{page.name}: rsi-tui {name}{rest}"
        for flag in re.findall(r"`(--[a-z-]+)", text):
            assert any(flag in each for each in flags.values()), f"{page.name}: {flag}"


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {path}#{anchor}"
