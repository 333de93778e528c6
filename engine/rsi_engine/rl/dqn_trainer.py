"""Trains DQN learners on a Gymnasium environment: acts ε-greedily, stores steps and updates."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from rsi_engine.config.training import DQNSettings
from rsi_engine.rl import cuda_graph
from rsi_engine.rl.batched_mlp import Diverged, check_memory, forward_numpy
from rsi_engine.rl.dqn import DQN, Learners
from rsi_engine.rl.envs import Array, EnvSpec
from rsi_engine.rl.episodes import EpisodeRunner
from rsi_engine.rl.randomness import Stream, UniformStream
from rsi_engine.rl.replay_buffer import ReplayBuffer
from rsi_engine.rl.stage import StateDict
from rsi_engine.util.errors import UsageError

_MAX_STEPS_PER_YIELD = 256
_MAX_TD_ERROR = 1e6  # As a multiple of the largest reward or observation.


class DQNTrainer:
    """Trains learners on `num_envs` environments each, and scores their last `window` episodes."""

    def __init__(
        self,
        env: EnvSpec,
        learners: Learners,
        settings: DQNSettings,
        device: torch.device,
        warn: Callable[[str], None],
        num_envs: int = 1,
        window: int = 20,
    ) -> None:
        if not env.is_discrete:
            raise UsageError(
                f"DQN needs discrete actions, not {env.action_space}. For a Box, use --algo ppo."
            )
        self._env, self._settings, self._num_envs = env, settings, num_envs
        self.seeds = seeds = [seed for seed, _ in learners]
        capacity = max(1, min(settings.buffer // num_envs, settings.steps))
        widths, row_width = [env.obs_size, *settings.hidden], 2 * env.obs_size + 3
        check_memory(len(seeds), widths, settings.batch_size, capacity * num_envs * row_width)
        self.dqn = DQN(learners, env.obs_size, env.action_size, settings, device)
        self.network = self.dqn.online
        self._buffer = ReplayBuffer(learners, num_envs, capacity, row_width, device)
        self.episodes = EpisodeRunner(env, seeds, num_envs, window)
        self._draws = UniformStream(seeds, Stream.ACTIONS)
        self._counts = np.zeros(2, np.int64)  # Steps and updates.
        self._update: cuda_graph.Update = lambda rows: self.dqn.update(self._buffer.batch(rows))
        if device.type == "cuda":
            self._buffer.ring[0].uniform_()  # Checking the graph needs a transition to learn from,
            self._buffer.ring[0, :, -3] = 0  # and its action must be valid.
            indices = torch.zeros(len(seeds) * settings.batch_size, dtype=torch.long, device=device)
            state = self.dqn.state_dict().values()
            self._update = cuda_graph.capture(self._update, indices, state, warn)

    @property
    def steps(self) -> int:
        return int(self._counts[0])

    @property
    def updates(self) -> int:
        return int(self._counts[1])

    def state_dict(self) -> StateDict:
        parts = self.dqn.state_dict() | self._buffer.state_dict() | self.episodes.state_dict()
        return {**parts, "counts": self._counts, "draws": self._draws.position}

    def train_until(self, step: int) -> Iterator[None]:
        """Trains up to this step, and yields wherever a checkpoint may be taken."""
        while self.steps < step:
            self._collect_and_learn(min(step, self.steps + _MAX_STEPS_PER_YIELD))
            self._check_divergence()
            yield

    @torch.inference_mode()
    def _collect_and_learn(self, until: int) -> None:
        settings, first_step = self._settings, self.steps
        random_actions = self._random_actions(first_step, until)
        while (start := self.steps) < until:
            end = min(until, (start // settings.burst + 1) * settings.burst)
            self._collect(start, end, random_actions[start - first_step :])
            if end % settings.burst == 0 and end * self._num_envs > settings.warmup:
                due_earlier = (end - settings.burst) // settings.train_every
                if updates := end // settings.train_every - due_earlier:
                    self._learn(updates)

    def _collect(self, start: int, end: int, random_actions: Array) -> None:
        episodes, rows, size = self.episodes, self._buffer.rows, self._env.obs_size
        layers, obs = self.network.numpy_layers(), episodes.obs.reshape(len(self.seeds), -1, size)
        for step, explored in zip(range(start, end), random_actions, strict=False):
            actions = forward_numpy(layers, obs)[..., :-1].argmax(2).ravel()
            np.copyto(actions, explored, where=explored >= 0)
            row = rows[step % len(rows)]  # Its columns: obs, next_obs, action, reward, not_done.
            row[:, :size], row[:, -3] = episodes.obs, actions
            rewards, terminated = episodes.step(actions, next_obs=row[:, size:-3])
            # A time limit is not terminal: the value of the next state still counts.
            row[:, -2], row[:, -1] = rewards, ~terminated
        self._buffer.flush(start, end)
        self._counts[0] = end

    def _random_actions(self, start: int, end: int) -> Array:
        """Returns a random action for each step and environment, or -1 for the greedy one."""
        settings, num_actions, count = self._settings, self._env.action_size, end - start
        decay = [0, max(settings.exploration * settings.steps, 1)]
        epsilons = np.interp(np.arange(start, end), decay, [1, max(settings.final_epsilon, 1e-12)])
        draws = self._draws.take(count * self._num_envs).reshape(len(self.seeds), count, -1)
        # One draw serves twice: below ε it explores, and how far below picks the action.
        scaled = draws.swapaxes(0, 1).reshape(count, -1) * (num_actions / epsilons[:, None])
        return np.where(scaled < num_actions, scaled, -1).astype(np.int64)

    def _learn(self, updates: int) -> None:
        batches = self._buffer.sample(self.steps, updates, self._settings.batch_size)
        for number, indices in enumerate(batches, self.updates + 1):
            self._update(indices)
            if number % self._settings.target_every == 0:
                self.dqn.sync_hard_targets()
        self._counts[1] += updates

    def _check_divergence(self) -> None:
        errors = self.dqn.td_errors.abs().amax((1, 2)).cpu().numpy()
        if not (errors < _MAX_TD_ERROR).all():
            errors /= max(1.0, float(self._buffer.ring.abs().max()))
        if len(diverged := np.flatnonzero(~(errors < _MAX_TD_ERROR) | self.network.has_diverged())):
            raise Diverged(self.seeds[diverged[0]], self.steps)
