"""Checks what a model is told: snapshots of real prompts, their size, and what they leave out.

After a deliberate change, `SNAPSHOTS=update pytest tests/engine/proposing` rewrites them.
"""

import os
import re
from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.models.billing.cost_limiter import estimate_tokens
from rsi_engine.proposing.prompts.builder import Prompts
from rsi_engine.runs import events
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.tasks.registry import task_of
from rsi_sandbox.protocol import Environment, Report
from support import inprocess
from support.cli import write
from support.model_server import asks_for_tactics, fenced
from support.noisy import replies, write_noisy
from support.repositories import edit
from support.search_driver import SearchDriver

SNAPSHOTS = Path(__file__).with_name("snapshots")
REAL = {"sandbox": "local", "unconfined": True, "confirm": 0, "max_repairs": 0, "concurrency": 1}
ONE_JOB = {"concurrency": 1, "generation_concurrency": 1}
POLICY = "from rsi_sandbox import Policy\n\n\nclass Solution(Policy):\n    def act(self, observation):\n        return {}\n"


def policy(env, action):
    write(".", policy_py=POLICY.format(action))
    return env, {"program": "policy.py", "seeds": "0-7", "heldout_seeds": "none"}


def wrong_answer():
    task = write(
        "median",
        task_toml='description = "Return the median of a list of numbers."\nseeds = "0-5"',
        program_py="def median(values):\n    return sorted(values)[len(values) // 2]\n",
        evaluate_py="""
            import random, statistics

            def evaluate(program, seed):
                rng = random.Random(seed)
                cases = [[rng.randrange(100) for _ in range(rng.randint(3, 6))] for _ in range(4)]
                return sum(program.median(c) == statistics.median(c) for c in cases) / 4
        """,
    )
    return task, {}


def slow_function():
    task = write(
        "unique",
        task_toml='description = "Drop repeated items, keeping their order. The score is the time."\ndirection = "minimise"',
        program_py="def unique(items):\n    kept = []\n    for item in items:\n        if item not in kept:\n            kept.append(item)\n    return kept\n",
        evaluate_py="""
            import time

            def evaluate(program, seed):
                items, began = list(range(9000)), time.perf_counter()
                assert program.unique(items) == items
                return time.perf_counter() - began
        """,
    )
    return task, {}


CASES = {
    "falling-pole": lambda: policy("CartPole-v1", "1 if observation[2] < 0 else 0"),
    "crashing-lander": lambda: policy("LunarLander-v3", "2 if observation[1] < 0.05 else 0"),
    "wrong-answer": wrong_answer,
    "slow-function": slow_function,
}


@pytest.mark.parametrize("name", CASES)
async def test_a_prompt_shows_what_went_wrong(name, server):
    task, options = CASES[name]()
    await inprocess.run(task, server=server, proposals=1, **REAL, **options)
    prompt = re.sub(r"Python 3.*?nothing else", "Python …", server.prompts[0])
    prompt = re.sub(r"(?s)(documentation\n).*?(\n## Interface)", r"\1…\2", prompt)
    if name == "slow-function":
        prompt = re.sub(r" *\d+%|\b\d+\.\d+(e-\d+)?|(?<=about )\d", "#", prompt)
        prompt = re.sub(r"(?m)^#  line [^4].*\n", "", prompt)
    else:  # On a busy machine, any program is slow enough to have its time given.
        prompt = re.sub(r"\nTime: about .*\n", "", prompt)
    path = SNAPSHOTS / f"{name}.md"
    if os.environ.get("SNAPSHOTS") == "update":
        path.parent.mkdir(exist_ok=True)
        path.write_text(prompt)
    assert prompt == path.read_text()


async def test_a_block_in_a_long_file_gets_a_short_prompt_and_a_reply_may_hold_only_the_block(
    hill, server
):
    helpers = "".join(
        f"def helper_{n}(x):\n    y = x * {n}  # Some explanation of it.\n    return y\n\n\n"
        for n in range(394)
    )
    block = (
        "# EVOLVE-BLOCK-START\ndef weights():\n"
        + "    helper_300(1)\n" * 28
        + "    return [{0}] * 8\n# EVOLVE-BLOCK-END\n"
    )
    (hill / "program.py").write_text(helpers + block.format(1.0))
    server.script = [
        fenced(block.format(value)) for value in (2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0)
    ]
    state = await inprocess.run(hill, server=server, proposals=8, **ONE_JOB)
    assert state.best.code == helpers + block.format(6.0) and helpers.count("\n") > 1950
    assert max(map(estimate_tokens, server.prompts)) < 4000
    assert all("y = x * 300" in prompt and "not shown" in prompt for prompt in server.prompts)
    assert [each.order.parents[0] for each in state.candidates.scored[1:6]] == [
        "c0",
        "c1",
        "c2",
        "c3",
        "c4",
    ]


async def test_a_program_too_long_to_rewrite_gets_only_edits_and_the_run_says_so_first(
    hill, server
):
    (hill / "program.py").write_text(inprocess.HILL.format("1.0, " * 8) + "# A comment.\n" * 500)
    options = {"max_tokens": 1000, "price": "3,15", "max_repairs": 0, "search": "sample"}
    state = await inprocess.run(hill, server=server, proposals=2, **options)
    assert {each.order.operator for each in state.candidates.failed} == {"edit"}
    said = [
        e for e in await inprocess.logged("run") if isinstance(e, events.Noticed | events.Replied)
    ]
    assert re.search(r"about \$0\.006\d* to send, and \$0\.021 with a reply of 1,000", said[0].text)
    assert "may not fit in --max-tokens 1000" in said[1].text


