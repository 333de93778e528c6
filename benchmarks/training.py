"""Trains DQN and PPO, and compares their scores and their speed with Stable-Baselines3.

`scores` trains with no flags but the algorithm. In `times`, each side trains 8 seeds at once on the
same cores, from the start of its processes until most seeds have a policy with the wanted score.
`untuned` compares each side's general defaults. PARTS and ROWS (dqn:Acrobot-v1,…) choose among
these, and DEVICE=cuda trains ours on a GPU.
"""

import json
import os
import subprocess
import time

from benchmarks import report, stable_baselines
from support import own_env
from support.cli import COMMAND, show

_SEEDS, _SEEDS_UNTUNED = 8, 4
_PATIENCE = 4  # The peer is stopped once it has taken this many times as long.
_WANTED = {
    ("dqn", "CartPole-v1"): 500,
    ("dqn", "Acrobot-v1"): -80,
    ("dqn", "MountainCar-v0"): -110,
    ("dqn", "LunarLander-v3"): 220,
    ("ppo", "CartPole-v1"): 500,
    ("ppo", "Acrobot-v1"): -80,
    ("ppo", "LunarLander-v3"): 240,
    ("ppo", "Pendulum-v1"): -200,
}
# These have no presets, so each side trains with its general defaults, for this many steps.
_UNTUNED = {
    ("dqn", own_env.ID): 40_000,
    ("ppo", own_env.ID): 40_000,
    ("dqn", "FrozenLake-v1"): 40_000,
    ("ppo", "FrozenLake-v1"): 40_000,
    ("ppo", "MountainCarContinuous-v0"): 100_000,
    ("ppo", "BipedalWalker-v3"): 100_000,
}


def _command(algorithm: str, env_id: str, seeds: int, out: str) -> list[str]:
    options = ["--algo", algorithm, "--seeds", f"0-{seeds - 1}", "--out", out, "--json"]
    return [*COMMAND, "train", env_id, *options, "--device", os.environ.get("DEVICE", "cpu")]


def _train(algorithm: str, env_id: str, seeds: int, *flags: str) -> dict[str, float]:
    command = _command(algorithm, env_id, seeds, out := f"run-{time.time_ns()}")
    subprocess.run(
        [*command, *flags], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    return {row["metric"]: row["mean"] for row in show(out)["results"]}


def _seconds_to(algorithm: str, env_id: str, score: float) -> float | None:
    began, command = time.time(), _command(algorithm, env_id, _SEEDS, f"run-{time.time_ns()}")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--until", str(score)], **pipes) as process:
        for event in map(json.loads, process.stdout):
            is_best = event.get("chart") == "best return so far" and "values" in event
            if is_best and sum(value >= score for value in event["values"]) > _SEEDS // 2:
                process.terminate()
                process.communicate()
                return event["time"] - began
    return None


def _scores(algorithm: str, env_id: str, wanted: int) -> tuple[str, str]:
    began, results = time.time(), _train(algorithm, env_id, _SEEDS)
    median, worst = results["heldout, median seed"], results["heldout, worst seed"]
    return f"median {median:.1f}, worst {worst:.1f}, in {time.time() - began:.0f} s", str(wanted)


def _times(algorithm: str, env_id: str, wanted: int) -> tuple[str, str]:
    if (ours := _seconds_to(algorithm, env_id, wanted)) is None:
        return f"{wanted} was not reached", "3×"
    theirs = stable_baselines.seconds_to(algorithm, env_id, wanted, _SEEDS, _PATIENCE * ours)
    ratio = f"{theirs / ours:.1f}" if theirs else f"over {_PATIENCE}"
    return f"{wanted} after {ours:.1f} s, {ratio}× sooner", "3×"


def _untuned(algorithm: str, env_id: str, steps: int) -> tuple[str, str]:
    ours = _train(algorithm, env_id, _SEEDS_UNTUNED, "--steps", str(steps))["heldout, median seed"]
    theirs = stable_baselines.median_score(algorithm, env_id, steps, _SEEDS_UNTUNED)
    return f"{ours:.3g} against {theirs:.3g}", "no less"


def main() -> None:
    own_env.write()
    parts = {"scores": (_scores, _WANTED), "times": (_times, _WANTED)}
    parts["untuned"] = _untuned, _UNTUNED
    for part in os.environ.get("PARTS", ",".join(parts)).split(","):
        measure, rows = parts[part]
        for (algorithm, env_id), value in rows.items():
            if (row := f"{algorithm}:{env_id}") in os.environ.get("ROWS", row):
                report(f"{part}: {algorithm}, {env_id}", *measure(algorithm, env_id, value))
