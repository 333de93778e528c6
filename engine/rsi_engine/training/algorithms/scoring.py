"""Scores networks by playing greedy episodes, and keeps each learner's best policy."""

import contextlib
import itertools
from collections.abc import Callable, Sequence

import gymnasium as gym
import numpy as np
import torch

from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.algorithms.trainer import Policies, Trainer
from rsi_engine.training.environments.envs import EnvSpec, require_finite
from rsi_engine.training.environments.randomness import Stream
from rsi_engine.training.environments.vector_envs import Array, VectorEnv

_EPISODES_AT_ONCE = 25
_SCREENING_EPISODES = range(5)
_CONFIRMING_EPISODES = range(5, 30)
_SeedRows = Sequence[Sequence[int]]


class Player:
    """Plays greedy episodes in environments of its own. A user's are played one after another."""

    def __init__(self, env: EnvSpec, learners: int) -> None:
        self._env = env
        self._copies_each = 1 if env.is_own else _EPISODES_AT_ONCE
        self._envs = env.make(learners * self._copies_each)

    def play(self, policies: Policies, learners: Array, seeds: _SeedRows) -> tuple[Array, Array]:
        """Plays a row of seeds with each learner, and gives the episodes' returns and lengths."""
        env = self._env
        selected = policies.select(learners)

        def act(obs: Array) -> Array:
            outputs = selected.outputs(obs)[..., : env.action_size]
            return outputs.argmax(2) if env.is_discrete else outputs

        chunks = []
        for first in range(0, len(seeds[0]), self._copies_each):
            part = [row[first : first + self._copies_each] for row in seeds]
            indices = learners[:, None] * self._copies_each + np.arange(len(part[0]))
            chunks.append(_play(env, self._envs, indices, part, act))
        returns, lengths = zip(*chunks, strict=True)
        return np.hstack(returns), np.hstack(lengths)

    def close(self) -> None:
        """Releases the environments."""
        self._envs.close()


def play(env: EnvSpec, policies: Policies, seeds: Sequence[int]) -> tuple[Array, Array]:
    """Scores each policy in new environments, exactly as `rsi-tui eval` would score its program."""
    count = len(policies.mean)
    # A user's environments may share global state, so only one exists at a time.
    groups = np.split(np.arange(count), count if env.is_own else 1)
    rows = []
    for group in groups:
        size = len(group)
        with contextlib.closing(Player(env, size)) as player:
            rows.append(player.play(policies.select(group), np.arange(size), [seeds] * size))
    returns, lengths = zip(*rows, strict=True)
    return np.vstack(returns), np.vstack(lengths)


def random_returns(env: EnvSpec, seeds: Sequence[int]) -> Array:
    """Returns the episodes' returns for a policy that acts at random."""
    copies = 1 if env.is_own else len(seeds)
    space = env.action_space
    space.seed(0)

    def act(obs: Array) -> Array:
        actions = np.array([[space.sample() for _ in range(copies)]])
        if isinstance(space, gym.spaces.Discrete):
            return np.asarray(actions - space.start)
        return actions.reshape(1, copies, -1)

    indices = np.arange(copies)[None]
    played = []
    with contextlib.closing(env.make(copies)) as envs:
        for first in range(0, len(seeds), copies):
            returns, _ = _play(env, envs, indices, [seeds[first : first + copies]], act)
            played.append(returns)
    return np.hstack(played).ravel()


def _play(
    env: EnvSpec, envs: VectorEnv, indices: Array, seeds: _SeedRows, act: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Plays one episode in each of these environments, and returns the returns and lengths."""
    for index, seed in zip(indices.ravel().tolist(), itertools.chain(*seeds), strict=True):
        envs.reset(index, seed)
    count = len(envs.obs)
    actions = np.zeros(count, np.int64) if env.is_discrete else np.zeros((count, env.action_size))
    returns = np.zeros(count)
    lengths = np.zeros(count, np.int64)
    active = np.zeros(count, bool)
    active[indices] = True
    for _ in range(env.max_steps):
        actions[indices] = act(envs.obs[indices])
        rewards, terminated, truncated = envs.step(actions, active)
        returns += rewards
        lengths += active
        active = active & ~(terminated | truncated)
        if not active.any():
            break
    require_finite(returns)
    return returns[indices], lengths[indices]


class BestPolicies:
    """Keeps a copy of each learner's best policy so far, since good play seldom lasts."""

    def __init__(self, env: EnvSpec, trainer: Trainer) -> None:
        self._env = env
        self._trainer = trainer
        count = len(trainer.seeds)
        self._player = Player(env, count)
        self._weights = torch.zeros_like(trainer.network.weights, device="cpu")
        first = trainer.policies()
        self.policies = first._replace(
            layers=trainer.network.split_numpy(self._weights),
            mean=first.mean.copy(),
            scale=first.scale.copy(),
        )
        self.scores = np.full(count, -np.inf)
        self.steps = np.zeros(count, np.int64)

    def state_dict(self) -> StateDict:
        """Returns the best policies, with their scores and the steps at which they were found."""
        return {
            "best": self._weights,
            "best scores": self.scores,
            "best steps": self.steps,
            "best mean": self.policies.mean,
            "best scale": self.policies.scale,
        }

    def evaluate(self, learners: Array, point: int) -> Array:
        """Scores learners on a few episodes, and keeps a new best if more episodes confirm it."""
        current = self._trainer.policies()
        screened = self._mean_returns(current, learners, point, _SCREENING_EPISODES)
        # Of two policies that both solve the task, the later one fails less often on new seeds.
        is_solved = self.scores >= (self._env.solved_at or np.inf)
        to_beat = np.where(is_solved, np.nextafter(self.scores, -np.inf), self.scores)
        promising = learners[screened > to_beat[learners]]
        if len(promising):
            confirmed = self._mean_returns(current, promising, point, _CONFIRMING_EPISODES)
            is_better = confirmed > to_beat[promising]
            self._keep(current, promising[is_better], confirmed[is_better])
        return screened

    def _keep(self, current: Policies, learners: Array, scores: Array) -> None:
        """Makes these learners' current policies their best ones."""
        steps = np.broadcast_to(self._trainer.steps, len(self.steps))
        self.scores[learners] = scores
        self.steps[learners] = steps[learners]
        for kept, new in zip(self.policies.arrays(), current.arrays(), strict=True):
            kept[learners] = new[learners]

    def _mean_returns(
        self, policies: Policies, learners: Array, point: int, episodes: range
    ) -> Array:
        rows = []
        for learner in learners.tolist():
            seed = self._trainer.seeds[learner]
            rows.append(
                [self._env.episode_seed(seed, Stream.EVALUATION, n, point) for n in episodes]
            )
        returns, _ = self._player.play(policies, learners, rows)
        return np.asarray(returns.mean(1))
