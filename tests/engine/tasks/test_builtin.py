"""Checks that every built-in task scores, can be recorded, and works from the Python API."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest

import rsi_engine
from rsi_engine.launching.planning import make_plan
from rsi_engine.tasks import builtin
from rsi_engine.util import machine
from rsi_engine.util.errors import UsageError
from support.cli import query, rsi

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LOCAL = ["--sandbox", "local", "--out", "run"]


@pytest.mark.parametrize("name", [entry.name for entry in builtin.catalog()])
async def test_every_listed_task_has_a_starting_program_that_scores(name):
    assert (await rsi_engine.evaluate(name, sandbox="local", seeds=0)).status == "scored"


@pytest.mark.parametrize(
    ("circles", "verdict"),
    [
        ([(0.25, 0.25, 0.25), (0.75, 0.25, 0.25)], 0.5),
        ([(0.25, 0.25, 0.25), (math.nextafter(0.75, 0), 0.25, 0.25)], "overlap"),
        ([(0.25, 0.25, 0.25), (math.nextafter(0.75, 1), 0.75, 0.25)], "sticks out"),
        ([(0.5, 0.5, 0.5), (0.5, 0.5, -0.5)], "negative"),
        ([(0.5, 0.5, 0.5)], "2 rows"),
    ],
)
async def test_a_packing_is_checked_at_zero_tolerance(circles, verdict):
    code = f"def pack():\n    return {circles}"
    result = await rsi_engine.evaluate(
        "circle-packing", code, env_arg={"n": 2}, sandbox="local", unconfined=True
    )
    assert result.score == verdict or verdict in result.error


@pytest.mark.docker
def test_leaders_are_filmed_in_docker_and_their_scores_kept_apart():
    flags = ["--seeds", 0, "--heldout-seeds", 9, "--max-steps", 12, "--operators", "mutate"]
    rsi(
        "run",
        "blackjack",
        *flags,
        "--population",
        3,
        "--generations",
        2,
        "--record",
        "--sandbox",
        "docker",
        "--out",
        "run",
    )
    assert [path.name[:14] for path in sorted(Path("run/videos").glob("*.mp4"))] == [
        "generation-001",
        "generation-002",
    ]
    log = query("run", "SELECT data FROM events")
    replays = json.loads(rsi("replay", "run", "--top", 2, "--json").stdout)
    assert [imageio_ffmpeg.count_frames_and_secs(each["path"])[0] for each in replays] == [13, 13]
    assert not {0, 9} & {each["seed"] for each in replays}
    assert query("run", "SELECT data FROM events") == log
    assert len(Path("run/videos/replays.jsonl").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("task", "start"),
    [("circle-packing", b"\x89PNG"), ("bitcoin", b"ftyp"), ("CartPole-v1", b"ftyp")],
)
def test_replay_shows_each_kind_of_task(task, start):
    rsi(
        "run",
        task,
        *LOCAL,
        "--proposals",
        1,
        "--operators",
        "mutate",
        *["--max-steps", 9] * (task == "bitcoin"),
    )
    [made] = json.loads(rsi("replay", "run", "--top", 1, "--json").stdout)
    assert start in Path(made["path"]).read_bytes()[:8]


def test_a_missing_extra_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(
        machine.EXTRAS, "video", machine.EXTRAS["video"]._replace(modules=("absent",))
    )
    with pytest.raises(UsageError, match="pip install imageio-ffmpeg"):
        make_plan("CartPole-v1", {"record": True})


def test_the_example_in_the_docs_runs():
    page = Path(__file__).parents[3] / "docs" / "python.md"
    [example] = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    done = subprocess.run(
        [sys.executable, "-c", example], capture_output=True, text=True, check=True
    )
    before, after = map(float, re.findall(r"(?:Before|After): ([\d.]+)", done.stdout))
    assert after > 10 * before and "\nImproved: " in done.stdout


async def test_generate_keeps_its_reply_in_a_run(server):
    server.script = [
        "Name: left\n```python\nclass Solution:\n    def act(self, _):\n        return 1\n```"
    ]
    options = {
        "base_url": server.url,
        "sandbox": "local",
        "unconfined": True,
        "seeds": 0,
        "out": "run",
    }
    program = await rsi_engine.generate("CartPole-v1", model="scripted", idea="lean", **options)
    assert (program.name, program.status, program.score) == ("left", "scored", 8)
    assert "lean" in server.prompts[0] and "0.2095" in server.prompts[0]
    assert (await rsi_engine.open_run("run")).model_calls == 1
