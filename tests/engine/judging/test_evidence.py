"""Checks what a verdict rests on: stages, resumes, changed data, and failures by chance."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import rsi_engine
from rsi_engine.config.spec import Budget
from rsi_engine.runs import commands, events
from rsi_engine.runs.storage import inbox
from rsi_engine.runs.storage.run_folder import RunFolder
from support import inprocess
from support.noisy import replies, write_noisy
from support.repositories import COST_FLAGS, PYTHON, commit_all, edit, write_tree

ONE_JOB = {"concurrency": 1, "generation_concurrency": 1}
SCALED = """
    import random
    from pathlib import Path
    rng = random.Random(0)

    def evaluate(program, seed):
        return program.VALUE * float(Path("scale").read_text()) + rng.gauss(0, 1)
"""
FLAKY = """
    import random
    rng = random.Random(1)

    def evaluate(program, seed):
        assert not ({fails}), "it broke"
        return program.VALUE + random.Random(f"{{program.NAME}} {{seed}}").gauss(0, 0.1)
"""


async def run(server, values, task, out="run", **options):
    server.script, server.bodies = replies(values), []
    return await inprocess.run(task, out, server, **{"proposals": len(values)} | ONE_JOB | options)


async def resume(**more):
    folder = RunFolder(Path("run").absolute())
    inbox.send(folder, commands.Extend(Budget(**more)))
    return await inprocess.finish(folder)


async def verify(bench, **options):
    """Judges a change that halves the printed time, in microseconds."""
    root = commit_all(
        write_tree("repo", {"bench.sh": f". ./work.sh\n{bench}", "work.sh": "T=3000"})
    )
    (root / "work.sh").write_text("T=1500")
    flags = {"command": "sh bench.sh", "check": None, "metric": "time", "results": "may-differ"}
    return await rsi_engine.verify(root, **COST_FLAGS | flags | options)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("42", r"pairs of runs\), on the benchmark's own input only"),
        ("$RSI_SEED", r"fresh seeds\)"),
    ],
)
async def test_a_large_gain_ends_early_and_says_exactly_what_was_shown(result, words):
    verdict = (await verify(f'echo "result {result}"; echo "time: $((T + $$ % 17)) us"')).verdict
    shown = (
        r"Improved: 3[.\d]* ms → 1.5\d* ms, [.\d]+ times as fast \(95% interval [.\d]+ to [.\d]+"
    )
    assert re.fullmatch(rf"{shown}, on 6 {words}\.", verdict.text)
    assert 1.9 < verdict.ratio_low <= verdict.ratio <= verdict.ratio_high < 2.1


async def test_a_budget_that_could_show_no_gain_is_warned_of_before_the_test():
    await verify('echo "time: $((T * (1 + RSI_SEED % 1000))) us"', confirm=4, out="run")
    logged = await inprocess.logged("run", events.Noticed | events.Confirming)
    warned = [isinstance(each, events.Noticed) and "may miss any" in each.text for each in logged]
    assert any(warned[: [type(each) for each in logged].index(events.Confirming)])


@pytest.mark.usefixtures("hill")
async def test_the_tests_of_a_run_share_one_chance_of_error():
    scorer = "import random\ndef evaluate(program, seed):\n    return random.Random(f'{program.VALUE} {seed}').random()"
    await inprocess.run(write_noisy(scorer=scorer), proposals=3, operators="mutate", concurrency=1)
    for _ in range(4):
        state = await resume(proposals=3)
    chances = [test.plan.chance for test in state.tests]
    assert len(chances) == 5 and chances[0] == 0.025 and sum(chances) < 0.045
    assert "(99.8% interval" in state.verdict.text


@pytest.mark.usefixtures("hill")
@pytest.mark.parametrize(("scale", "improved"), [("1", True), ("-4", False)])
async def test_a_shown_gain_stands_on_a_resume_unless_new_pairs_deny_it(server, scale, improved):
    Path("scale").write_text("1")
    task = write_noisy(scorer=SCALED)
    first = await run(server, [1.0], task, episodes=400, confirm=300, max_repairs=0)
    assert first.verdict.improved and first.verdict.n >= 30
    server.script = ["def broken(:"]
    Path("scale").write_text(scale)
    change = commands.Change(replace(first.spec, confirm=20), "--confirm")
    inbox.send(RunFolder(Path("run").absolute()), change)
    later = await resume(proposals=1)
    assert later.tests[-1].played == 5 and later.verdict.improved == improved
    assert (later.verdict.low >= first.verdict.low) == improved


@pytest.mark.parametrize("when", ["during the run", "before a resume"])
async def test_a_change_of_ignored_data_is_no_gain(server, when):
    files = {
        ".gitignore": "data.txt",
        "lib.py": "EXTRA = 0\n",
        "bench.py": "import lib\nprint('cost:', int(open('data.txt').read(1)) + lib.EXTRA)",
    }
    root = commit_all(write_tree("repo", files))
    padding = " " * 2**21 * (when == "during the run")  # A large file is linked, and not copied.
    (root / "data.txt").write_text("9" + padding)

    def answer(prompt):
        (root / "data.txt").write_text("5" + padding)
        return edit("lib.py", "EXTRA = 0", f"EXTRA = 0 * {len(server.prompts)}")

    server.script = answer
    options = COST_FLAGS | ONE_JOB | {"command": f"{PYTHON} bench.py", "check": None}
    state = await inprocess.run(root, server=server, proposals=1, operators="edit", **options)
    if when == "before a resume":
        state = await resume(proposals=1)
    assert (state.candidates["c0"].score, state.leader.score) == (9, 5)
    assert (state.verdict.outcome, state.verdict.start, state.verdict.best) == ("no-gain", 5, 5)
    assert any("has changed" in warning for warning in state.warnings())


@pytest.mark.usefixtures("hill")
@pytest.mark.parametrize(
    ("fails", "winner"),
    [
        ("rng.random() < 0.2", "c1"),
        ("seed > 9 and seed % 4 == 0", "c1"),
        ("rng.random() < (0.6 if program.NAME == 'c1' else 0.05)", "c2"),
        ("rng.random() < 0.3 and program.NAME == 'c1'", "c2"),
        ("seed > 9 and seed % 4 == 0 and program.NAME == 'c1'", "c2"),
    ],
    ids=["shared rate", "shared seeds", "higher rate", "own rate", "own seeds"],
)
async def test_only_failures_that_the_start_does_not_share_put_a_winner_out(server, fails, winner):
    task = write_noisy(toml='seeds = "0-4"', scorer=FLAKY.format(fails=fails))
    state = await run(server, [9.0, 5.0], task, confirm=80, max_repairs=0)
    assert (state.best.id, state.verdict.improved) == (winner, True)
    assert state.verdict.n > 5
