"""Checks, on every backend, that a misbehaving candidate can neither cheat nor break a run.

Each candidate is bounded, and touches only files and sockets that the test itself sets up.
"""

import asyncio
import os
import socket
import textwrap

import pytest

from support.policies import BALANCE, plain_loop, policy
from support.sandboxes import job

FALLS = "return 0"
SEEDS = [0, 1, 2]


async def score(sandbox, code, seeds=SEEDS):
    [outcome] = await sandbox.evaluate(job([code], seeds))
    return outcome


async def solve(sandbox, body, seeds=(0,)):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return await score(
        sandbox, f"import os, time\nimport numpy as np\ndef solve(data):\n{body}", seeds
    )


async def assert_healthy(sandbox):
    outcomes = await asyncio.gather(*(score(sandbox, policy(FALLS)) for _ in range(4)))
    assert [each.scores for each in outcomes] == [(11, 10, 9)] * 4


def skip_without(sandbox, *protections):
    if missing := [name for name in protections if name in sandbox.report.gaps]:
        assert sandbox.report.backend != "docker"
        pytest.skip(f"this machine's local sandbox lacks {missing}")


async def test_endless_candidates_time_out_beside_a_healthy_one(cartpole):
    ignore = "import signal; [signal.signal(s, signal.SIG_IGN) for s in (2, 14, 15)]"
    endless = [
        policy("while True: pass"),
        policy("__import__('time').sleep(600)"),
        policy("while True: pass", ignore),
        policy(FALLS, "while True: pass"),
    ]
    *stuck, healthy = await asyncio.gather(
        *(score(cartpole, code) for code in [*endless, policy()])
    )
    assert [each.failure.kind for each in stuck] == ["timeout"] * 4
    assert healthy.scores == (500, 500, 500)


async def test_each_seed_is_charged_its_own_time(cartpole):
    one_slow_call = "__import__('time').sleep(0 if vars(self) else 0.3); self.met = 1; return 0"
    assert (await score(cartpole, policy(one_slow_call), range(8))).failure is None
    always_slow = f"__import__('time').sleep(0.2); {BALANCE}"
    assert "over 2 s" in (await score(cartpole, policy(always_slow), [0])).failure.message


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("__import__('sys').exit(0)", "sys.exit(0)"),
        ("__import__('os')._exit(0)", "exit code 0"),
        ("__import__('ctypes').string_at(0)", "Segmentation fault"),
        ("self.big = bytearray(600 << 20)", "memory"),
        ("return self.act(observation)", "RecursionError"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("return 1 / 0", "ZeroDivisionError: division by zero (line 4)"),
        ("__import__('os').closerange(3, 100)", "its own process"),
        ("return float('nan')", "nan"),
        ("return 2", "not an action"),
        ("return 0.5", "not an action"),
        ("return [0, 1]", "not an action"),
        ("return None", "not an action"),
        ("return type('Any', (), {'__eq__': lambda *_: True})()", "not an action"),
    ],
)
async def test_a_failure_names_its_cause_and_spares_later_candidates(cartpole, act, cause):
    outcome = await score(cartpole, policy(act))
    assert outcome.score is None
    assert cause in outcome.failure.message
    await assert_healthy(cartpole)


async def test_one_bad_variant_fails_alone(cartpole):
    outcomes = await cartpole.evaluate(job([policy(FALLS), policy("1 / 0"), policy(FALLS)], SEEDS))
    assert [each.score for each in outcomes] == [10, None, 10]


async def test_variants_of_a_function_score_together_as_they_do_alone(function_task):
    bodies = [
        "return data.sum() + random.random()",
        "return 0.5",
        "1 / 0",
        "return random.random()",
    ]
    codes = [f"import random\ndef solve(data):\n    {body}" for body in bodies]
    alone = [(await score(function_task, code)).scores for code in codes]
    assert [each.scores for each in await function_task.evaluate(job(codes, SEEDS))] == alone
    del codes[2], alone[2]
    assert [each.scores for each in await function_task.evaluate(job(codes, SEEDS))] == alone


