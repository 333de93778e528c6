"""Describes and checks the Gymnasium environment that a learner is trained on."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rsi_engine.training.environments import randomness, vector_envs
from rsi_engine.training.environments.randomness import Stream
from rsi_engine.training.environments.vector_envs import Array, VectorEnv
from rsi_engine.util.errors import RunError, UsageError
from rsi_sandbox.worker.common.env_ids import is_own_environment
from rsi_sandbox.worker.common.errors import TaskError
from rsi_sandbox.worker.evaluators import environment

_CHECKED_STEPS = 30
_MESSAGE_SECONDS = 2e-4  # Another process pays only if there is more stepping to do than this.
_MIN_CARTPOLES = 8  # Gymnasium's vector CartPole is slower than fewer plain ones.
_SMALL_SEEDS = 2**30
_RETURNED = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


class EnvSpec:
    """Holds an environment's spaces and limits, and makes copies of it on up to `cores` cores."""

    def __init__(
        self, env_id: str, env_args: dict[str, Any], max_steps: int | None, cores: int = 1
    ) -> None:
        try:
            sample, self.note = environment.make_checked(env_id, env_args)
        except TaskError as error:
            raise UsageError(str(error)) from error
        self.make_one = functools.partial(environment.make, env_id, env_args, max_steps)
        self.env_id = env_id
        self.env_args = env_args
        self.cores = cores
        self.observation_space = sample.observation_space
        self.action_space = sample.action_space
        if not self.observation_space.is_np_flattenable:
            raise UsageError(f"A network cannot read {self.observation_space}.")
        if not isinstance(self.action_space, gym.spaces.Discrete | gym.spaces.Box):
            raise UsageError(f"train needs Discrete or Box actions, not {self.action_space}.")
        self.obs_size = gym.spaces.flatdim(self.observation_space)
        self.is_discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self.max_steps: int = environment.describe(sample, max_steps)["max_steps"]
        self.solved_at = None
        if sample.spec and not max_steps:  # The threshold holds only for the usual time limit.
            self.solved_at = sample.spec.reward_threshold
        self.is_own = is_own_environment(env_id)
        entry_point = str(sample.spec and sample.spec.entry_point)
        self.is_gymnasiums = entry_point.startswith("gymnasium.") and not self.is_own
        # A Box2D world keeps state between episodes, so each episode gets a new one.
        self._remakes = self.is_gymnasiums and ".box2d." in entry_point
        self._step_seconds = _check(sample)
        sample.close()

    @property
    def action_size(self) -> int:
        """Counts the actions if they are discrete, or else the numbers in one action."""
        return int(gym.spaces.flatdim(self.action_space))

    def episode_seed(self, seed: int, stream: Stream, env_index: int, episode: int) -> int:
        """Returns an episode's seed. Outside Gymnasium's own code it must fit in 32 bits."""
        whole = randomness.episode_seed(seed, stream, env_index, episode)
        if self.is_gymnasiums:
            return whole
        [hashed] = np.random.SeedSequence(whole).generate_state(1)
        return _SMALL_SEEDS + int(hashed) % _SMALL_SEEDS

    def make(self, count: int) -> VectorEnv:
        """Makes `count` copies, of whichever kind steps that many fastest. They need a reset."""
        if self.env_id == "CartPole-v1" and not self.env_args and count >= _MIN_CARTPOLES:
            return vector_envs.CartPoles(count)
        spaces = (self.observation_space, self.action_space)
        worth_starting = int(count * self._step_seconds / _MESSAGE_SECONDS)
        processes = min(self.cores, count, worth_starting)
        if processes > 1:
            return vector_envs.ParallelEnvs(self.make_one, spaces, count, self._remakes, processes)
        return vector_envs.SerialEnvs(self.make_one, spaces, count, self._remakes)

    def start(self, seeds: Sequence[int]) -> VectorEnv:
        """Makes one copy for each seed, and resets it with that seed."""
        envs = self.make(len(seeds))
        for index, seed in enumerate(seeds):
            envs.reset(index, seed)
        return envs


def require_finite(*arrays: Array) -> None:
    """Raises unless these observations and rewards are all finite."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise RunError("The environment gave an observation or a reward that is not finite.")


def leaves(space: gym.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """Yields each simple part of a space and the keys that lead to it, in `flatten`'s order."""
    if isinstance(space, gym.spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, gym.spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def _check(env: gym.Env[Any, Any]) -> float:
    """Plays a few random steps, to refuse a faulty environment. Returns the time of one step."""
    env.action_space.seed(0)
    times = []
    needs_reset = True
    for _ in range(_CHECKED_STEPS):
        method = "reset" if needs_reset else "step"
        action = env.action_space.sample()
        began = time.perf_counter()
        try:
            result: Any = env.reset(seed=1) if needs_reset else env.step(action)
        except Exception as error:
            raise UsageError(vector_envs.describe_failure(method, error)) from error
        times.append(time.perf_counter() - began)
        problem = _problem_with(result, method, env.observation_space)
        if problem:
            raise UsageError(f"The environment's {method}() {problem}.")
        needs_reset = method == "step" and bool(result[2] or result[3])
    return float(np.median(times))


def _problem_with(result: Any, method: str, space: gym.Space[Any]) -> str:
    """Says what is wrong with the result of `reset` or `step`, or returns an empty string."""
    names = _RETURNED[method]
    has_every_part = isinstance(result, tuple) and len(result) == len(names)
    if not has_every_part or not isinstance(result[-1], dict):
        return f"must return ({', '.join(names)}), where info is a dict"
    try:
        flat = np.asarray(gym.spaces.flatten(space, result[0]), float)
    except (ValueError, TypeError, LookupError, AssertionError):
        flat = np.empty(0)
    if len(flat) != gym.spaces.flatdim(space):
        return f"gave the observation {result[0]!r:.100}, which does not fit {space!s:.200}"
    if not np.isfinite(flat).all():
        return "gave an observation that is not finite"
    if method == "step" and not _is_finite_number(result[1]):
        return f"gave the reward {result[1]!r:.100}, which is not one finite number"
    return ""


def _is_finite_number(value: Any) -> bool:
    array = np.asarray(value)
    return array.ndim == 0 and array.dtype.kind in "biuf" and bool(np.isfinite(array))
