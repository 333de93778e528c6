"""Tests that a user's own environment behaves in `train`, `run` and `eval` as under `gym.make`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rsi_engine.tasks.environment_files import read_environment
from rsi_engine.training.environments.envs import EnvSpec
from rsi_engine.training.environments.vector_envs import ParallelEnvs, SerialEnvs
from rsi_engine.util.errors import UsageError
from support import own_env
from support.cli import rsi, show

PLAIN_LOOP = f"""
import runpy, statistics, sys
sys.path.insert(0, ".")
import gymnasium as gym
env, returns = gym.make("{own_env.ID}"), []
sys.modules.update(dict.fromkeys(["gymnasium", "gymnasium.spaces", "rsi_sandbox", "torch"]))
for seed in range(1000, 1040):
    policy, (obs, _), total, done = runpy.run_path(sys.argv[1])["Solution"](), env.reset(seed=seed), 0, False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
        total, done = total + reward, terminated or truncated
    returns.append(total)
print(statistics.fmean(returns))
"""


def test_train_eval_and_a_plain_loop_agree_and_run_can_polish_the_policy():
    own_env.write()
    seeds = ["--heldout-seeds", "1000-1039"]
    rsi(
        "train",
        own_env.ID,
        "--steps",
        3000,
        "--seeds",
        "0-1",
        "--hidden",
        16,
        *seeds,
        "--out",
        "run",
    )
    best = show("run")["best"]
    plain = float(subprocess.check_output([sys.executable, "-c", PLAIN_LOOP, best["path"]]))
    scored = json.loads(rsi("eval", own_env.ID, best["path"], *seeds, "--json").stdout)
    assert scored["heldout"] == pytest.approx(plain) == best["heldout"]
    search = [
        "--operators",
        "tune",
        "--proposals",
        1,
        "--confirm",
        0,
        "--seeds",
        "0-3",
        "--episodes",
        60,
    ]
    rsi("run", own_env.ID, "--program", best["path"], *search, *seeds, "--out", "polished")
    assert show("polished")["candidates"][1]["name"].startswith("polished")


def test_training_keeps_each_copy_from_episode_to_episode(monkeypatch):
    own_env.write(own_env.SOURCE.replace("Depot-v0", "Kept-v0"))
    Path("depot.py").rename("kept.py")
    monkeypatch.syspath_prepend(Path.cwd())
    envs = EnvSpec("kept:Kept-v0", {}, None).start([1])
    first = envs.step(np.array([1]))[0].item()
    envs.reset(0, 1)
    assert envs.step(np.array([1]))[0].item() == pytest.approx(first - 0.001)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("parked, False, {", "parked, {", r"failed in step|must return \(observation, reward"),
        ("[self.place, self.speed]", "[self.place]", "does not fit"),
        ("10.0 if parked else", "float('nan') + ", "the reward .*nan.*not one finite number"),
        ("0.95 * self.speed", "self.sped", r"step\(\) \(faulty_\d+.py, line 32\): AttributeError"),
        ("spaces.Discrete(3, start=-1)", "spaces.MultiBinary(2)", "Discrete or Box actions"),
    ],
)
def test_a_faulty_environment_is_refused_with_its_cause(old, new, words, monkeypatch):
    name = f"faulty_{len(old)}"
    own_env.write(own_env.SOURCE.replace(old, new).replace("Depot-v0", f"{name}-v0"))
    Path("depot.py").rename(f"{name}.py")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(UsageError, match=words):
        EnvSpec(f"{name}:{name}-v0", {}, None)


def test_an_error_in_mid_training_names_the_environments_line():
    wears_out = "self.episodes += 1\n        assert self.episodes < 45, 'worn out'"
    own_env.write(own_env.SOURCE.replace("self.episodes += 1", wears_out))
    failed = rsi("train", own_env.ID, "--seeds", "0-1", "--heldout-seeds", "1000-1004", code=1)
    assert "reset() (depot.py, line 47): AssertionError: worn out" in " ".join(
        failed.stderr.split()
    )


def test_only_the_data_that_the_code_could_mean_is_copied():
    wanted = [
        "maps/a.txt",
        "level_2.json",
        "b.npy",
        "given.bin",
        "helper.py",
        "costs.tsv",
        "lib/x.py",
    ]
    for name in [*wanted, "diary.docx", "photos/me.png"]:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("import lib\nopen('costs.tsv')" if name == "helper.py" else "")
    Path("mine.py").write_text("import helper\nHERE / 'maps' / n, f'level_{n}.json', glob('*.npy')")
    files = read_environment("mine:Mine-v0", {"file": "given.bin"})
    assert set(files.copied) == {*wanted, "mine.py"}


def test_copies_in_several_processes_play_as_they_do_in_one():
    env, rng = EnvSpec("Pendulum-v1", {}, None), np.random.default_rng(0)
    arguments = env.make_one, (env.observation_space, env.action_space), 5, False
    serial, parallel = SerialEnvs(*arguments), ParallelEnvs(*arguments, 2)
    for step in range(50):
        for index in range(5) if step % 20 == 0 else ():
            serial.reset(index, step + index)
            parallel.reset(index, step + index)
        actions, active = rng.normal(size=(5, 1)), rng.random(5) < 0.5 if step % 2 else None
        np.testing.assert_array_equal(parallel.step(actions, active), serial.step(actions, active))
        np.testing.assert_array_equal(parallel.obs, serial.obs)
    parallel.close()