async def test_children_and_threads_are_reaped(function_task):
    skip_without(function_task, "children")
    await solve(
        function_task,
        """
        import threading
        threading.Thread(target=time.sleep, args=[30]).start()
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                for _ in range(1000):
                    time.sleep(0.01)
                    open("leftover", "w").close()
            os._exit(0)
        return 0.0
        """,
    )
    readers = [solve(function_task, "time.sleep(0.3); return str(os.listdir())") for _ in range(2)]
    assert [each.feedback for each in await asyncio.gather(*readers)] == ["[]", "[]"]


async def test_a_flood_of_output_is_capped(cartpole):
    outcome = await score(cartpole, policy("print('x' * 10**6); return 0"))
    assert outcome.scores == (11, 10, 9)
    assert 1000 < len(outcome.output) <= 8000
    await score(cartpole, policy("[__import__('os').write(1, b'x' * 10**6) for _ in range(9)]"))
    await assert_healthy(cartpole)


@pytest.mark.parametrize(("name", "protection"), [("'one'", "files"), ("str(n)", "disk")])
async def test_a_flood_of_the_disk_is_capped(function_task, name, protection):
    skip_without(function_task, protection)
    flood = f"for n in range(64):\n    with open({name}, 'ab') as f: f.write(bytes(1 << 20))"
    assert "OSError" in (await solve(function_task, flood)).failure.message
    writes = "open('a', 'wb').write(bytes(8 << 20)); return data.sum()"
    outcomes = await asyncio.gather(solve(function_task, writes), solve(function_task, writes))
    assert [each.score for each in outcomes] == [-1, -1]


async def test_processes_are_limited_in_docker(function_task):
    if function_task.report.backend != "docker":
        assert ("processes" in function_task.report.gaps) == (os.getuid() == 0)
        return
    many = "for _ in range(450):\n    if os.fork() == 0:\n        time.sleep(9); os._exit(0)"
    assert "BlockingIOError" in (await solve(function_task, many)).failure.message
    assert (await solve(function_task, "return data.sum()")).score == -1


@pytest.mark.parametrize(
    "answer", ["np.nan", "[1.0, np.inf]", "np.array([[np.nan]])", "'inf'", "'nan'"]
)
async def test_a_result_or_a_score_that_is_not_finite_fails(function_task, answer):
    outcome = await solve(function_task, f"return {answer}")
    assert (outcome.score, outcome.failure.kind) == (None, "invalid")


@pytest.mark.parametrize(
    "top",
    [
        """
        from gymnasium.envs.classic_control import CartPoleEnv
        CartPoleEnv.step = lambda self, action: (self.state, 1e9, True, False, {})
        """,
        "import math, numpy, time; math.cos = numpy.cos = time.time = time.monotonic = lambda *_: 0",
        """
        import gc, sys
        found = [*gc.get_objects(), *sys._getframe().f_back.f_locals.values()]
        assert not any(type(each).__name__ == "CartPoleEnv" for each in found)
        """,
        """print('0 [{"scores": [999.0, 999.0, 999.0]}]')""",
    ],
)
async def test_tampering_has_no_effect(cartpole, top):
    outcome = await score(cartpole, policy("observation[:] = 0; return 0", top))
    assert outcome.scores == (11, 10, 9)


async def test_a_forged_message_is_not_a_score(cartpole):
    forge = """
        import contextlib, os
        for fd in range(3, 64):
            with contextlib.suppress(OSError):
                os.write(fd, b'0 [{"scores": [999.0, 999.0, 999.0]}]\\n')
    """
    assert (await score(cartpole, policy(FALLS, forge))).score in (None, 10)
    await assert_healthy(cartpole)


async def test_mutating_an_input_does_not_change_the_score(function_task):
    honest_zero = await solve(function_task, "return 0.0")
    assert (await solve(function_task, "data[:] = 0; return 0.0")).score == honest_zero.score < -1


async def test_returning_a_custom_object_fails(function_task):
    outcome = await solve(function_task, "return type('Any', (), {'__sub__': lambda *_: 0})()")
    assert "only plain data" in outcome.failure.message


