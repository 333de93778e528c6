"""Checks that a run measures its noise, picks the winner on new repeats, and tests it honestly."""

import asyncio
import json
import random
import shutil
from pathlib import Path

import pytest

import rsi_engine
from rsi_engine.analysis.comparison import Comparison
from rsi_engine.analysis.json_output import describe
from rsi_engine.config.spec import Budget
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.search.algorithms.shinka import parent_weights
from rsi_engine.util.errors import UsageError
from rsi_tui.app.application import RsiApp
from support import inprocess
from support.cli import count, query, rsi, show
from support.noisy import replies, write_noisy
from support.screen import shown

pytestmark = pytest.mark.usefixtures("hill")  # It makes the engine score in this process.
ONE_JOB = {"concurrency": 1, "generation_concurrency": 1}
# c1 fits the search's seeds and nothing else. c2 is truly better than the start.
OVERFITTED = """
    import random

    def evaluate(program, seed):
        noise = random.Random(f"{program.NAME} {seed}").gauss(0, 0.1)
        return noise + ((10 if seed < 100 else -100) if program.NAME == "c1" else program.VALUE)
"""


def folder(name="run"):
    return RunFolder(Path(name).absolute())


async def run(server, values, task=None, out="run", **options):
    server.script, server.bodies = replies(values), []
    options = {"proposals": len(values), **ONE_JOB} | options
    return await inprocess.run(task or write_noisy(), out, server, **options)


async def test_the_winner_is_the_truly_best_and_every_output_uses_it(server):
    state = await run(server, [0.0, 9.0, 1.0], write_noisy(scorer=OVERFITTED))
    summary, verdict = describe(state, folder(), "finished"), state.verdict
    assert (summary["leader"]["id"], summary["best"]["id"]) == ("c1", "c2")
    assert list(summary["verdict"]) == [
        "improved",
        "start",
        "best",
        "low",
        "high",
        "n",
        "outcome",
        "ratio",
        "unit",
        "ratio_low",
        "ratio_high",
        "findings",
    ]
    assert (
        verdict.improved and 8.5 < verdict.low < verdict.best - verdict.start < verdict.high < 9.5
    )
    assert summary["best"]["confirmed"] == verdict.best

    code = state.candidates["c2"].code
    rsi("export", "run")
    assert Path("run/best.py").read_text() == Path("run/export/best.py").read_text() == code
    title = f"Improved: score is higher by {verdict.best - verdict.start:.2f}"
    interval = f"95% interval {verdict.low:.2f} to {verdict.high:.2f}"
    for output in (Path("run/export/report.html").read_text(), rsi("show", "run").stdout):
        assert title in output and interval in output
    assert Comparison([state]).arms[0].best_at("episodes", 1000) == [state.candidates["c2"].score]
    opened = await rsi_engine.open_run("run")
    assert (opened.best.code, opened.leader.id) == (code, "c1")
    assert str(opened.verdict).startswith("Improved: ")


@pytest.mark.parametrize("kind", ["seeds", "repeats"])
async def test_equal_candidates_seldom_show_a_gain_though_the_leader_always_does(server, kind):
    states = [
        await run(server, [0.0] * 12, write_noisy(kind, n), f"run{n}", seed=n) for n in range(12)
    ]
    assert sum(state.leader.id != "c0" for state in states) >= 10
    assert sum(state.verdict.improved for state in states) <= 1
    assert sum(state.verdict.text.startswith("No gain shown") for state in states) >= 11


async def test_picking_and_testing_share_no_seed_and_keep_to_their_budget(server):
    state = await run(server, [0.0] * 20, write_noisy(toml='heldout_seeds = "5-9"'), confirm=50)
    planned = await inprocess.logged("run", events.Scheduled)
    *picks, test = (each for each in planned if each.purpose in ("pick", "test"))
    seeds = [seed for each in (*picks, test) for seed in each.seeds]
    assert len(seeds) == len(set(seeds)) and min(seeds) > 9
    assert [len(each.candidates) for each in picks] == [10, 5, 3, 2]
    assert 45 <= state.confirmation.evaluations_used <= 50 and state.verdict.n == len(test.seeds)


async def test_an_exact_task_pays_five_evaluations_and_keeps_its_whole_budget(hill):
    state = await inprocess.run(hill, operators="mutate", episodes=100, concurrency=1)
    assert sum(each.episodes for each in await inprocess.logged("run", events.Repeated)) == 5
    gain = state.best.score - state.candidates["c0"].score
    assert (state.verdict.low, state.verdict.high, state.best) == (gain, gain, state.leader)
    assert state.usage.total.episodes == 100 and "exact" in state.verdict.text


async def test_noise_that_the_start_lacks_is_found_in_the_leader(server):
    scorer = "import random\nrng = random.Random(0)\ndef evaluate(program, seed):\n    return rng.gauss(0, 1) * (program.NAME != 'start')"
    state = await run(server, [0.0] * 10, write_noisy(scorer=scorer))
    first, last = await inprocess.logged("run", events.Calibrated)
    assert (first.by_repeat, last.by_repeat) == (False, True)
    assert state.leader.score > 0 and not state.verdict.improved and state.verdict.n > 2


