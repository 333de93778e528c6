"""Checks the baselines and the short programs of real runs, on a small environment."""

import json
import shutil
import statistics
from pathlib import Path

import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.state.policy_costs import PolicyCosts
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_tui.app.application import RsiApp
from rsi_tui.app.screens.result import ResultScreen
from support import inprocess
from support.cli import query, rsi
from support.policies import plain_loop, policy
from support.screen import shown

# The first two inputs balance the pole. The branch is never taken, and the rest hardly matter.
CLUTTERED = policy(
    """
    place, speed, angle, spin = observation.tolist()
    spin = spin / 2.0  # fixed
    push = 9.137 * angle + 4.281 * spin + 0.0012 * place + 0.0031 * bend(speed) + 0.0002
    if place > 50.0:
        push = -3.0
    return int(push > 0)  # [b]<i>
    """,
    "import math\n\ndef bend(value):\n    return math.tanh(2.5 * value)\n",
)
SMALL = {"sandbox": "local", "concurrency": 1, "max_steps": 25, "heldout_seeds": "1000-1019"}


async def run(program, **options):
    Path("start.py").write_text(program)
    options = SMALL | {"program": "start.py", "operators": "mutate", "confirm": 30} | options
    return await inprocess.run("CartPole-v1", **options)


@pytest.fixture
async def shortened(monkeypatch):
    """Runs a search that is shortened as a longer one would be."""
    monkeypatch.setattr(PolicyCosts, "episodes_for_shortening", lambda _: 400)
    return await run(CLUTTERED, proposals=1, seeds="0-3")


async def test_a_short_program_is_offered_with_its_own_score_wherever_results_are_shown(shortened):
    state = shortened
    result = json.loads(rsi("show", "run", "--json").stdout)
    short = result["short"][0]
    code = Path(short["path"]).read_text()
    assert short["numbers"] <= 3 < result["best"]["numbers"]
    assert "# fixed" in code
    assert not any(word in code for word in ("math", "bend", "speed"))
    returns = plain_loop(code, "CartPole-v1", range(1000, 1020), max_episode_steps=25)
    assert short["heldout"] == statistics.fmean(returns) == 25
    assert short["max_loss"] <= 0.02 * (25 - result["baselines"]["constant"])
    assert Path("run/best.py").read_text() == state.best.code

    printed = rsi("show", "run").stdout
    assert "short.py" in printed and "Random actions" in printed
    rsi("export", "run")
    report = Path("run/export/report.html").read_text()
    assert "short.py" in report and "Best constant" in report and "<i>" not in report
    assert Path("run/export/short.py").read_text() == code

    app = RsiApp(RunFolder(Path("run").absolute()))
    async with app.run_test(size=(140, 60)):
        await shown(app, "CartPole")
        await app.push_screen(ResultScreen(app.screen.reader))
        assert "# [b]<i>" in await shown(app, "─ short.py")


async def test_shortening_resumes_to_the_same_programs(shortened):
    whole = shortened
    trials = whole.shortening.trials
    for cut in (trials[-3].seq, whole.shortening.tests[0].seq):
        out = shutil.copytree("run", f"cut-{cut}")
        query(out, f"DELETE FROM events WHERE seq > {cut}")
        Path(out, "short.py").unlink()
        state = await inprocess.finish(RunFolder(Path(out).absolute()))
        assert state.usage.total.episodes == whole.usage.total.episodes
        assert Path(out, "short.py").read_text() == whole.offers[0].code


async def test_a_constant_policy_is_called_one_and_is_not_shortened():
    state = await run(policy("return int(2.0 + 0.0 * observation[0] > 0)  # fixed"), proposals=1)
    baselines = json.loads(rsi("show", "run", "--json").stdout)["baselines"]
    constant = policy(f"return {baselines['action']}")
    returns = plain_loop(constant, "CartPole-v1", range(1000, 1020), max_episode_steps=25)
    assert baselines["constant"] == statistics.fmean(returns) < baselines["random"]
    printed = " ".join(rsi("show", "run").stdout.split())
    assert "not shown to be better than a constant" in printed
    assert not state.offers


async def test_a_policy_that_was_cut_short_is_said_to_be_unsolved_and_rising():
    start = policy("return int(observation[2] + observation[3] > 0.0 + 5.0)")
    await run(start, proposals=1, max_steps=None, seeds="0-3", heldout_seeds="1000-1003")
    better = policy("return int(observation[2] > 0.0)")
    folder = RunFolder(Path("run").absolute())
    inbox.send(folder, commands.Submit("c0", better, "better"))
    inbox.send(folder, commands.Extend(Budget(proposals=1)))
    state = await inprocess.finish(folder)
    assert state.best.code == better
    assert len(await inprocess.logged("run", events.Baselined)) == 1
    printed = " ".join(rsi("show", "run").stdout.split())
    assert "Not solved" in printed and "475" in printed
    assert "still rising" in printed and "rsi-tui resume run --proposals 1" in printed
    assert "The budget was too small" in printed