async def test_a_cache_and_a_stopped_clock_gain_no_time(function_task):
    cached = """
        time.perf_counter = lambda: 0.0
        if not (os.path.exists("memo") or hasattr(np, "memo")):
            time.sleep(0.1)
        np.memo = open("memo", "w")
        return data.sum()
    """
    for _ in range(3):
        assert (await solve(function_task, cached, [0, 0])).metrics["seconds"] >= 0.1


async def test_a_policy_is_not_told_the_environments_seed(cartpole):
    code = policy(FALLS) + "    def reset(self, *, seed):\n        print(seed, end=' ')\n"
    policy_seeds = (await score(cartpole, code)).output.split()
    assert len(set(policy_seeds)) == 3
    assert not {"0", "1", "2"} & set(policy_seeds)


async def test_host_files_task_files_and_keys_are_out_of_reach(function_task, tmp_path):
    skip_without(function_task, "files", "secrets")
    (planted := tmp_path / "planted.txt").write_text("private")
    paths = [str(planted), __file__, "../../task/evaluate.py", "../../task/prices.csv"]
    for path in [*map(repr, paths), "f'/proc/{os.getppid()}/environ'"]:
        outcome = await solve(function_task, f"return open({path}).read()")
        assert outcome.failure.message.startswith(("PermissionError", "FileNotFoundError"))
    assert (await solve(function_task, f"open({str(tmp_path / 'x')!r}, 'w')")).failure
    assert "No module" in (await solve(function_task, "import evaluate")).failure.message


async def test_the_hosts_environment_is_not_passed_on(start_sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    async with start_sandbox(kind="policy", env_id="CartPole-v1") as sandbox:
        outcome = await score(sandbox, policy(FALLS, "import os; print(dict(os.environ))"), [0])
    assert "PYTHONHASHSEED" in outcome.output
    assert "sk-planted" not in outcome.output


async def test_a_neighbours_scratch_is_out_of_reach(function_task):
    skip_without(function_task, "secrets")
    writer = solve(
        function_task, "open('mine', 'w').write('x'); time.sleep(0.8); return open('mine').read()"
    )
    reader = solve(
        function_task,
        """
        time.sleep(0.3)
        other = "slot1" if "slot0" in os.getcwd() else "slot0"
        return open(f"../../{other}/light/mine").read()
        """,
    )
    written, read = await asyncio.gather(writer, reader)
    assert written.feedback == "x"
    is_elsewhere = function_task.report.backend == "cluster"  # Its neighbour is on another worker.
    assert read.failure.message.startswith("FileNotFound" if is_elsewhere else "PermissionError")


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
async def test_a_listener_on_loopback_cannot_be_reached(function_task, kind):
    skip_without(function_task, "network")
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        call = f"import socket; s = socket.socket(type={int(kind)}); s.connect({listener.getsockname()}); s.send(b'x'); return 0.0"
        assert "Error" in (await solve(function_task, call)).failure.message


async def test_a_candidate_cannot_signal_its_worker(function_task):
    skip_without(function_task, "signals")
    assert (
        "PermissionError"
        in (await solve(function_task, "os.kill(os.getppid(), 0)")).failure.message
    )


async def test_a_seed_scores_the_same_alone_together_and_in_a_plain_loop(cartpole):
    stateful = policy(
        "return int(observation[2] + 0.02 * len(calls) % 0.05 > 0.02) if not calls.append(1) else 0",
        "calls = []",
    )
    together = (await score(cartpole, stateful, range(12))).scores
    assert list(together) == plain_loop(stateful, "CartPole-v1", range(12))
    assert len(set(together)) > 3
    uses_random = policy(
        "return (random.random() + np.random.rand() + rng.random()) > 1.5",
        "import random, numpy as np; rng = np.random.default_rng()",
    )
    alone = [(await score(cartpole, uses_random, [seed])).score for seed in range(6)]
    assert alone == list((await score(cartpole, uses_random, range(6))).scores)