async def test_a_run_that_finds_nothing_says_so(server):
    server.script = ["def broken(:"]
    state = await inprocess.run(write_noisy(), server=server, proposals=2, max_repairs=0)
    assert state.verdict.text.startswith("No gain shown: no program beat the starting one")


async def test_the_start_is_kept_if_the_only_finalist_proves_worse(server):
    state = await run(server, [0.0], write_noisy(scorer=OVERFITTED))
    assert (state.leader.id, state.best.id, state.verdict.improved) == ("c1", "c0", False)
    assert "starting program is kept" in state.verdict.text
    assert Path("run/best.py").read_text() == state.candidates["c0"].code


@pytest.mark.parametrize("sound_calls", [1, 8], ids=["in picking", "in the test"])
async def test_a_finalist_that_fails_on_a_repeat_is_out_and_the_run_says_why(server, sound_calls):
    scorer = f"""
        import itertools, random
        calls = itertools.count(1)

        def evaluate(program, seed):
            assert program.NAME != "c1" or next(calls) <= {sound_calls}, "flaky"
            return program.VALUE + random.Random(seed).gauss(0, 0.1)
    """
    state = await run(server, [9.0, 5.0], write_noisy(scorer=scorer), confirm=28)
    assert (state.leader.id, state.best.id, state.verdict.improved) == ("c1", "c2", True)
    assert "c1 cannot be the winner" in state.warnings()[0] and "flaky" in state.warnings()[0]
    assert state.confirmation.evaluations_used <= 28


@pytest.mark.parametrize("drift", [0.3, -0.3])
async def test_a_machine_whose_speed_drifts_shows_no_gain_but_a_real_one_shows(server, drift):
    task = write_noisy("timing", drift=drift)
    assert not (await run(server, [0.0] * 30, task, confirm=80)).verdict.improved
    test = [e.candidate for e in await inprocess.logged("run", events.Repeated)][-30:]
    assert {tuple(sorted(pair)) for pair in zip(test[::2], test[1::2], strict=True)} == {
        ("c0", max(test))
    }
    assert 3 < test[::2].count("c0") < 12, "who goes first is drawn afresh for each pair"
    verdict = (await run(server, [0.0, 0.2] * 5, task, "real", confirm=80)).verdict
    assert verdict.improved and verdict.best / verdict.start == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("search", ["elite", "alphaevolve"])
async def test_a_search_stops_breeding_from_a_lucky_parent(server, search):
    values = [0.0, 9.0] + [-n / 100 for n in range(58)]
    small = {"elite": {"population": 4, "elites": 2}}.get(search, {"islands": 1})
    task = write_noisy(scorer=OVERFITTED)
    state = await run(server, values, task, search=search, operators="rewrite", **small)
    parents = [each.order.parents[0] for each in list(state.candidates.values())[30:]]
    assert state.leader.id == "c1" and parents.count("c2") > max(2, 3 * parents.count("c1"))


async def test_shinka_weighs_a_parent_by_its_estimate(server):
    state = await run(
        server, [0.0, 9.0, 1.0, -1.0, 0.5], write_noisy(scorer=OVERFITTED), operators="new"
    )
    _, lucky, sound, *_ = parent_weights(state.candidates.scored, 10)
    assert state.leader.id == "c1" and lucky < 1e-6 < 0.9 < sound


@pytest.mark.parametrize(
    ("choice", "words"), [("seed % 12", "only repeats known scores"), ("seed", "fails on fresh")]
)
async def test_a_scorer_with_a_few_cases_gets_no_fresh_seeds_in_the_search(hill, choice, words):
    (hill / "evaluate.py").write_text(
        "def evaluate(program, seed):\n"
        f"    case = list(range(12))[{choice}]\n"
        "    first, second = program.weights()[:2]\n"
        "    return case / 7 - abs(first - 3 if case < 8 else second - 50)"
    )
    options = {"seeds": "0-7", "heldout_seeds": "8-11", "concurrency": 1}
    state = await inprocess.run(hill, proposals=10, operators="tune", **options)
    assert words in state.warnings()[0] and "instances" in state.warnings()[0]
    assert state.best_heldout.score < -40 and "search's own data" in state.verdict.text


async def test_a_heldout_set_that_is_only_harder_is_not_called_overfitting(server):
    scorer = "def evaluate(program, seed):\n    return program.VALUE * (1 - 0.07 * (seed > 9)) - 50 * (seed > 9) + seed % 997 / 1e4"
    task = write_noisy(toml='heldout_seeds = "100-109"', scorer=scorer)
    state = await run(server, [10.0], task)
    assert state.best_heldout.score < -40 and not state.warnings()


@pytest.mark.parametrize(
    ("episodes", "confirm", "kept"), [(400, None, 80), (60, None, 30), (100, 70, 70)]
)
async def test_confirming_comes_out_of_the_episodes(episodes, confirm, kept):
    options = {"episodes": episodes, "confirm": confirm, "operators": "mutate", "concurrency": 1}
    state = await inprocess.run(write_noisy(), **options)
    assert kept - 1 <= state.confirmation.plan.evaluations <= kept
    assert state.verdict.n > 2 and state.usage.total.episodes <= episodes


