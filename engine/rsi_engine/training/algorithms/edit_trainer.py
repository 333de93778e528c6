"""Trains DQN learners to choose edits to a program, in episodes of a fixed length, for CodeLab."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from rsi_engine.config.training import DQNSettings
from rsi_engine.training.algorithms.batched_mlp import check_memory, forward_numpy
from rsi_engine.training.algorithms.dqn import DQN, Learners
from rsi_engine.training.algorithms.replay_buffer import ReplayBuffer, row_width
from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.environments.randomness import Stream, UniformStream
from rsi_engine.training.environments.vector_envs import Array


class TabularEnv(Protocol):
    """Describes an environment whose states are numbered programs. An episode starts from 0."""

    num_actions: int
    num_workloads: int
    episode_length: int
    obs_table: Array  # It is shaped (edits made, workload, program, feature).

    def step(self, workloads: Array, programs: Array, edits: Array) -> tuple[Array, Array]:
        """Tries an edit on each program. Returns the programs that are kept, and the rewards."""


class EditTrainer:
    """Plays one episode at a time with every learner, and updates them after each edit."""

    def __init__(
        self, env: TabularEnv, learners: Learners, settings: DQNSettings, device: torch.device
    ) -> None:
        self._env = env
        self._settings = settings
        seeds = [seed for seed, _ in learners]
        size = env.obs_table.shape[-1]
        capacity = min(settings.buffer, settings.steps)
        width = row_width(size)
        check_memory(len(seeds), [size, *settings.hidden], settings.batch_size, capacity * width)
        self.dqn = DQN(learners, size, env.num_actions, settings, device)
        self._buffer = ReplayBuffer(learners, 1, capacity, width, device)
        self._draws = UniformStream(seeds, Stream.ACTIONS)
        self._steps = np.zeros(1, np.int64)

    @property
    def episodes(self) -> int:
        """Counts the episodes that each learner has played."""
        return int(self._steps[0]) // self._env.episode_length

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the progress."""
        parts = self.dqn.state_dict() | self._buffer.state_dict()
        return {**parts, "draws": self._draws.position, "steps": self._steps}

    def copy_layers(self) -> list[list[torch.Tensor]]:
        """Copies the weights in a form that `greedy_actions` takes and a checkpoint can hold."""
        return [[part.cpu().clone() for part in layer] for layer in self.dqn.online.layers]

    @torch.inference_mode()
    def train_episode(self, epsilon: float) -> None:
        """Plays one ε-greedy episode with every learner, each on a random workload."""
        env = self._env
        workload_draws, *action_draws = self._draws.take(1 + env.episode_length).T
        workloads = (workload_draws * env.num_workloads).astype(np.int64)
        programs = np.zeros_like(workloads)
        for edits_made, draws in enumerate(action_draws):
            obs = env.obs_table[edits_made, workloads, programs]
            greedy = greedy_actions(self.dqn.online.numpy_layers(), obs[:, None])[:, 0]
            # One draw serves twice: below ε it explores, and how far below picks the action.
            explored = (draws / epsilon * env.num_actions).astype(np.int64)
            actions = np.where(draws < epsilon, explored, greedy)
            programs, rewards = env.step(workloads, programs, actions)
            next_obs = env.obs_table[edits_made + 1, workloads, programs]
            not_done = np.full(len(workloads), edits_made + 1 < env.episode_length)
            self._store(np.column_stack([obs, next_obs, actions, rewards, not_done]))
            self._learn()

    def _store(self, transitions: Array) -> None:
        step = int(self._steps[0])
        self._buffer.rows[step % len(self._buffer.rows)] = transitions
        self._buffer.flush(step, step + 1)
        self._steps += 1

    def _learn(self) -> None:
        """Makes one update, once replay holds a whole batch."""
        steps = int(self._steps[0])
        batch_size = self._settings.batch_size
        if steps < batch_size:
            return
        [indices] = self._buffer.sample(steps, 1, batch_size)
        self.dqn.update(self._buffer.batch(indices))
        updates = steps - batch_size + 1
        if updates % self._settings.target_every == 0:
            self.dqn.sync_hard_targets()


def greedy_actions(layers: Sequence[Sequence[Any]], obs: Array) -> Array:
    """Returns each learner's best action for each of its rows of observations."""
    numpy_layers = [(np.asarray(weights), np.asarray(biases)) for weights, biases in layers]
    return np.asarray(forward_numpy(numpy_layers, obs)[..., :-1].argmax(2))
