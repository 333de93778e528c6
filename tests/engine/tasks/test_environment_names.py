"""Tests the ways to name an environment of one's own, which need not be registered."""

import sys
from pathlib import Path

import gymnasium as gym
import pytest

from rsi_engine.launching.planning import make_plan
from rsi_engine.util.errors import UsageError
from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators import environment
from support.cli import rsi, show

SHOP = """
import gymnasium as gym
import numpy as np


class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), float(action), True, False, {}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)
"""


@pytest.fixture
def made(monkeypatch):
    """Gives a function that makes the environment of a task from the run's copy of its files."""
    registered = dict(gym.registry)

    def make(typed, path, source):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(source)
        plan = make_plan(typed, {})
        for name, content in plan.files.items():
            Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
            Path("copy", name).write_bytes(content)
        monkeypatch.syspath_prepend(Path("copy").absolute())
        return environment.make_checked(plan.task.env_id, {})[0]

    yield make
    gym.registry.clear()
    gym.registry.update(registered)
    for name in ("shop", "shops", "shops.shop"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("shop:Shop", "shop.py"),
        ("shop.Shop", "shop.py"),
        ("shop.py", "shop.py"),
        ("./shop.py:Shop", "shop.py"),
        ("shop.py::Shop", "shop.py"),
        ("shops/shop.py", "shops/shop.py"),
    ],
)
def test_a_class_needs_no_registration(made, typed, path):
    assert type(made(typed, path, SHOP).unwrapped).__name__ == "Shop"


def test_a_file_in_a_package_may_import_its_neighbours(made):
    Path("shops").mkdir()
    Path("shops/__init__.py").write_text("")
    Path("shops/prices.py").write_text("")
    env = made("shops/shop.py", "shops/shop.py", "from . import prices" + SHOP)
    assert type(env.unwrapped).__module__ == "shops.shop"


def test_a_function_may_make_it(made):
    source = SHOP + "def short(): return gym.wrappers.TimeLimit(Shop(), 7)"
    assert environment.describe(made("shop.py:short", "shop.py", source), None)["max_steps"] == 7


@pytest.mark.parametrize("typed", ["shop.py", "shop:Shop", "shop.py:Corner-v0"])
def test_a_registered_class_keeps_its_time_limit(made, typed):
    source = SHOP + "gym.register('Corner-v0', Shop, max_episode_steps=7)"
    assert made(typed, "shop.py", source).spec.max_episode_steps == 7


def test_a_class_is_not_mistaken_for_its_namesake_in_gymnasium(made):
    env = made("shop:CartPole", "shop.py", SHOP.replace("Shop", "CartPole"))
    assert type(env.unwrapped).__module__ == "shop"


@pytest.mark.parametrize(
    ("typed", "source", "words"),
    [
        ("shop.py", SHOP + "class Stall(Shop): pass", "holds Shop, Stall. Name one"),
        ("shop:Shp", SHOP, "no environment Shp, only Shop"),
        ("shop.py", "import gymnasium", "defines no subclass of gymnasium.Env"),
        ("shop.py", "raise SystemExit", "holds no environment"),
        ("shp.py:Shop", SHOP, "There is no file shp.py"),
    ],
    ids=["several", "misspelt", "none", "a script", "no file"],
)
def test_a_wrong_name_is_explained(made, typed, source, words):
    with pytest.raises((TaskError, UsageError), match=words):
        made(typed, "shop.py", source)


def test_a_file_is_searched_and_replayed():
    Path("shop.py").write_text(SHOP)
    search = ["--proposals", 1, "--episodes", 200, "--confirm", 0, "--sandbox", "local"]
    rsi("run", "shop.py", *search, "--out", "run")
    assert show("run")["status"] == "finished"
    rsi("replay", "run", "--top", 1)
    assert list(Path("run/videos").glob("*.mp4"))
