"""Checks that well-behaved policies and environments work in the sandbox, and score correctly."""

from pathlib import Path

import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.launching.scoring import evaluate_plan
from rsi_sandbox.jobs import ProgramJob
from support.cli import write
from support.policies import plain_loop, policy
from support.sandboxes import job

RSIKIT = """
from rsikit import Policy

class Solution(Policy):
    async def reset(self, *, seed=None):
        await super().reset(seed=seed)
        assert self.action_space.n == 2 and self.rng

    async def act(self, observation):
        return 0

    async def close(self):
        print("closed")
"""
SPACES = """
    import gymnasium as gym
    from gymnasium import spaces

    class Echo(gym.Env):
        observation_space = spaces.Dict({"a": spaces.Discrete(3, start=1), "b": spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.MultiBinary(2)])})
        action_space = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Dict({"push": spaces.Box(-1, 2, (1,))}), spaces.MultiBinary(2)])

        def reset(self, *, seed=None, options=None):
            self.observation_space.seed(seed)
            return self.observation_space.sample(), {}

        def step(self, action):
            assert self.action_space.contains(action), action
            return self.observation_space.sample(), float(action[1]["push"][0]), False, False, {}

    gym.register("Echo-v0", Echo, max_episode_steps=4)
"""
SEED_AS_METRIC = """
    import gymnasium as gym

    class Once(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.played = seed
            return 0, {}

        def step(self, action):
            return 0, 0.0, True, False, {"metrics": {"seed": self.played}}

    gym.register("Once-v0", Once, max_episode_steps=1)
"""


async def evaluate(task, code=None, **options):
    defaults = {"sandbox": "local", "seeds": "0-2", "heldout_seeds": "none", "unconfined": True}
    return await evaluate_plan(make_plan(task, defaults | options, code=code), lambda _: None)


@pytest.mark.parametrize("act", ["False", "np.int8(0)", "np.bool_(0)", "np.array(0)", "[0]", "0.0"])
async def test_a_discrete_action_may_be_any_type_that_holds_one_integer(cartpole, act):
    [outcome] = await cartpole.evaluate(job([policy(f"return {act}", "import numpy as np")], [0]))
    assert outcome.scores == (11,)


async def test_an_rsikit_policy_runs_unchanged(cartpole):
    [outcome] = await cartpole.evaluate(job([RSIKIT], [0, 1]))
    assert (outcome.scores, outcome.output) == ((11, 10), "closed\nclosed\n")


async def test_an_episode_can_be_cut_short(cartpole):
    [outcome] = await cartpole.evaluate(job([policy()], [0, 1], 25))
    assert (outcome.scores, outcome.steps) == ((25, 25), 50)


async def test_a_box_action_is_clipped_and_matches_a_plain_loop():
    clipped = plain_loop(
        policy("return np.float32([2])", "import numpy as np"), "Pendulum-v1", range(3)
    )
    assert list((await evaluate("Pendulum-v1", policy("return [7.0]"))).scores) == clipped


async def test_box2d_scores_match_a_plain_loop():
    code = policy("return 2 if observation[3] < -0.3 else 0")
    score = await evaluate("LunarLander-v3", code, env_arg=["enable_wind=True"])
    assert list(score.scores) == plain_loop(code, "LunarLander-v3", range(3), enable_wind=True)


async def test_a_users_own_environment_may_have_nested_spaces():
    write(".", echo_py=SPACES)
    assert (await evaluate("echo:Echo-v0")).score == 2
    assert (await evaluate("echo:Echo-v0", policy("return [1, 2], {'push': 9}, [0, 1]"))).score == 8
    assert (
        "not an action"
        in (await evaluate("echo:Echo-v0", policy("return [1, 3], {'push': 9}, [0, 1]"))).error
    )


async def test_metrics_cover_every_episode_of_a_long_evaluation():
    write(".", once_py=SEED_AS_METRIC)
    score = await evaluate("once:Once-v0", seeds="0-299")
    assert score.metrics == {"seed": pytest.approx(149.5)}


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "Taxi-v4", "BipedalWalker-v3"])
async def test_the_generic_policy_plays_any_kind_of_space(env_id):
    assert (await evaluate(env_id, max_steps=20)).status == "scored"


async def test_packages_under_the_temporary_folder_can_be_imported(monkeypatch):
    packages = write(Path("site-packages").absolute(), planted_py="ACTION = 0")
    monkeypatch.syspath_prepend(packages)
    assert (
        await evaluate("CartPole-v1", policy("return ACTION", "from planted import ACTION"))
    ).score == 10


async def test_in_process_gives_the_same_scores_and_says_what_it_risks():
    notices = []
    plan = make_plan("CartPole-v1", {"sandbox": "local", "seeds": "0-2", "in_process": True})
    assert (await evaluate_plan(plan, notices.append)).scores == (11, 10, 9)
    assert any("fake its score" in notice for notice in notices)


async def test_each_policy_may_play_a_seed_of_its_own_even_if_another_fails(cartpole):
    left = "class Solution:\n    def act(self, observation):\n        return 0\n"
    [usual] = await cartpole.evaluate(ProgramJob((left,), seeds=(0, 1, 2)))
    assert len(set(usual.scores)) == 3
    for second, score in ((left, usual.scores[1]), ("1 / 0", None)):
        job = ProgramJob((left, second, left), seeds=(0,), own_seeds=(0, 1, 2))
        scores = [each.score for each in await cartpole.evaluate(job)]
        assert scores == [usual.scores[0], score, usual.scores[2]]