async def test_confirming_comes_out_of_the_minutes_however_many_are_asked_for():
    scorer = "import random, time\ndef evaluate(program, seed):\n    time.sleep(0.01)\n    return random.random()"
    options = {"minutes": 0.05, "confirm": 100_000, "operators": "mutate", "concurrency": 1}
    state = await inprocess.run(write_noisy(scorer=scorer), **options)
    assert state.confirmation.began < state.clock.seconds and state.confirmation.plan.deadline < 4
    assert state.verdict.n >= 2 and state.confirmation.plan.evaluations <= 150


async def test_with_confirm_0_the_leader_is_handed_over_and_called_unconfirmed(server):
    state = await run(server, [0.0, 9.0], write_noisy(scorer=OVERFITTED), confirm=0)
    assert (state.best.id, show("run")["verdict"]) == ("c1", None)
    assert "unconfirmed" in state.warnings()[0] and "Not confirmed" in rsi("show", "run").stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [({"confirm": 2}, "at least 4"), ({"confirm": 50, "episodes": 50}, "comes out of --episodes")],
)
def test_a_confirm_that_cannot_work_is_refused(options, words):
    with pytest.raises(UsageError, match=words):
        make_plan("CartPole-v1", options)


async def test_a_run_killed_at_any_point_of_confirming_reaches_the_same_verdict(server):
    whole = await run(server, [0.5 * n for n in range(8)], write_noisy(), "whole", confirm=24)
    calls = len(server.bodies)
    for cut in range(whole.confirmation.plan.seq - 1, whole.seq):
        shutil.copytree("whole", out := f"cut-{cut}")
        query(out, f"DELETE FROM events WHERE seq > {cut}")
        state = await inprocess.finish(folder(out))
        assert (state.verdict, state.usage.total) == (whole.verdict, whole.usage.total), cut
        assert Path(out, "best.py").read_text() == whole.best.code
    assert len(server.bodies) == calls


async def test_a_stop_skips_the_test_and_a_resume_finishes_it(server):
    scorer = "import random, time\ndef evaluate(program, seed):\n    time.sleep(0.005)\n    return program.VALUE + random.random()"
    running = asyncio.create_task(run(server, [1.0, 5.0], write_noisy(scorer=scorer), confirm=400))
    while not count("run", "confirming"):
        await asyncio.sleep(0.01)
    inbox.send(folder(), commands.Stop())
    stopped = await running
    assert stopped.verdict is None and "when the run is resumed" in stopped.warnings()[0]
    state = await inprocess.finish(folder())
    assert state.verdict.improved and not state.warnings() and count("run", "confirming") == 1


@pytest.mark.parametrize("more", [Budget(episodes=100), Budget(proposals=20)])
async def test_more_budget_searches_on_and_tests_again_on_new_repeats(more):
    first = await inprocess.run(write_noisy(), episodes=1000, operators="mutate", concurrency=1)
    inbox.send(folder(), commands.Extend(more))
    second = await inprocess.finish(folder())
    tests = [e for e in await inprocess.logged("run", events.Scheduled) if e.purpose == "test"]
    assert second.proposals >= first.proposals + 20 and second.verdict.n > 2
    assert len(tests) == 2 and not set(tests[0].seeds) & set(tests[1].seeds)


async def test_a_target_given_after_the_verdict_is_confirmed_and_ends_the_run(server):
    await run(server, [9.0], write_noisy())
    inbox.send(folder(), commands.Extend(Budget(proposals=50, target=5)))
    async with asyncio.timeout(30):
        state = await inprocess.finish(folder())
    assert "target" in state.engine.stopped.reason and state.verdict.improved


async def test_the_app_heads_a_run_with_its_verdict(server):
    await run(server, [0.0, 9.0], write_noisy(scorer=OVERFITTED))
    app = RsiApp(folder())
    async with app.run_test(size=(80, 24)):
        await shown(app, "★ c2")
        assert (await shown(app, "fresh seeds).")).strip().startswith("Improved: ")


def test_another_tools_task_is_confirmed_in_a_real_sandbox(server):
    task = Path("theirs")
    task.mkdir()
    (task / "initial_program.py").write_text("VALUE = 0.0\n")
    (task / "evaluator.py").write_text(
        "import os, runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['VALUE'] + os.urandom(1)[0] / 255}"
    )
    server.script = replies(random.Random(0).sample([0.0, 0.0, 3.0], 3))
    flags = ["--sandbox", "local", "--unconfined", "--proposals", 3, "--out", "run", "--json"]
    printed = [
        json.loads(line) for line in rsi("run", task, *server.flags, *flags).stdout.splitlines()
    ]
    assert any("Scores are noisy" in each.get("text", "") for each in printed)
    summary = show("run")
    assert (
        summary["verdict"]["improved"]
        and 2 < summary["verdict"]["low"] < summary["verdict"]["high"] < 4
    )