def test_a_prompt_does_not_grow_with_the_run():
    driver = SearchDriver("elite")
    driver.log(events.Written(candidate="c0", code="x = 0\n"))
    variables = task_of(make_plan("circle-packing", {}).task).describe(Environment())
    prompts = Prompts(
        RunFolder(Path()), driver.state, variables | {"sandbox": Report("", "", (), {})}
    )
    sizes = []
    for total in (100, 10_000):
        while len(driver.state.candidates) < total:
            id = f"c{len(driver.state.candidates)}"
            driver.log(
                events.Asked(candidate=id, operator="edit", parents=("c0",), model="ollama/x")
            )
            driver.log(events.Written(candidate=id, code="x = 1\n", description="an idea"))
            driver.score(id, -1.0)
        sizes.append(
            len(prompts.for_candidate(driver.state.candidates[driver.order()], "edit", False).text)
        )
    assert sizes[0] == sizes[1]


async def test_attempts_noise_and_an_unusable_reply_are_shown_and_held_out_data_is_not(server):
    scorer = """
        import random

        def evaluate(program, instance):
            program.look(instance)
            return {"score": program.VALUE + random.Random().gauss(0, 0.01), "size": 3, "_answer": 7777}
    """
    sets = 'instances = ["seen-a", "seen-b"]\nvalidation_instances = ["SECRET-v"]\nheldout_instances = ["SECRET-h"]'
    task = write_noisy(toml=sets, scorer=scorer)
    (task / "program.py").write_text("VALUE = 0.0\ndef look(name):\n    print('got', name)\n")
    server.script = [
        "Description: lower it\n" + edit("", "VALUE = 0.0", "VALUE = -5.0"),
        "My odd idea\n" + edit("", "VALUE = 9", "VALUE = 1.0"),
        "Description: divide it\n" + edit("", "VALUE = 0.0", "VALUE = 1 / 0"),
        "Description: a mere repair\n" + edit("", "1 / 0", "-1.0"),
        edit("", "VALUE = 0.0", "VALUE = 2.0"),
    ]
    state = await inprocess.run(
        task, server=server, proposals=3, sandbox="local", unconfined=True, **ONE_JOB
    )
    first, second, unusable, repair, last = server.prompts
    assert "look(str) -> NoneType" in first and "got seen-" in first and "may be luck" in first
    assert "size = 3" in first and "Worst cases: seen-" in first
    assert re.search(r"- lower it \(scored -\d.*, worse\)", second)
    assert "My odd idea" in unusable and "Its idea: divide it" in repair and "- divide it" in last
    assert not any("SECRET" in prompt or "7777" in prompt for prompt in server.prompts)
    assert state.candidates["c3"].description == "line 1: `VALUE = 0.0` → `VALUE = 2.0`"
    stable = first[: first.index("# The current program")].strip()
    assert all(prompt.startswith(stable) for prompt in server.prompts)


async def test_on_a_plateau_the_model_is_asked_for_tactics_and_later_proposals_take_them_up(
    hill, server
):
    programs = iter(replies([-float(n) for n in range(1, 30)]))
    server.script = lambda prompt: (
        "1. Sort first.\n2. Use a heap." if asks_for_tactics(prompt) else next(programs)
    )
    task = write_noisy(scorer="def evaluate(program, seed):\n    return program.VALUE")
    await inprocess.run(task, server=server, proposals=21, **ONE_JOB)
    assert [n for n, prompt in enumerate(server.prompts) if asks_for_tactics(prompt)] == [15]
    taken = [re.findall(r"large change: (.*)", prompt) for prompt in server.prompts[16:]]
    assert taken == [["Sort first."], ["Use a heap."]] * 2 + [[], []]


async def test_free_operators_say_what_they_changed(hill):
    (hill / "program.py").write_text(
        "RATE = 1.5\ndef weights(x=2):\n    return [RATE + 0.5 * x] * 8\n"
    )
    state = await inprocess.run(hill, proposals=20, concurrency=1)
    written = [each for each in state.candidates.values() if each.code and each.id != "c0"]
    tuned = next(each for each in written if each.order.operator == "tune")
    assert re.search(r"RATE [\d.]+ → ", tuned.description) and "weight of x: " in tuned.description
    assert all(each.description and "\n" not in each.description for each in written)


async def test_a_program_with_fences_is_shown_in_a_longer_one_and_one_is_asked_for(hill, server):
    code = '"""\n```\nweights()\n```\n"""\n' + inprocess.HILL
    (hill / "program.py").write_text(code.format("1.0, " * 8))
    server.script = [f"````python\n{code.format('2.0, ' * 8)}````"]
    state = await inprocess.run(hill, server=server, proposals=1, **ONE_JOB)
    assert f"````python\n{code.format('1.0, ' * 8)}````" in server.prompts[0]
    assert "more backticks than any line inside it" in server.prompts[0]
    assert state.best.code == code.format("2.0, " * 8)
